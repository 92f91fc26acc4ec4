//! Finding a NaN, and its place.

use regraft_graph::ops::Class;
use regraft_passes::behind;

use crate::{Error, Graph, OpKind, Tensor};

/// The first NaN in a parameter of a layer or a norm. Elsewhere, a NaN may be meant as a marker.
pub fn in_parameters(model: &Graph) -> Option<Error> {
    use OpKind::*;
    let learns = |kind: &OpKind| {
        kind.class() == Class::Linear || matches!(kind, Gather | BatchNormalization | LayerNormalization)
    };
    let inputs = model.nodes().filter(|node| learns(node.kind())).flat_map(|node| node.inputs().flatten());
    inputs
        .map(|input| behind(input, |kind| matches!(kind, Identity | Transpose | Cast)))
        .find_map(|parameter| in_tensor(parameter.name(), parameter.constant().or(parameter.stored())?))
}

pub fn in_tensor(name: &str, tensor: &Tensor) -> Option<Error> {
    let elements = Some(tensor).filter(|tensor| !tensor.is_finite())?.to_floats().ok()?;
    let (position, shape) = (elements.iter().position(|x| x.is_nan())?, tensor.shape());
    let index = |axis: usize| position / shape[axis + 1..].iter().product::<usize>() % shape[axis];
    Some(Error::Nan { name: name.to_owned(), place: (0..shape.len()).map(index).collect() })
}
