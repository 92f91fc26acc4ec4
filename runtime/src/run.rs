//! One run: what it feeds, fetches, watches and commits.

use regraft_graph::{Fact, Graph, Tensor, Update, Value, ValueId};

use crate::plan::{Hooks, PlanRequest};
use crate::{Error, Interpreter, Profile, Result, State, Tensors, Watched};

type Watcher<'r> = (Vec<String>, Box<dyn FnMut(&str, Watched) + Send + 'r>);

/// The settings of one run, from [`Interpreter::with`].
///
/// A run reads the old state throughout, and commits the updates of its groups at its end.
#[must_use]
pub struct Run<'r> {
    interpreter: &'r Interpreter,
    fetches: Option<Vec<String>>,
    constants: Tensors,
    state: Option<&'r mut State>,
    groups: Vec<String>,
    watch: Option<Watcher<'r>>,
    profile: Option<&'r mut Profile>,
}

fn owned(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().to_owned()).collect()
}

impl<'r> Run<'r> {
    pub(crate) fn new(interpreter: &'r Interpreter) -> Self {
        let (fetches, constants, state, groups, watch, profile) = Default::default();
        Self { interpreter, fetches, constants, state, groups, watch, profile }
    }

    /// Returns these values in place of the graph's outputs.
    pub fn fetch(self, names: &[impl AsRef<str>]) -> Self {
        Self { fetches: Some(owned(names)), ..self }
    }

    /// Feeds values that the plan may rely on, such as weights and shapes. Other ones get another plan.
    #[doc(hidden)]
    pub fn constants(self, constants: Tensors) -> Self {
        Self { constants, ..self }
    }

    /// Reads variables from `state`, and commits to it the updates of these groups, which may be none.
    pub fn state(self, state: &'r mut State, groups: &[&str]) -> Self {
        Self { state: Some(state), groups: owned(groups), ..self }
    }

    /// Shows each of these values to `callback` as soon as it is computed, and keeps none of them.
    ///
    /// A value of a subgraph is shown each time that runs, which may be never.
    pub fn watch(
        self,
        names: &[impl AsRef<str>],
        mut callback: impl FnMut(&str, &Tensor) + Send + 'r,
    ) -> Self {
        self.watch_unordered(names, move |name, value| callback(name, &value.ordered()))
    }

    /// The same without putting the elements in order, which takes a tenth of a convolutional network's time.
    #[doc(hidden)]
    pub fn watch_unordered(
        self,
        names: &[impl AsRef<str>],
        callback: impl FnMut(&str, Watched) + Send + 'r,
    ) -> Self {
        Self { watch: Some((owned(names), Box::new(callback))), ..self }
    }

    /// Adds the time of each op to `profile`.
    #[doc(hidden)]
    pub fn profile(self, profile: &'r mut Profile) -> Self {
        Self { profile: Some(profile), ..self }
    }

    /// Runs the graph. After an error the state is as it was.
    pub fn run(mut self, feeds: &Tensors) -> Result<Tensors> {
        let (interpreter, graph) = (self.interpreter, self.interpreter.graph());
        let ids = |names: &[String]| {
            names.iter().map(|name| Ok(graph.value_named(name)?.id())).collect::<Result<Vec<_>>>()
        };
        let feeds = self.feeds(feeds)?;
        let outputs = || graph.outputs().map(|output| output.name.to_owned()).collect();
        let names = self.fetches.take().unwrap_or_else(outputs);
        let (watched, mut callback) = self.watch.take().unwrap_or_else(|| (Vec::new(), Box::new(|_, _| {})));
        let mut hooks = Hooks {
            watch: &mut |index, tensor| callback(&watched[index], tensor),
            profile: self.profile,
            rounds: 0,
        };

        // Conditions are decided first, and the plan for their outcome leaves out what they rule out.
        let mut updates: Vec<Update> =
            graph.updates().filter(|update| self.groups.iter().any(|group| group == update.group)).collect();
        let mut conditions = interpreter.switches.clone();
        conditions.extend(updates.iter().filter_map(|update| update.condition.map(Value::id)));
        conditions.sort_unstable();
        conditions.dedup();
        let deciding = PlanRequest { fetches: conditions.clone(), ..PlanRequest::default() };
        let decisions = if conditions.is_empty() {
            Vec::new()
        } else {
            interpreter.execute(deciding, &feeds, &mut hooks)?
        };
        let holds = |condition: Value| {
            conditions.binary_search(&condition.id()).is_ok_and(|at| decisions[at] == Tensor::scalar(true))
        };
        updates.retain(|update| update.condition.is_none_or(holds));

        let (given, constants): (Vec<_>, Vec<_>) = self.constants.into_iter().unzip();
        let known = conditions.into_iter().zip(decisions).chain(ids(&given)?.into_iter().zip(constants));
        let request = PlanRequest {
            feeds: known.map(|(value, tensor)| (value, tensor.into())).collect(),
            fetches: ids(&names)?.into_iter().chain(updates.iter().map(|update| update.value.id())).collect(),
            watches: watched.iter().map(|name| in_any_scope(graph, name)).collect::<Result<_>>()?,
            ..PlanRequest::default()
        };
        let mut fetched = interpreter.execute(request, &feeds, &mut hooks)?;
        let updated = fetched.split_off(names.len());
        updates.iter().zip(&updated).try_for_each(|(update, tensor)| check_fits(update.variable, tensor))?;
        if let Some(state) = self.state {
            for (update, tensor) in updates.iter().zip(updated) {
                state.set(update.variable.name(), tensor);
            }
        }
        Ok(names.into_iter().zip(fetched).collect())
    }

    /// The tensors that the run is given: the caller's, and those of the variables.
    fn feeds(&self, given: &Tensors) -> Result<Vec<(ValueId, Tensor)>> {
        let graph = self.interpreter.graph();
        let mut feeds = Vec::with_capacity(given.len() + self.interpreter.variables.len());
        let mut feed = |value: Value, tensor: &Tensor| {
            check_fits(value, tensor).map(|()| feeds.push((value.id(), tensor.clone())))
        };
        for (name, tensor) in given {
            let input = graph.inputs().find(|input| input.name() == name);
            feed(input.map_or_else(|| graph.value_named(name), Ok)?, tensor)?;
        }
        for &variable in &self.interpreter.variables {
            let variable = graph.value(variable)?;
            let current =
                self.state.as_ref().and_then(|state| state.get(variable.name())).or(variable.stored());
            if let Some(tensor) = current.filter(|_| !given.contains_key(variable.name())) {
                feed(variable, tensor)?;
            }
        }
        Ok(feeds)
    }
}

fn in_any_scope(graph: &Graph, name: &str) -> Result<ValueId> {
    let inner = |error| graph.values().find(|value| value.name() == name).ok_or(error);
    Ok(graph.value_named(name).or_else(inner)?.id())
}

fn check_fits(value: Value, tensor: &Tensor) -> Result<()> {
    let (expected, found) = (value.fact(), Fact::like(tensor));
    if expected.agrees_with(&found) {
        return Ok(());
    }
    let (expected, found) = (expected.to_string(), found.to_string());
    Err(Error::WrongTensor { name: value.name().to_owned(), expected, found })
}
