//! Choosing a tuned kernel for an op of f32 tensors whose shapes are known.
//!
//! Convolutions want their images channels-last. Other kernels take whichever layout their input has, so
//! a network is transposed once at each end and not around every layer.

mod elementwise;
mod grad;
mod linear;
mod moves;
mod reduce;
mod window;

use std::borrow::Cow;

use regraft_graph::ops::Call;
use regraft_graph::{DType, Fact, OpError, OpKind, Tensor};
use regraft_kernels::Epilogue;

pub(crate) use elementwise::round_trip;

use crate::checked_shape;

/// The order in which a tensor's axes lie in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    /// As its shape says.
    #[default]
    Plain,
    /// With axis 1 moved to the end.
    ChannelsLast,
}

impl Layout {
    /// One entry for each axis, reordered as the axes lie in memory.
    pub fn arrange<T: Clone>(self, axes: &[T]) -> Vec<T> {
        let mut axes = axes.to_vec();
        if self == Self::ChannelsLast && axes.len() > 2 {
            axes[1..].rotate_left(1);
        }
        axes
    }

    /// Whether the layouts of this shape differ at all.
    pub fn matters(shape: &[usize]) -> bool {
        shape.len() > 2 && shape[1] > 1 && shape[2..].iter().any(|&size| size > 1)
    }

    /// The kernel that brings a tensor of this shape from the other layout into this one.
    pub fn conversion(self, shape: &[usize]) -> Box<Kernel> {
        let (batch, channels, pixels) = (shape[0], shape[1], shape[2..].iter().product());
        let (rows, cols) = if self == Self::Plain { (pixels, channels) } else { (channels, pixels) };
        kernel(move |x, _, out| regraft_kernels::transpose(batch, rows, cols, x[0], out))
    }
}

/// Fills an output from inputs. Only a kernel that [`Tuned::fuses`] is given an epilogue.
pub(crate) type Kernel = dyn Fn(&[&[f32]], Epilogue, &mut [f32]) -> Result<(), OpError> + Send + Sync;

/// A kernel that cannot fail.
fn kernel(f: impl Fn(&[&[f32]], Epilogue, &mut [f32]) + Send + Sync + 'static) -> Box<Kernel> {
    Box::new(move |inputs, epilogue, out| {
        f(inputs, epilogue, out);
        Ok(())
    })
}

/// A kernel, ready for one node and its shapes.
pub(crate) struct Tuned {
    /// The node's inputs that the kernel is given, each in a layout.
    pub reads: Vec<(usize, Layout)>,
    /// The layout of the output.
    pub layout: Layout,
    /// Whether it can add a residual and clamp as it stores.
    pub fuses: bool,
    pub kernel: Box<Kernel>,
}

impl Tuned {
    /// A kernel that reads input 0, in the layout that it writes.
    fn new(layout: Layout, kernel: Box<Kernel>) -> Self {
        Self { reads: vec![(0, layout)], layout, fuses: false, kernel }
    }

    /// Makes it read these inputs too, in the plain layout.
    fn reading(mut self, slots: impl IntoIterator<Item = usize>) -> Self {
        self.reads.extend(slots.into_iter().map(|slot| (slot, Layout::Plain)));
        self
    }

    fn fusing(self) -> Self {
        Self { fuses: true, ..self }
    }
}

/// A node for which a kernel is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub call: &'a Call<'a>,
    /// The layout that each input is at hand in.
    pub layouts: &'a [Layout],
    /// The output's shape.
    pub shape: &'a [usize],
}

impl Site<'_> {
    /// The shape of an input, if it is f32 and has elements.
    fn input(&self, slot: usize) -> Option<Vec<usize>> {
        shape_of(self.call.optional(slot)?)
    }

    fn constant(&self, slot: usize) -> Option<&[f32]> {
        self.call.tensor(slot).ok()?.as_slice().ok()
    }
}

/// The shape of a tensor that tuned kernels can handle: f32, with elements, and not absurdly many.
pub(crate) fn shape_of(fact: &Fact) -> Option<Vec<usize>> {
    (fact.dtype() == DType::F32).then(|| checked_shape(fact).ok())?.filter(|shape| !shape.contains(&0))
}

pub(crate) fn select(site: &Site) -> Option<Tuned> {
    use OpKind::*;
    match site.call.op.kind() {
        _ if site.call.outputs != 1 => None,
        Conv => window::conv(site),
        ConvTranspose => window::conv_transpose(site),
        MaxPool | AveragePool => window::pool(site),
        Gemm => linear::gemm(site),
        MatMul => linear::matmul(site),
        BatchNormalization => linear::batch_norm(site),
        ScaleShift => linear::scale_shift(site),
        Moments => reduce::moments(site),
        Expand => elementwise::expand(site),
        Grad => grad::grad(site),
        Transpose => linear::transpose(site).or_else(|| moves::pick(site)),
        Slice | Pad | Tile | Resize | Upsample => moves::pick(site),
        Concat => moves::concat(site),
        Softmax => reduce::softmax(site),
        LayerNormalization | RMSNormalization | InstanceNormalization | GroupNormalization => {
            reduce::norm(site)
        }
        Add | Sub | Mul | Div | Min | Max | ApplyMask => elementwise::binary(site),
        FakeQuant => elementwise::fake_quant(site),
        ReduceSum | ReduceMean | GlobalAveragePool => reduce::sum(site),
        ReduceMin | ReduceMax | GlobalMaxPool => reduce::extreme(site),
        _ => elementwise::unary(site),
    }
}

/// Computes an op of constants, if it has a tuned kernel.
pub(crate) fn evaluate(call: &Call, facts: &[Fact]) -> Result<Option<Tensor>, OpError> {
    if *call.op.kind() == OpKind::MatMulInteger {
        return linear::matmul_integer(call, &checked_shape(&facts[0])?);
    }
    let Some(shape) = facts.first().and_then(shape_of) else { return Ok(None) };
    let site = Site { call, layouts: &vec![Layout::Plain; call.inputs.len()], shape: &shape };
    let Some(tuned) = select(&site) else { return Ok(None) };
    let inputs = tuned.reads.iter().map(|&(slot, layout)| {
        let input = call.tensor(slot)?;
        convert(input.floats_once()?, input.shape(), Layout::Plain, layout)
    });
    let inputs = inputs.collect::<Result<Vec<_>, OpError>>()?;
    let mut out = vec![0.0; shape.iter().product()];
    (tuned.kernel)(&inputs.iter().map(|input| &**input).collect::<Vec<_>>(), Epilogue::default(), &mut out)?;
    Ok(Some(Tensor::new(&shape, convert(out.into(), &shape, tuned.layout, Layout::Plain)?.into_owned())?))
}

fn convert<'a>(
    x: Cow<'a, [f32]>,
    shape: &[usize],
    from: Layout,
    to: Layout,
) -> Result<Cow<'a, [f32]>, OpError> {
    if from == to || !Layout::matters(shape) {
        return Ok(x);
    }
    let mut out = vec![0.0; x.len()];
    to.conversion(shape)(&[&x], Epilogue::default(), &mut out)?;
    Ok(out.into())
}
