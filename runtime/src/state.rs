//! The values of a graph's variables between runs.

use regraft_graph::{Graph, Tensor, Value};

use crate::{Error, Result, Tensors};

/// The tensors of variables, by name. A variable that is not here has its initial tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State(Tensors);

impl State {
    /// The initial tensors of all the variables of `graph`.
    pub fn of(graph: &Graph) -> Self {
        let initial = |value: Value| Some((value.name().to_owned(), value.stored()?.clone()));
        Self(graph.variables().filter_map(initial).collect())
    }

    /// One variable's tensor.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.get(name)
    }

    /// Sets one variable's tensor.
    pub fn set(&mut self, name: &str, tensor: Tensor) {
        self.0.insert(name.to_owned(), tensor);
    }

    /// The names and tensors, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Makes these tensors the initial ones of the variables of `graph` that have their names.
    ///
    /// If both have variables and share no name, the state is another graph's, and that is an error.
    pub fn store_in(&self, graph: &mut Graph) -> Result<()> {
        let known = graph.variables().filter_map(|value| Some((value.id(), self.get(value.name())?.clone())));
        let known: Vec<_> = known.collect();
        if known.is_empty() && !self.0.is_empty() && graph.variables().next().is_some() {
            return Err(Error::ForeignState);
        }
        for (variable, tensor) in known {
            graph.set_initial(variable, tensor)?;
        }
        Ok(())
    }
}
