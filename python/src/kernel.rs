//! What `regraft.torch` asks about a node, so that padding, sampling and masks have one definition.

use pyo3::prelude::*;
use regraft::{Fact, OpError, OpKind};
use regraft_graph::ops::{Axis, Call, Pool, Resize, View};

use crate::background::in_background;
use crate::error::OrRaise;
use crate::parts::Node;
use crate::tensor::Array;

/// How a window meets one axis.
#[derive(IntoPyObject)]
pub struct WindowAxis {
    input: usize,
    output: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    before: usize,
    after: usize,
}

/// For each index of a resized axis, the input's indices with their weights.
type Taps = Vec<Vec<(usize, f64)>>;

/// Asks `question` of the node as it would be with these inputs.
fn ask<T>(
    node: &Node,
    inputs: impl Iterator<Item = Option<Fact>>,
    question: impl FnOnce(&Call) -> Result<T, OpError>,
) -> regraft::Result<T> {
    let (node, inputs) = (node.get(), inputs.collect::<Vec<_>>());
    let call = Call { inputs: inputs.iter().map(Option::as_ref).collect(), ..node.call() };
    Ok(regraft_graph::ops::infer(&call).and_then(|_| question(&call)).map_err(|cause| node.error(cause))?)
}

fn shaped(shape: &[usize]) -> Option<Fact> {
    Some(Fact::new(regraft::DType::F32, shape.iter().copied()))
}

fn constants(arrays: Vec<Option<Array>>) -> impl Iterator<Item = Option<Fact>> {
    arrays.into_iter().map(|array| Some(array?.0.into()))
}

/// The spatial axes of a convolution or a pooling, and what an average divides by at each place.
#[pyfunction]
pub fn window(node: Node, shapes: Vec<Vec<usize>>) -> PyResult<(Vec<WindowAxis>, Vec<usize>)> {
    let (axes, divisors) = ask(&node, shapes.iter().map(|shape| shaped(shape)), |call| {
        if matches!(call.op.kind(), OpKind::Conv | OpKind::ConvTranspose) {
            return Ok((call.convolution()?.0, Vec::new()));
        }
        let pool = Pool::of(call)?;
        let axes = pool.axes(&call.sizes(0)?)?;
        let divisors = pool.divisors(&axes);
        Ok((axes, divisors))
    })
    .or_raise()?;
    let axes = axes.into_iter().map(|axis| {
        let Axis { input, output, kernel, stride, dilation, pads: [before, after] } = axis;
        WindowAxis { input, output, kernel, stride, dilation, before, after }
    });
    Ok((axes.collect(), divisors))
}

/// The taps of each axis of a Resize, given the shape of its image and its other inputs.
#[pyfunction]
pub fn resize_taps(node: Node, shape: Vec<usize>, others: Vec<Option<Array>>) -> PyResult<Vec<Taps>> {
    let taps = ask(&node, [shaped(&shape)].into_iter().chain(constants(others)), |call| {
        let resize = Resize::of(call)?;
        Ok((0..shape.len()).map(|axis| resize.taps(axis).collect()).collect())
    });
    taps.or_raise()
}

/// The node's outputs, by regraft's own kernel.
#[pyfunction]
pub fn evaluate(py: Python, node: Node, inputs: Vec<Option<Array>>) -> PyResult<Vec<Array>> {
    let outputs = in_background(py, move || ask(&node, constants(inputs), regraft_runtime::evaluate))?;
    Ok(outputs.into_iter().map(Array).collect())
}
