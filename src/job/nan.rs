//! Finding a NaN among a model's parameters.

use regraft_passes::behind;

use crate::{Error, Graph, OpKind, Tensor};

/// The first NaN in a parameter of a layer or a norm. Elsewhere, a NaN may be meant as a marker.
pub(super) fn find(model: &Graph) -> Option<Error> {
    use OpKind::*;
    let learns = |kind: &OpKind| {
        matches!(
            kind,
            Conv | ConvTranspose | Gemm | MatMul | Gather | BatchNormalization | LayerNormalization
        )
    };
    let inputs = model.nodes().filter(|node| learns(node.kind())).flat_map(|node| node.inputs().flatten());
    inputs.map(|input| behind(input, |kind| matches!(kind, Identity | Transpose | Cast))).find_map(
        |parameter| {
            let place = place(parameter.constant().or(parameter.stored())?)?;
            Some(Error::Nan { name: parameter.name().to_owned(), place })
        },
    )
}

fn place(tensor: &Tensor) -> Option<Vec<usize>> {
    let elements = Some(tensor).filter(|tensor| !tensor.is_finite())?.to_floats().ok()?;
    let (position, shape) = (elements.iter().position(|x| x.is_nan())?, tensor.shape());
    Some(
        (0..shape.len())
            .map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis])
            .collect(),
    )
}
