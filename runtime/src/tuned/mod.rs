//! Choosing a tuned kernel for an op of f32 tensors whose shapes are known.
//!
//! Convolutions want their images channels-last. Other kernels take whichever layout their input has, so
//! a network is transposed once at each end and not around every layer.

mod attention;
mod constants;
mod cut;
mod einsum;
mod elementwise;
mod grad;
pub(crate) mod integer;
mod layout;
mod levels;
mod linear;
mod moves;
mod norm;
mod packs;
mod quant;
mod recurrent;
mod reduce;
mod resize;
mod rounded;
mod stored;
mod window;

use std::sync::Arc;

use regraft_graph::ops::{Call, Class};
use regraft_graph::{DType, Fact, OpError, OpKind, Tensor};
use regraft_kernels::{Epilogue, Operation};

pub(crate) use attention::Attention;
pub(crate) use constants::{convert, evaluate, slices};
pub(crate) use cut::{Cut, Merge};
pub(crate) use elementwise::{formula, to_half};
pub(crate) use layout::Layout;
pub(crate) use levels::ByteLevels;
pub(crate) use linear::{narrow, streamed, streamed_weight};
pub(crate) use quant::round_trip;
pub(crate) use rounded::Rounded;

use stored::Weight;

use crate::checked_shape;

/// Fills an output from inputs. Only a kernel that [`Tuned::fuses`] is given an epilogue.
pub(crate) type Kernel = dyn Fn(&[&[f32]], Epilogue, &mut [f32]) + Send + Sync;

/// Makes a kernel from its settings.
pub(crate) type Prepare = dyn Fn(&[&[f32]]) -> Result<Arc<Kernel>, OpError> + Send + Sync;

fn kernel(f: impl Fn(&[&[f32]], Epilogue, &mut [f32]) + Send + Sync + 'static) -> Arc<Kernel> {
    Arc::new(f)
}

/// How to compute one node, for its shapes.
pub(crate) struct Tuned {
    /// The node's inputs that the kernel is made from, such as a weight to pack: once a run, or once for
    /// all if they are constants.
    pub settings: Vec<usize>,
    pub prepare: Arc<Prepare>,
    /// The node's inputs that the kernel is given, each in a layout.
    pub reads: Vec<(usize, Layout)>,
    /// The layout of the output.
    pub layout: Layout,
    /// Whether it can add a residual and clamp as it stores.
    pub fuses: bool,
    /// Whether it can add a bias along its last axis too.
    pub takes_bias: bool,
    /// What it computes, if it is a formula.
    pub operations: Vec<Operation>,
    pub cut: Cut,
}

impl Tuned {
    /// A kernel that reads input 0, in the layout that it writes.
    fn new(layout: Layout, f: impl Fn(&[&[f32]], Epilogue, &mut [f32]) + Send + Sync + 'static) -> Self {
        let kernel = kernel(f);
        Self::prepared(layout, Vec::new(), move |_| Ok(kernel.clone()))
    }

    /// The same, for a kernel with settings.
    fn prepared(
        layout: Layout,
        settings: Vec<usize>,
        prepare: impl Fn(&[&[f32]]) -> Result<Arc<Kernel>, OpError> + Send + Sync + 'static,
    ) -> Self {
        let (prepare, reads) = (Arc::new(prepare), vec![(0, layout)]);
        Self {
            settings,
            prepare,
            reads,
            layout,
            fuses: false,
            takes_bias: false,
            operations: Vec::new(),
            cut: Cut::default(),
        }
    }

    fn reading(self, reads: impl IntoIterator<Item = (usize, Layout)>) -> Self {
        Self { reads: reads.into_iter().collect(), ..self }
    }

    fn fusing(self) -> Self {
        Self { fuses: true, ..self }
    }

    /// For a product, which can take a bias if its node has none.
    fn fusing_product(self, site: &CallSite) -> Self {
        Self { takes_bias: *site.call.op.kind() == OpKind::MatMul, ..self.fusing() }
    }

    fn in_parts(self, parts: usize) -> Self {
        Self { cut: Cut { parts, ..self.cut }, ..self }
    }

    fn with_overhead(self, overhead: usize) -> Self {
        Self { cut: Cut { overhead, ..self.cut }, ..self }
    }

    fn cheap(self) -> Self {
        Self { cut: Cut { cheap: true, ..self.cut }, ..self }
    }

    fn merged(self, merge: Merge) -> Self {
        Self { cut: Cut { merge: Some(merge), ..self.cut }, ..self }
    }
}

/// A node for which a kernel is wanted.
#[derive(Clone, Copy)]
pub(crate) struct CallSite<'a> {
    pub call: &'a Call<'a>,
    /// The layout that each input is at hand in.
    pub layouts: &'a [Layout],
    /// The output's shape.
    pub shape: &'a [usize],
    /// Input 1, if the graph stores that, so that what is packed of it can be shared.
    pub weight: Option<&'a Tensor>,
}

impl CallSite<'_> {
    /// The shape of an input, if it is f32 and has elements.
    fn input(&self, slot: usize) -> Option<Vec<usize>> {
        shape_of(self.call.optional(slot)?)
    }

    /// Those of `slots` that are not left out.
    fn given(&self, slots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        slots.into_iter().filter(|&slot| self.call.optional(slot).is_some()).collect()
    }

    /// The number of elements in the output.
    fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// The shape of a tensor that tuned kernels can handle: f32, with elements, and not absurdly many.
pub(crate) fn shape_of(fact: &Fact) -> Option<Vec<usize>> {
    (fact.dtype() == DType::F32).then(|| checked_shape(fact).ok())?.filter(|shape| !shape.contains(&0))
}

pub(crate) fn select(site: &CallSite) -> Option<Tuned> {
    use OpKind::*;
    match site.call.op.kind() {
        _ if site.call.outputs != 1 => None,
        Conv | ConvTranspose => window::conv(site),
        kind if kind.class() == Class::Pool => window::pool(site),
        Gemm => linear::gemm(site),
        MatMul => linear::matmul(site),
        MatMulNBits => linear::streamed(site, Weight::packed(site.call)?),
        BatchNormalization => norm::batch_norm(site),
        ScaleShift => norm::scale_shift(site),
        Moments => reduce::moments(site),
        Expand => elementwise::expand(site),
        Grad => grad::grad(site),
        Transpose => moves::transpose(site).or_else(|| moves::pick(site)),
        Slice | Pad | Tile => moves::pick(site),
        Resize | Upsample => moves::pick(site).or_else(|| resize::interpolate(site)),
        Einsum => einsum::einsum(site),
        Concat => moves::concat(site),
        Softmax => reduce::softmax(site),
        kind if kind.class() == Class::Norm => reduce::norm(site),
        Add | Sub | Mul | Div | Min | Max | ApplyMask => elementwise::binary(site),
        FakeQuant => quant::fake_quant(site),
        ReduceSum | ReduceMean | GlobalAveragePool => reduce::sum(site),
        ReduceMin | ReduceMax | GlobalMaxPool => reduce::extreme(site),
        _ => elementwise::unary(site),
    }
}
