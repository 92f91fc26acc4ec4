//! The main graph and subgraphs.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use regraft_graph::Fact;
use regraft_graph::def::{OutputDef, ScopeDef, TensorDef};

use super::{Version, fact, node, tensor};
use crate::Result;
use crate::proto::{GraphProto, TensorProto, ValueInfoProto, from_residue, put_text, take_text, to_residue};

pub fn read(mut proto: GraphProto, version: Version) -> Result<ScopeDef> {
    let constants: Vec<_> = proto.initializer.drain(..).map(read_constant).collect::<Result<_>>()?;
    let mut inputs: Vec<_> = proto.input.iter().map(fact::read).collect();
    let outputs = proto.output.iter().map(fact::read);
    let outputs = outputs.map(|(name, fact)| OutputDef { value: name.clone(), name, fact }).collect();

    // An input's sparse default stays in the residue, since the input defines the value.
    let input_names: HashSet<&str> = proto.input.iter().map(ValueInfoProto::name).collect();
    let sparse = proto.sparse_initializer.extract_if(.., |sparse| {
        sparse.values.as_ref().is_some_and(|values| !input_names.contains(values.name()))
    });
    let sparse = sparse.map(|sparse| Ok(node::read_sparse(sparse)));
    let nodes =
        sparse.chain(proto.node.drain(..).map(|node| node::read(node, version))).collect::<Result<_>>()?;

    if version.lists_constants() {
        // The whole list stays in the residue, for its order.
        let stored: HashSet<&String> = constants.iter().map(|constant| &constant.name).collect();
        inputs.retain(|(name, _)| !stored.contains(name));
    } else {
        proto.input.retain(|input| !fact::is_plain(input));
    }
    proto.output.retain(|output| !fact::is_plain(output));
    let hints = proto.value_info.iter().map(fact::read).collect();
    Ok(ScopeDef { inputs, constants, nodes, outputs, hints, residue: to_residue(&proto) })
}

pub fn write(def: ScopeDef, version: Version) -> Result<GraphProto> {
    let mut proto: GraphProto = from_residue(&def.residue)?;
    let (old_inputs, old_outputs) = (take(&mut proto.input), take(&mut proto.output));
    proto.input = declare(def.inputs, &old_inputs);
    proto.output = declare(def.outputs.into_iter().map(|output| (output.name, output.fact)), &old_outputs);
    if version.lists_constants() {
        list_constants(&mut proto.input, &def.constants, &old_inputs);
    }
    proto.initializer = def.constants.into_iter().map(write_constant).collect::<Result<_>>()?;
    for def in def.nodes {
        match node::write_sparse(&def)? {
            Some(sparse) => proto.sparse_initializer.push(sparse),
            None => proto.node.push(node::write(def, version)?),
        }
    }
    Ok(proto)
}

fn read_constant(mut proto: TensorProto) -> Result<TensorDef> {
    let name = take_text(&mut proto.name);
    let tensor = tensor::read(&mut proto, &name)?;
    Ok(TensorDef { name, tensor, residue: to_residue(&proto) })
}

fn write_constant(def: TensorDef) -> Result<TensorProto> {
    let mut proto: TensorProto = from_residue(&def.residue)?;
    put_text(&mut proto.name, def.name);
    tensor::write(&mut proto, def.tensor);
    Ok(proto)
}

fn declare(values: impl IntoIterator<Item = (String, Fact)>, old: &[ValueInfoProto]) -> Vec<ValueInfoProto> {
    let values = Vec::from_iter(values);
    let by_name: HashMap<&str, _> = old.iter().map(|info| (info.name(), info)).collect();
    // Only the file knows the type of a sequence or a map. One that was renamed finds it by its place among those.
    let is_orphan = |info: &&ValueInfoProto| {
        fact::read(info).1 == Fact::default() && values.iter().all(|(name, _)| name != info.name())
    };
    let mut orphans = Vec::from_iter(old.iter().filter(is_orphan)).into_iter();
    let declare = |(name, fact): (String, Fact)| {
        let renamed = || if fact == Fact::default() { orphans.next() } else { None };
        let original = by_name.get(&*name).copied().or_else(renamed);
        fact::write(name, &fact, original)
    };
    values.into_iter().map(declare).collect()
}

/// Lists again those constants that were listed as inputs and still have their type, in the old order.
fn list_constants(inputs: &mut Vec<ValueInfoProto>, constants: &[TensorDef], old: &[ValueInfoProto]) {
    let places: HashMap<&str, usize> = old.iter().map(ValueInfoProto::name).zip(0..).collect();
    let listed = constants.iter().filter_map(|constant| {
        let info = &old[*places.get(&*constant.name)?];
        fact::read(info).1.agrees_with(&Fact::like(&constant.tensor)).then(|| info.clone())
    });
    inputs.extend(listed);
    inputs.sort_by_key(|input| places.get(input.name()).copied().unwrap_or(usize::MAX));
}
