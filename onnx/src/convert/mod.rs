//! Between messages and graphs.
//!
//! Each file has the `read` and the `write` of one message, side by side. `read` takes out the fields
//! that the graph models and keeps the rest as a residue; `write` puts them back into that rest.

mod attr;
mod fact;
mod function;
mod node;
mod scope;
pub mod tensor;
mod upkeep;

use std::collections::HashSet;
use std::mem::take;

use prost::Message;
use regraft_graph::def::{GraphDef, ScopeDef};
use regraft_graph::{Fact, Graph, OpKind};

use crate::proto::{GraphProto, ModelProto, OperatorSetIdProto, from_residue, to_residue};
use crate::{Error, Result};
pub use node::SPARSE;
use upkeep::Flaws;

/// The residue of a whole graph. RON files hold it, so its tags are permanent.
#[derive(Message)]
struct ModelResidue {
    /// None for a graph that never was an ONNX file.
    #[prost(message, optional, tag = "1")]
    rest: Option<ModelProto>,
    #[prost(message, required, tag = "2")]
    flaws: Flaws,
}

pub fn read(mut model: ModelProto) -> Result<Graph> {
    let mut main = model.graph.take().unwrap_or_default();
    let (claims, version) = (upkeep::Claims::of(&mut main, &model.opset_import), Version::of(&model));
    let has_unknown_ops = has_unknown_ops(&mut main, &model);
    let mut main = scope::read(main, version)?;
    if has_unknown_ops {
        forget_declared_ranks(&mut main);
    }
    let mut graph = Graph::from_def(GraphDef {
        opsets: model.opset_import.iter().map(read_opset).collect(),
        main,
        variables: Vec::new(),
        updates: Vec::new(),
        collections: Default::default(),
        functions: model.functions.iter().map(|each| function::read(each, version)).collect::<Result<_>>()?,
        residue: Default::default(),
    })?;
    model.opset_import.retain(|import| *import != write_opset(read_opset(import)));
    let flaws = Flaws::find(&graph, claims);
    graph.set_residue(to_residue(&ModelResidue { rest: Some(model), flaws }));
    Ok(graph)
}

fn has_unknown_ops(main: &mut GraphProto, model: &ModelProto) -> bool {
    let functions: HashSet<_> = model.functions.iter().map(|each| (each.domain(), each.name())).collect();
    let mut found = false;
    main.visit(&mut |scope| {
        let mut ops = scope.node.iter().map(|node| (node.domain(), node.op_type()));
        found |= ops.any(|op| {
            OpKind::parse(op.0, op.1).row().is_none()
                && !functions.contains(&(op.0.as_bytes(), op.1.as_bytes()))
        });
    });
    found
}

/// Edits leave stale ranks in a file. In a model that cannot run, no check would catch a rewrite that trusts one.
fn forget_declared_ranks(scope: &mut ScopeDef) {
    scope.hints.iter_mut().for_each(|(_, hint)| *hint = Fact::shaped(hint.dtype(), None));
    let attrs = scope.nodes.iter_mut().flat_map(|node| &mut node.attrs);
    attrs.flat_map(|(_, attr)| attr.subgraphs_mut()).for_each(forget_declared_ranks);
}

pub fn write(graph: &Graph) -> Result<ModelProto> {
    if let Some(variable) = graph.variables().next() {
        return Err(Error::Variable(variable.name().to_owned()));
    }
    graph.check_portable()?;
    let graph = graph.with_named_outputs()?;
    let def = graph.to_def();
    let ModelResidue { rest, flaws } = from_residue(&def.residue)?;
    let is_new = rest.is_none();
    let mut model = rest.unwrap_or_default();
    function::keep_listed(&mut model.functions, &def.functions);

    let odd = take(&mut model.opset_import);
    let as_written = |opset| odd.iter().find(|import| read_opset(import) == opset).cloned().ok_or(opset);
    model.opset_import =
        def.opsets.into_iter().map(|opset| as_written(opset).unwrap_or_else(write_opset)).collect();
    model.graph = Some(scope::write(def.main, Version::of(&model))?);
    if is_new {
        upkeep::introduce(&mut model);
    }
    upkeep::repair(&mut model, &graph, &flaws);
    Ok(model)
}

fn read_opset(import: &OperatorSetIdProto) -> (String, i64) {
    (import.domain().to_owned(), import.version())
}

fn write_opset((domain, version): (String, i64)) -> OperatorSetIdProto {
    OperatorSetIdProto { domain: Some(domain), version: Some(version) }
}

/// A model's IR version.
#[derive(Clone, Copy)]
struct Version(Option<i64>);

impl Version {
    fn of(model: &ModelProto) -> Self {
        Self(model.ir_version)
    }

    /// Up to IR 3 every initializer had to be listed as an input, so being listed does not make it one.
    fn lists_constants(self) -> bool {
        self.0.is_some_and(|version| version <= 3)
    }
}
