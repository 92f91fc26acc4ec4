//! A model's own functions. They are read so that they can run, and written from the residue.

use bytes::Bytes;
use prost::Message;
use regraft_graph::Fact;
use regraft_graph::def::{AttrDef, FunctionDef, OutputDef, ScopeDef};

use super::{Version, attr, node, read_opset};
use crate::Result;
use crate::proto::{AttributeProto, FunctionProto, OperatorSetIdProto, from_residue};

fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Its domain and its name.
fn key(proto: &FunctionProto) -> [String; 2] {
    [&proto.domain, &proto.name].map(|part| part.as_ref().map(text).unwrap_or_default())
}

pub fn read(proto: &FunctionProto, version: Version) -> Result<FunctionDef> {
    let [domain, name] = key(proto);
    let output = |name: String| OutputDef { value: name.clone(), name, fact: Fact::default() };
    let mut body = ScopeDef {
        inputs: proto.input.iter().map(|name| (text(name), Fact::default())).collect(),
        constants: Vec::new(),
        nodes: proto.node.iter().map(|each| node::read(each.clone(), version)).collect::<Result<_>>()?,
        outputs: proto.output.iter().map(text).map(output).collect(),
        hints: Vec::new(),
        residue: Default::default(),
    };
    mark_parameters(&mut body)?;
    let default =
        |each: &AttributeProto| Ok((each.name().to_owned(), attr::read(each.clone(), &name, version)?.0));
    let defaults = proto.attribute_proto.iter().map(default).collect::<Result<_>>()?;
    let imports =
        proto.opset_import.iter().filter_map(|bytes| OperatorSetIdProto::decode(bytes.clone()).ok());
    let opsets = imports.map(|import| read_opset(&import)).collect();
    Ok(FunctionDef { domain, name, opsets, defaults, body })
}

/// Finds the attributes that stand for one of the call's.
fn mark_parameters(scope: &mut ScopeDef) -> Result<()> {
    for (_, value) in scope.nodes.iter_mut().flat_map(|node| &mut node.attrs) {
        value.subgraphs_mut().iter_mut().try_for_each(mark_parameters)?;
        if let AttrDef::Opaque(whole) = value
            && let Some(name) =
                from_residue::<AttributeProto>(whole)?.ref_attr_name.filter(|name| !name.is_empty())
        {
            *value = AttrDef::Parameter(text(&name));
        }
    }
    Ok(())
}

/// Drops the functions that were inlined, since they may not fit the model's opset any more.
pub fn keep_listed(protos: &mut Vec<FunctionProto>, listed: &[FunctionDef]) {
    protos.retain(|proto| {
        let [domain, name] = key(proto);
        listed.iter().any(|function| function.domain == domain && function.name == name)
    });
}
