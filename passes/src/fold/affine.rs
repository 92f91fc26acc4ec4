//! A node that scales and shifts by constants, which its neighbours can take in.

use regraft_graph::ops::BatchNorm;
use regraft_graph::{DType, Expr, Node, OpKind, Outcome, Patch, Skip, Value};

/// A Mul, Div, Add or Sub with a constant, or a batch norm that uses stored statistics.
#[derive(Clone, Copy)]
pub(super) struct Affine<'g> {
    node: Node<'g>,
    pub input: Value<'g>,
    pub output: Value<'g>,
    /// The constant, or a batch norm's γ.
    pub operand: Value<'g>,
}

/// `x·scale + shift`, with a vector for each part that is there.
#[derive(Clone, Copy)]
pub(super) struct Vectors<'p> {
    pub scale: Option<Expr<'p>>,
    pub shift: Option<Expr<'p>>,
}

impl<'g> Affine<'g> {
    pub fn of(node: Node<'g>) -> Outcome<Self> {
        let is_constant = |slot| node.input(slot).is_some_and(|input| input.constant().is_some());
        let slot = match node.kind() {
            OpKind::Mul | OpKind::Div | OpKind::Add | OpKind::Sub if is_constant(1) => 1,
            OpKind::Mul | OpKind::Add if is_constant(0) => 0,
            OpKind::BatchNormalization if is_frozen(node) => 1,
            _ => return Err(Skip::NoMatch),
        };
        match (node.input(1 - slot), node.output(0), node.input(slot)) {
            (Some(input), Some(output), Some(operand)) if input.fact().dtype().is_float() => {
                Ok(Self { node, input, output, operand })
            }
            _ => Err(Skip::NoMatch),
        }
    }

    pub fn is_batch_norm(self) -> bool {
        *self.node.kind() == OpKind::BatchNormalization
    }

    /// The type to do arithmetic on its constants in.
    pub fn working_type(self) -> DType {
        crate::layer::working_type(self.input)
    }

    /// Its effect on each of the `channels` along `axis`, if it varies along no other.
    pub fn along<'p>(self, patch: &'p Patch, axis: usize, channels: usize) -> Outcome<Vectors<'p>> {
        let parameter = |slot| patch.input_of(self.node, slot).map(|value| value.cast(self.working_type()));
        let (scale, shift) = match self.node.kind() {
            OpKind::BatchNormalization if axis == 1 => {
                let epsilon = f64::from(self.node.view::<BatchNorm>()?.epsilon);
                let scale = parameter(1)? / (parameter(4)? + epsilon).sqrt();
                (Some(scale), Some(parameter(2)? - parameter(3)? * scale))
            }
            OpKind::Mul => (Some(self.vector(patch, axis, channels)?), None),
            OpKind::Div => (Some(1.0 / self.vector(patch, axis, channels)?), None),
            OpKind::Add => (None, Some(self.vector(patch, axis, channels)?)),
            OpKind::Sub => (None, Some(-self.vector(patch, axis, channels)?)),
            _ => return Err(Skip::NoMatch),
        };
        scale.into_iter().chain(shift).try_for_each(|part| finite(part).map(drop))?;
        Ok(Vectors { scale, shift })
    }

    fn vector<'p>(self, patch: &'p Patch, axis: usize, channels: usize) -> Outcome<Expr<'p>> {
        let (tensor, dims) = self.operand.constant().zip(self.input.fact().shape()).ok_or(Skip::NoMatch)?;
        let missing = dims.len().checked_sub(tensor.rank()).ok_or(Skip::NoMatch)?;
        let lies_along =
            axis.checked_sub(missing).is_some_and(|axis| tensor.shape().get(axis) == Some(&channels));
        let vector = match tensor.len() {
            1 => tensor.take(&[channels], &vec![0; channels])?,
            len if len == channels && lies_along && dims[axis].size() == Some(len) => {
                tensor.reshape(&[len])?
            }
            _ => return Err(Skip::NoMatch),
        };
        Ok(patch.constant(vector).cast(self.working_type()))
    }
}

impl<'p> Vectors<'p> {
    /// What becomes of a bias, or of no bias, that passes through.
    pub fn apply(self, bias: Option<Expr<'p>>) -> Option<Expr<'p>> {
        let scaled = bias.map(|bias| self.scale.map_or(bias, |scale| bias * scale));
        scaled.into_iter().chain(self.shift).reduce(|bias, shift| bias + shift)
    }
}

/// Whether `node` is a batch norm whose parameters and statistics are all constants.
pub(super) fn is_frozen(node: Node) -> bool {
    node.view().is_ok_and(|norm: BatchNorm| !norm.training)
        && (1..5).all(|slot| node.input(slot).is_some_and(|input| input.constant().is_some()))
}

/// `value`, if it is a constant with no infinity or NaN.
pub(super) fn finite(value: Expr) -> Outcome<Expr> {
    value.constant().is_some_and(|tensor| tensor.is_finite()).then_some(value).ok_or(Skip::NoMatch)
}
