//! Which gradient rule each kind of op has, and what the rules share.

use regraft_graph::ops::{Class, Grad};
use regraft_graph::{Dim, Expr, Node, Op, OpError, OpKind, Operand, Patch, require};

use super::{elementwise, layers, layout, norm, scatter};

/// The gradient of one input of a node; none if it is 0.
pub(super) fn rule<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Option<Expr<'p>>, OpError> {
    use OpKind::*;
    Ok(Some(match step.node.kind() {
        Floor | Ceil | Round | Sign | SelectMByN | DropoutMask | ZeroFraction => return Ok(None),
        RandomNormalLike | RandomUniformLike | Bernoulli => return Ok(None),
        CastLike | Dropout if slot > 0 => return Ok(None),
        OneHot if slot < 2 => return Ok(None),
        Range if slot == 1 => return Ok(None),
        OpKind::Grad => return second_order(step, slot),
        Clip => unbroadcast(elementwise::broadcasting(step, slot)?, step.x(slot)?),
        Transpose => layout::transpose(step)?,
        Concat => layout::concat(step, slot)?,
        CumSum => layout::cum_sum(step)?,
        Range => layout::range(step, slot)?,
        Trilu => step.patch.op(step.node.op().clone(), [&[Some(step.dy)], &step.inputs[1..]].concat()),
        ScatterElements | ScatterND => scatter::scatter(step, slot)?,
        Pad if slot == 2 => reshape_like(step.dy.sum(&[]) - step.kernel(0).sum(&[]), step.x(2)?),
        GatherElements | GatherND | TopK | Resize | Upsample if slot == 0 => step.kernel(0),
        Softmax | LogSoftmax => layout::softmax(step)?,
        Conv | ConvTranspose if slot == 2 => layers::channel_sum(step.dy)?,
        Conv | ConvTranspose | MaxPool | AveragePool | LRN | Einsum | OneHot | FakeQuant => step.kernel(slot),
        Gemm => layers::gemm(step, slot)?,
        MatMul => layers::matmul(step, slot)?,
        BatchNormalization => layers::batch_norm(step, slot)?,
        ScaleShift => layers::scale_shift(step, slot)?,
        Moments => layers::moments(step)?,
        DequantizeLinear if slot == 1 => layers::dequantize_scale(step)?,
        Custom { definition, .. } => {
            let inputs = (0..step.inputs.len()).map(|slot| step.x(slot)).collect::<Result<Vec<_>, _>>()?;
            let gradient =
                definition.0.gradient(step.node.op(), &inputs, slot, step.dy).ok_or_else(no_rule)?;
            let (found, input) = (gradient.fact(), inputs[slot].fact());
            require!(found.agrees_with(&input), "its rule gives {found} as the gradient of {input}");
            gradient
        }
        kind => match kind.class() {
            Class::Unary => elementwise::unary(step)?,
            Class::Broadcast => unbroadcast(elementwise::broadcasting(step, slot)?, step.x(slot)?),
            Class::Reshape => reshape_like(step.dy, step.x(0)?),
            Class::Move if slot == 0 => step.kernel(0),
            Class::Reduce => layout::reduce(step)?,
            Class::Norm => norm::norm(step, slot)?,
            _ => return Err(no_rule()),
        },
    }))
}

/// The gradient through a backward kernel, for those that only sum or mask their last input.
fn second_order<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Option<Expr<'p>>, OpError> {
    let (Grad { forward, .. }, last) = (step.node.view()?, step.inputs.len() - 1);
    match forward.kind() {
        OpKind::Expand | OpKind::Relu | OpKind::Clip if slot < last => Ok(None),
        OpKind::Expand => Ok(Some(step.dy.apply_with(OpKind::Expand, step.x(last)?.shape()))),
        OpKind::Relu | OpKind::Clip => {
            let inputs = [&step.inputs[..last], &[Some(step.dy)]].concat();
            Ok(Some(step.patch.op(step.node.op().clone(), inputs)))
        }
        _ => Err(no_rule()),
    }
}

pub(super) fn no_rule() -> OpError {
    OpError::Unsupported("a gradient through this op".into())
}

/// What a rule works with: a node, and the gradient `dy` of its output `y`.
pub(super) struct GradStep<'g, 'p> {
    pub node: Node<'g>,
    pub patch: &'p Patch,
    pub inputs: Vec<Option<Expr<'p>>>,
    pub y: Expr<'p>,
    pub dy: Expr<'p>,
}

impl<'p> GradStep<'_, 'p> {
    pub fn x(&self, slot: usize) -> Result<Expr<'p>, OpError> {
        self.patch.input_of(self.node, slot)
    }

    /// The gradient of an input, by the op's own backward kernel.
    pub fn kernel(&self, input: usize) -> Expr<'p> {
        let grad = Grad { forward: self.node.op().clone(), input };
        self.patch.op(grad, self.inputs.iter().copied().chain([Some(self.dy)]))
    }
}

pub(super) fn rank(x: Expr) -> Result<usize, OpError> {
    x.fact().rank().ok_or_else(|| OpError::Unknown("the rank of an input".into()))
}

/// A tensor of the shape and type of `like` that holds `value`. It needs only the shape at run time.
pub(super) fn filled(like: Expr<'_>, value: f64) -> Expr<'_> {
    value.beside(like).apply_with(OpKind::Expand, like.shape())
}

pub(super) fn reshape_like<'p>(x: Expr<'p>, like: Expr<'p>) -> Expr<'p> {
    x.apply_with(Op::new(OpKind::Reshape).with("allowzero", true), like.shape())
}

/// Sums a gradient over the axes along which `x` was broadcast.
pub(super) fn unbroadcast<'p>(gradient: Expr<'p>, x: Expr<'p>) -> Expr<'p> {
    let (from, to) = (gradient.fact(), x.fact());
    if from.shape() == to.shape() && to.shape().is_some_and(|dims| !dims.contains(&Dim::Unknown)) {
        return gradient;
    }
    x.builder().op(Grad { forward: OpKind::Expand.into(), input: 0 }, [x, gradient.shape(), gradient])
}
