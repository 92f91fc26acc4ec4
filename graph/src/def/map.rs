//! Changing how a definition holds its tensors.

use super::{AttrDef, FunctionDef, GraphDef, NodeDef, ScopeDef, TensorDef};
use crate::Result;

/// Converts one tensor, given the name of the value that it defines.
type Convert<'a, T, U> = dyn FnMut(&str, T) -> Result<U> + 'a;

impl<T> GraphDef<T> {
    pub(crate) fn map_tensors<U>(self, convert: &mut Convert<'_, T, U>) -> Result<GraphDef<U>> {
        let Self { opsets, main, variables, updates, collections, functions, residue } = self;
        let (main, variables) = (scope(main, convert)?, tensors(variables, convert)?);
        let functions = functions.into_iter().map(|def| function(def, convert)).collect::<Result<_>>()?;
        Ok(GraphDef { opsets, main, variables, updates, collections, functions, residue })
    }
}

fn tensors<T, U>(defs: Vec<TensorDef<T>>, convert: &mut Convert<'_, T, U>) -> Result<Vec<TensorDef<U>>> {
    defs.into_iter()
        .map(|TensorDef { name, tensor, residue }| {
            Ok(TensorDef { tensor: convert(&name, tensor)?, name, residue })
        })
        .collect()
}

fn function<T, U>(def: FunctionDef<T>, convert: &mut Convert<'_, T, U>) -> Result<FunctionDef<U>> {
    let FunctionDef { domain, name, opsets, defaults, body } = def;
    let defaults = attrs(&name, defaults, convert)?;
    Ok(FunctionDef { domain, name, opsets, defaults, body: scope(body, convert)? })
}

fn scope<T, U>(def: ScopeDef<T>, convert: &mut Convert<'_, T, U>) -> Result<ScopeDef<U>> {
    let ScopeDef { inputs, constants, nodes, outputs, hints, residue } = def;
    let constants = tensors(constants, convert)?;
    let nodes = nodes.into_iter().map(|def| node(def, convert)).collect::<Result<_>>()?;
    Ok(ScopeDef { inputs, constants, nodes, outputs, hints, residue })
}

fn node<T, U>(def: NodeDef<T>, convert: &mut Convert<'_, T, U>) -> Result<NodeDef<U>> {
    let NodeDef { name, op, domain, inputs, outputs, attrs: old, device, residue } = def;
    let attrs = attrs(outputs.first().unwrap_or(&name), old, convert)?;
    Ok(NodeDef { name, op, domain, inputs, outputs, attrs, device, residue })
}

fn attrs<T, U>(
    owner: &str,
    defs: Vec<(String, AttrDef<T>)>,
    convert: &mut Convert<'_, T, U>,
) -> Result<Vec<(String, AttrDef<U>)>> {
    defs.into_iter().map(|(key, def)| Ok((key, attr(owner, def, convert)?))).collect()
}

fn attr<T, U>(owner: &str, def: AttrDef<T>, convert: &mut Convert<'_, T, U>) -> Result<AttrDef<U>> {
    Ok(match def {
        AttrDef::Int(x) => AttrDef::Int(x),
        AttrDef::Ints(x) => AttrDef::Ints(x),
        AttrDef::Float(x) => AttrDef::Float(x),
        AttrDef::Floats(x) => AttrDef::Floats(x),
        AttrDef::String(x) => AttrDef::String(x),
        AttrDef::Strings(x) => AttrDef::Strings(x),
        AttrDef::Opaque(x) => AttrDef::Opaque(x),
        AttrDef::Parameter(x) => AttrDef::Parameter(x),
        AttrDef::Tensor(tensor) => AttrDef::Tensor(convert(owner, tensor)?),
        AttrDef::Graph(def) => AttrDef::Graph(Box::new(scope(*def, convert)?)),
        AttrDef::Graphs(defs) => {
            AttrDef::Graphs(defs.into_iter().map(|def| scope(def, convert)).collect::<Result<_>>()?)
        }
    })
}
