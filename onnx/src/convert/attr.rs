//! Attributes.
//!
//! Reading leaves a zero where a scalar was, because some writers leave out a field that is zero and that
//! must come back too. Only a rest that differs from the [`blank`] one needs keeping.

use std::mem::take;

use bytes::Bytes;
use regraft_graph::def::{AttrDef, Real};

use super::{Version, scope, tensor};
use crate::Result;
use crate::proto::{AttributeProto, from_residue, to_residue};

const FLOAT: i32 = 1;
const INT: i32 = 2;
const STRING: i32 = 3;
const TENSOR: i32 = 4;
const GRAPH: i32 = 5;
const FLOATS: i32 = 6;
const INTS: i32 = 7;
const STRINGS: i32 = 8;
const GRAPHS: i32 = 10;

/// The value, and the rest if it says anything. Errors call a tensor by its `owner`.
pub fn read(
    mut proto: AttributeProto,
    owner: &str,
    version: Version,
) -> Result<(AttrDef, Option<AttributeProto>)> {
    let Some(value) = take_value(&mut proto, owner, version)? else {
        return Ok((AttrDef::Opaque(to_residue(&proto)), None));
    };
    let plain = proto == blank(proto.name(), proto.kind());
    Ok((value, (!plain).then_some(proto)))
}

/// None, with `proto` untouched, for an attribute that the graph does not model.
fn take_value(proto: &mut AttributeProto, owner: &str, version: Version) -> Result<Option<AttrDef>> {
    let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    let is_text = proto.s.iter().chain(&proto.strings).all(|bytes| str::from_utf8(bytes).is_ok());
    let subgraph = |graph| scope::read(graph, version);
    Ok(Some(match (proto.kind(), &mut proto.t, &proto.g) {
        _ if proto.ref_attr_name.as_ref().is_some_and(|name| !name.is_empty()) => return Ok(None),
        (FLOAT, ..) => AttrDef::Float(Real(take_scalar(&mut proto.f))),
        (INT, ..) => AttrDef::Int(take_scalar(&mut proto.i)),
        (STRING, ..) if is_text => AttrDef::String(text(&take_scalar(&mut proto.s))),
        (TENSOR, Some(t), _) => AttrDef::Tensor(tensor::read(t, owner)?),
        (GRAPH, _, Some(_)) => AttrDef::Graph(Box::new(subgraph(*proto.g.take().unwrap_or_default())?)),
        (FLOATS, ..) => AttrDef::Floats(take(&mut proto.floats).into_iter().map(Real).collect()),
        (INTS, ..) => AttrDef::Ints(take(&mut proto.ints)),
        (STRINGS, ..) if is_text => AttrDef::Strings(take(&mut proto.strings).iter().map(text).collect()),
        (GRAPHS, ..) => AttrDef::Graphs(proto.graphs.drain(..).map(subgraph).collect::<Result<_>>()?),
        _ => return Ok(None),
    }))
}

/// The attribute, with the one of its node's `rests` that has its name and type.
pub fn write(
    name: String,
    value: AttrDef,
    rests: &[AttributeProto],
    version: Version,
) -> Result<AttributeProto> {
    let start = |kind| {
        let rest = rests.iter().find(|rest| rest.name() == name && rest.kind() == kind);
        rest.cloned().unwrap_or_else(|| blank(&name, kind))
    };
    let subgraph = |def| scope::write(def, version);
    let mut proto;
    match value {
        AttrDef::Float(Real(x)) => {
            proto = start(FLOAT);
            proto.f = (proto.f.is_some() || x.to_bits() != 0).then_some(x);
        }
        AttrDef::Int(x) => {
            proto = start(INT);
            proto.i = (proto.i.is_some() || x != 0).then_some(x);
        }
        AttrDef::String(x) => {
            proto = start(STRING);
            proto.s = (proto.s.is_some() || !x.is_empty()).then(|| x.into());
        }
        AttrDef::Tensor(x) => {
            proto = start(TENSOR);
            tensor::write(proto.t.get_or_insert_default(), x);
        }
        AttrDef::Graph(x) => proto = AttributeProto { g: Some(Box::new(subgraph(*x)?)), ..start(GRAPH) },
        AttrDef::Floats(x) => {
            proto = AttributeProto { floats: x.iter().map(|x| x.0).collect(), ..start(FLOATS) }
        }
        AttrDef::Ints(ints) => proto = AttributeProto { ints, ..start(INTS) },
        AttrDef::Strings(x) => {
            proto = AttributeProto { strings: x.into_iter().map(Bytes::from).collect(), ..start(STRINGS) }
        }
        AttrDef::Graphs(x) => {
            let graphs = x.into_iter().map(subgraph).collect::<Result<_>>()?;
            proto = AttributeProto { graphs, ..start(GRAPHS) }
        }
        AttrDef::Parameter(x) => proto = AttributeProto { ref_attr_name: Some(x.into()), ..start(0) },
        AttrDef::Opaque(whole) => proto = from_residue(&whole)?,
    }
    Ok(proto)
}

/// What reading leaves of an attribute that has a name, a type and a value, and nothing else.
fn blank(name: &str, kind: i32) -> AttributeProto {
    AttributeProto {
        name: Some(name.to_owned()),
        kind: Some(kind),
        f: (kind == FLOAT).then_some(0.0),
        i: (kind == INT).then_some(0),
        s: (kind == STRING).then(Bytes::new),
        t: (kind == TENSOR).then(Box::default),
        ..AttributeProto::default()
    }
}

fn take_scalar<T: Default>(field: &mut Option<T>) -> T {
    field.as_mut().map(take).unwrap_or_default()
}
