//! Nodes.

use std::mem::take;

use regraft_graph::OpKind;
use regraft_graph::def::{AttrDef, NodeDef};

use super::{Version, attr};
use crate::Result;
use crate::proto::{NodeProto, SparseTensorProto, from_residue, put_text, take_text, to_residue};

/// The op that stands for a sparse initializer. Making it dense could take any amount of memory.
pub const SPARSE: &str = "SparseInitializer";

pub fn read(mut proto: NodeProto, version: Version) -> Result<NodeDef> {
    let (name, outputs) = (take_text(&mut proto.name), take(&mut proto.output));
    let mut attrs = Vec::with_capacity(proto.attribute.len());
    for attribute in take(&mut proto.attribute) {
        let key = attribute.name().to_owned();
        let (value, rest) = attr::read(attribute, outputs.first().unwrap_or(&name), version)?;
        attrs.push((key, value));
        proto.attribute.extend(rest);
    }
    Ok(NodeDef {
        name,
        op: take_text(&mut proto.op_type),
        // The graph knows the standard domain as "" alone, so its other name stays in the residue.
        domain: if proto.domain() == "ai.onnx" { String::new() } else { take_text(&mut proto.domain) },
        inputs: take(&mut proto.input),
        outputs,
        attrs,
        device: String::new(),
        residue: to_residue(&proto),
    })
}

pub fn write(def: NodeDef, version: Version) -> Result<NodeProto> {
    let mut proto: NodeProto = from_residue(&def.residue)?;
    put_text(&mut proto.name, def.name);
    put_text(&mut proto.op_type, def.op);
    put_text(&mut proto.domain, def.domain);
    let attrs =
        def.attrs.into_iter().map(|(name, value)| attr::write(name, value, &proto.attribute, version));
    let attribute = attrs.collect::<Result<_>>()?;
    Ok(NodeProto { input: def.inputs, output: def.outputs, attribute, ..proto })
}

/// An opaque node that defines the value of a sparse initializer.
pub fn read_sparse(mut sparse: SparseTensorProto) -> NodeDef {
    let name = take_text(&mut sparse.values.get_or_insert_default().name);
    NodeDef {
        name: String::new(),
        op: SPARSE.to_owned(),
        domain: OpKind::OWN_DOMAIN.to_owned(),
        inputs: Vec::new(),
        outputs: vec![name],
        attrs: vec![("value".to_owned(), AttrDef::Opaque(to_residue(&sparse)))],
        device: String::new(),
        residue: Default::default(),
    }
}

/// The sparse initializer that a node stands for, if it does.
pub fn write_sparse(def: &NodeDef) -> Result<Option<SparseTensorProto>> {
    let (OpKind::OWN_DOMAIN, SPARSE, [name], [(_, AttrDef::Opaque(value))]) =
        (&*def.domain, &*def.op, &*def.outputs, &*def.attrs)
    else {
        return Ok(None);
    };
    let mut sparse: SparseTensorProto = from_residue(value)?;
    put_text(&mut sparse.values.get_or_insert_default().name, name.clone());
    Ok(Some(sparse))
}
