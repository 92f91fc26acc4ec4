//! What called models bring besides values and nodes, and how a graph takes that in.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::def::Residue;
use crate::graph::{At, Port, Scope};
use crate::ops::Oddities;
use crate::{Error, Evaluator, Fact, Graph, Node, NodeId, Result, ScopeId};

#[derive(Clone, Debug, Default)]
pub(crate) struct Calls {
    /// How many scopes the graph has without the `subgraphs`.
    pub first_scope: usize,
    pub subgraphs: Vec<Subgraph>,
    /// The opset that each copied node is written in.
    pub opsets: HashMap<NodeId, i64>,
    /// The other domains that they use.
    pub imports: Vec<(String, i64)>,
    pub oddities: Oddities,
}

/// A [`Scope`] that refers to values by their index in the draft.
#[derive(Clone, Debug)]
pub(crate) struct Subgraph {
    pub parent: ScopeId,
    pub inputs: Vec<usize>,
    pub declared: Vec<Fact>,
    pub outputs: Vec<(Port, Vec<usize>)>,
    pub residue: Residue,
}

impl Calls {
    pub fn after(scopes: usize) -> Self {
        Self { first_scope: scopes, ..Self::default() }
    }

    /// Adds the subgraphs to a graph that has the draft's values at these places.
    pub(super) fn add_subgraphs(&self, graph: &mut Graph, place: impl Fn(usize) -> At) {
        for Subgraph { parent, inputs, declared, outputs, residue } in self.subgraphs.iter().cloned() {
            let inputs = inputs.into_iter().map(&place).collect();
            graph.scopes.push(Scope { parent: Some(parent), inputs, declared, outputs: Vec::new(), residue });
            for (port, read) in outputs {
                graph.add_port(port, &Vec::from_iter(read.into_iter().map(|index| Some(place(index)))));
            }
        }
    }

    /// Brings the whole graph, which now has the copies, to one opset: the newest, and at least `least`.
    pub fn join(&self, graph: &mut Graph, least: i64, evaluator: Option<Evaluator>) -> Result<()> {
        self.import(graph)?;
        self.name_nodes(graph);
        Arc::make_mut(&mut graph.oddities).extend(&self.oddities);
        graph.is_resized |= !self.subgraphs.is_empty();

        let own = graph.opset();
        let newest = self.opsets.values().copied().fold(least.max(own), i64::max);
        let written_in = |node: Node| self.opsets.get(&node.id()).copied().unwrap_or(own);
        graph.raise_nodes(newest, written_in, evaluator).map(drop)
    }

    /// Only the standard ops can be raised, so another domain must have one version wherever it is used.
    fn import(&self, graph: &mut Graph) -> Result<()> {
        let own = graph.nodes().filter(|node| !self.opsets.contains_key(&node.id()));
        let mut used: HashSet<String> = own.map(|node| node.kind().domain().to_owned()).collect();
        for (domain, version) in &self.imports {
            let is_used = !used.insert(domain.clone());
            match graph.opsets.iter_mut().find(|(other, _)| other == domain) {
                Some((_, other)) if is_used && other != version => {
                    return Err(Error::Call(format!(
                        "it needs version {version} of `{domain}`, not {other}"
                    )));
                }
                Some((_, other)) => *other = *version,
                None => graph.opsets.push((domain.clone(), *version)),
            }
        }
        Ok(())
    }

    /// Gives a copy's name a suffix if it is taken, since runtimes refuse two nodes that share one.
    fn name_nodes(&self, graph: &mut Graph) {
        let named = graph.nodes().filter_map(|node| Some((node, node.data().name.clone()?)));
        let (copies, own): (Vec<_>, Vec<_>) =
            named.partition(|(node, _)| self.opsets.contains_key(&node.id()));
        let mut taken: HashSet<_> = own.into_iter().map(|(_, name)| name).collect();
        for (at, stem) in Vec::from_iter(copies.into_iter().map(|(node, name)| (node.at, name))) {
            let suffixed = (1usize..).map(|suffix| Arc::from(format!("{stem}_{suffix}")));
            let name = [stem.clone()].into_iter().chain(suffixed).find(|name| taken.insert(name.clone()));
            graph.arena.node_mut(at).name = name;
        }
    }
}
