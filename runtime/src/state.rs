//! The values of a graph's variables between runs.

use regraft_graph::{Graph, Tensor};

use crate::{Result, Tensors};

/// The tensors of variables, by name. A variable that is not here has its initial tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State(Tensors);

impl State {
    /// The initial tensors of all the variables of `graph`.
    pub fn of(graph: &Graph) -> Self {
        Self(
            graph
                .variables()
                .filter_map(|value| Some((value.name().to_owned(), value.stored()?.clone())))
                .collect(),
        )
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
    pub fn store_in(&self, graph: &mut Graph) -> Result<()> {
        let known = graph.variables().filter_map(|value| Some((value.id(), self.get(value.name())?.clone())));
        for (variable, tensor) in known.collect::<Vec<_>>() {
            graph.set_initial(variable, tensor)?;
        }
        Ok(())
    }
}
