//! Tuned kernels on constants, outside any plan.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;
use regraft_graph::ops::Call;
use regraft_graph::{Fact, OpError, OpKind, Tensor};
use regraft_kernels::{Buffer, Epilogue};

use super::{
    CallSite, Cut, Kernel, Layout, Tuned, linear, moves, recurrent, select, shape_of, stored, window,
};
use crate::checked_shape;
use crate::plan::Buffers;

/// Floats of the output that are computed at once. A mapped input is aligned by copying just as much.
const PIECE: usize = 1 << 14;

impl Tuned {
    /// The kernel, if its settings in `call` are all constants.
    pub fn prepare_for(&self, call: &Call) -> Result<Arc<Kernel>, OpError> {
        let settings = self.settings.iter().map(|&slot| whole(call.tensor(slot)?));
        (self.prepare)(&slices(&settings.collect::<Result<Vec<_>, _>>()?))
    }
}

/// Computes an op of constants, if it has a tuned kernel.
pub(crate) fn evaluate(call: &Call, facts: &[Fact]) -> Result<Option<Vec<Tensor>>, OpError> {
    let shape = facts.first().and_then(shape_of);
    let result = match (call.op.kind(), shape) {
        (OpKind::LSTM | OpKind::GRU, _) => return Ok(recurrent::recurrent(call, facts)),
        (OpKind::MatMulInteger, _) => linear::matmul_integer(call, &checked_shape(&facts[0])?)?,
        (OpKind::ConvInteger, _) => window::conv_integer(call, &checked_shape(&facts[0])?),
        (OpKind::DequantizeLinear, Some(_)) => stored::dequantize(call),
        (OpKind::Where, Some(shape)) => Some(moves::choose(call, &shape)?),
        (_, Some(shape)) => of_floats(call, shape)?,
        (_, None) => None,
    };
    Ok(result.map(|tensor| vec![tensor]))
}

fn of_floats(call: &Call, shape: Vec<usize>) -> Result<Option<Tensor>, OpError> {
    let site =
        CallSite { call, layouts: &vec![Layout::Plain; call.inputs.len()], shape: &shape, weight: None };
    let Some(tuned) = select(&site) else { return Ok(None) };
    let inputs = tuned.reads.iter().map(|&(slot, layout)| convert(call.tensor(slot)?, Layout::Plain, layout));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let parts = if let Cut { parts, overhead: 0, merge: None, .. } = tuned.cut { parts } else { 1 };
    let output = run(&*tuned.prepare_for(call)?, &inputs, parts, &shape)?;
    convert(&output, tuned.layout, Layout::Plain).map(Some)
}

fn run(kernel: &Kernel, inputs: &[Tensor], parts: usize, shape: &[usize]) -> Result<Tensor, OpError> {
    let mut out = Buffer::zeroed(shape.iter().product());
    let part = out.len() / parts;
    let size = PIECE.div_ceil(part);
    out.par_chunks_mut(size * part).enumerate().try_for_each(|(index, out)| {
        let [start, end] = [index * size, index * size + out.len() / part];
        let pieces = inputs.iter().map(|x| x.floats_once(x.len() / parts * start..x.len() / parts * end));
        pieces.collect::<Result<Vec<_>, _>>().map(|pieces| kernel(&slices(&pieces), Epilogue::default(), out))
    })?;
    Ok(Buffers::tensor(shape, out))
}

pub(crate) fn convert(x: &Tensor, from: Layout, to: Layout) -> Result<Tensor, OpError> {
    if from == to || !Layout::matters(x.shape()) {
        return Ok(x.clone());
    }
    run(&*(to.conversion(x.shape()).prepare)(&[])?, std::slice::from_ref(x), 1, x.shape())
}

fn whole(tensor: &Tensor) -> Result<Cow<'_, [f32]>, OpError> {
    Ok(tensor.floats_once(0..tensor.len())?)
}

pub(crate) fn slices<'a>(all: &'a [Cow<[f32]>]) -> Vec<&'a [f32]> {
    all.iter().map(|floats| &**floats).collect()
}
