//! Replacing the calls of a model's own functions by their bodies.

use foldhash::HashMap;

use super::{AttrDef, FunctionDef, GraphDef, NodeDef, ScopeDef};
use crate::{Error, Graph, OpKind, Result};

/// Calls nest less deeply than this, unless a function calls itself.
const MOST_DEPTH: usize = 64;

/// Functions that each call the next one twice would fill any memory.
const MOST_NODES: usize = 1 << 20;

impl Graph {
    /// A copy in which each call of one of the model's functions is that function's body.
    ///
    /// Values keep their names, and if there are functions, not their ids. A name with several overloads
    /// stays a call.
    #[doc(hidden)]
    pub fn with_functions_inlined(&self) -> Result<Self> {
        if self.functions.is_empty() {
            return Ok(self.copy());
        }
        let mut def = self.to_def();
        let mut overloads = HashMap::<_, Vec<_>>::default();
        for function in self.functions.iter() {
            overloads.entry(function.key()).or_default().push(function);
        }
        def.functions.retain(|function| overloads[&function.key()].len() > 1);
        for import in self.functions.iter().flat_map(|function| &function.opsets) {
            if !crate::graph::is_standard(&import.0)
                && def.opsets.iter().all(|(domain, _)| *domain != import.0)
            {
                def.opsets.push(import.clone());
            }
        }
        if !def.opsets.iter().any(|(domain, _)| crate::graph::is_standard(domain)) {
            def.opsets.push((String::new(), self.opset()));
        }
        Inliner { overloads, nodes: 0 }.scope(&mut def.main, 0)?;
        self.reassembled(def)
    }

    /// The graph of `def`, which was made from this one, with what a definition does not hold.
    pub(crate) fn reassembled(&self, def: GraphDef) -> Result<Self> {
        let mut graph = Self::from_def(def)?;
        graph.is_resized = self.is_resized;
        let custom =
            self.nodes().map(|node| node.kind()).filter(|kind| matches!(kind, OpKind::Custom { .. }));
        graph.define_kinds(&custom.cloned().collect::<Vec<_>>())?;
        Ok(graph)
    }

    /// Whether the model has functions of its own.
    #[doc(hidden)]
    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }
}

impl FunctionDef {
    pub(crate) fn key(&self) -> (String, String) {
        (self.domain.clone(), self.name.clone())
    }
}

struct Inliner<'g> {
    overloads: HashMap<(String, String), Vec<&'g FunctionDef>>,
    /// How many nodes were made so far, which also tells the calls apart.
    nodes: usize,
}

impl Inliner<'_> {
    fn scope(&mut self, scope: &mut ScopeDef, depth: usize) -> Result<()> {
        for mut node in std::mem::take(&mut scope.nodes) {
            let Some(&[function]) =
                self.overloads.get(&(node.domain.clone(), node.op.clone())).map(Vec::as_slice)
            else {
                let mut subgraphs = node.attrs.iter_mut().flat_map(|(_, attr)| attr.subgraphs_mut());
                subgraphs.try_for_each(|subgraph| self.scope(subgraph, depth + 1))?;
                self.nodes += usize::from(depth > 0);
                scope.nodes.push(node);
                continue;
            };
            self.nodes += 1;
            if depth > MOST_DEPTH || self.nodes > MOST_NODES {
                let excess = if depth > MOST_DEPTH {
                    format!("are nested deeper than the limit of {MOST_DEPTH}")
                } else {
                    format!("make more nodes than the limit of {MOST_NODES}")
                };
                return Err(Error::Format(format!("the calls of the function `{}` {excess}", function.name)));
            }
            let mut body = instantiate(function, &node, format!("{}_{}", function.name, self.nodes));
            self.scope(&mut body, depth + 1)?;
            scope.nodes.append(&mut body.nodes);
        }
        Ok(())
    }
}

/// The body with the names and the attributes of one call.
fn instantiate(function: &FunctionDef, call: &NodeDef, prefix: String) -> ScopeDef {
    let given = call.inputs.iter().map(String::as_str).chain(std::iter::repeat(""));
    let inputs = function.body.inputs.iter().map(|(name, _)| name.as_str());
    let mut names: HashMap<_, _> = inputs.zip(given).chain([("", "")]).collect();
    let mut copies = Vec::new();
    for (own, outer) in function.body.outputs.iter().zip(&call.outputs).filter(|(_, outer)| !outer.is_empty())
    {
        // A value that has a name outside already, being an input or returned twice, needs a node for another.
        let first = *names.entry(&own.value).or_insert(outer);
        if first != outer {
            copies.push(NodeDef {
                name: String::new(),
                op: "Identity".into(),
                domain: String::new(),
                inputs: vec![first.to_owned()],
                outputs: vec![outer.clone()],
                attrs: Vec::new(),
                device: call.device.clone(),
                residue: Default::default(),
            });
        }
    }
    let mut body = function.body.clone();
    Instance { function, call, names, prefix }.adapt(&mut body);
    body.nodes.append(&mut copies);
    body
}

struct Instance<'a> {
    function: &'a FunctionDef,
    call: &'a NodeDef,
    names: HashMap<&'a str, &'a str>,
    prefix: String,
}

impl Instance<'_> {
    fn rename(&self, name: &mut String) {
        *name = match self.names.get(name.as_str()) {
            Some(&outer) => outer.into(),
            None => format!("{}/{name}", self.prefix),
        };
    }

    fn adapt(&self, scope: &mut ScopeDef) {
        let typed = scope.inputs.iter_mut().chain(&mut scope.hints).map(|(name, _)| name);
        let constants = scope.constants.iter_mut().map(|constant| &mut constant.name);
        let outputs = scope.outputs.iter_mut().flat_map(|output| [&mut output.name, &mut output.value]);
        typed.chain(constants).chain(outputs).for_each(|name| self.rename(name));
        for node in &mut scope.nodes {
            node.inputs.iter_mut().chain(&mut node.outputs).for_each(|name| self.rename(name));
            if !node.name.is_empty() {
                node.name = format!("{}/{}", self.prefix, node.name);
            }
            node.device.clone_from(&self.call.device);
            node.attrs.retain_mut(|(_, attr)| {
                attr.subgraphs_mut().iter_mut().for_each(|subgraph| self.adapt(subgraph));
                let AttrDef::Parameter(wanted) = attr else { return true };
                let found =
                    self.call.attrs.iter().chain(&self.function.defaults).find(|(name, _)| name == wanted);
                found.map(|(_, value)| *attr = value.clone()).is_some()
            });
        }
    }
}
