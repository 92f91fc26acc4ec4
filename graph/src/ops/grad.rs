//! The one op that stands for every backward kernel.

use super::{Call, Op, OpKind, Result, View, infer};
use crate::{Fact, OpError, require};

/// The settings of a Grad: the gradient of one input of another op.
///
/// It has that op's attributes and inputs, and then the gradient of that op's output.
#[derive(Clone, Debug, PartialEq)]
pub struct Grad {
    /// The op that is differentiated.
    pub forward: Op,
    /// The slot of the input whose gradient this is.
    pub input: usize,
}

impl View for Grad {
    fn of(call: &Call) -> Result<Self> {
        let input = call.op.int("input").and_then(|slot| usize::try_from(slot).ok());
        let input = input.filter(|&slot| slot < call.inputs.len().saturating_sub(1));
        let named = call.op.string("of").zip(input);
        let (name, input) = named.ok_or_else(|| OpError::Invalid("it names no op and input".into()))?;
        let kind = OpKind::KNOWN.iter().find(|kind| kind.name() == name && **kind != OpKind::Grad);
        let kind = kind.ok_or_else(|| OpError::Unsupported(format!("the gradient of {name}")))?;
        Ok(Self { forward: call.op.clone().with_kind(kind.clone()), input })
    }
}

#[doc(hidden)]
impl From<Grad> for Op {
    fn from(Grad { forward, input }: Grad) -> Self {
        let named = Self::new(OpKind::Grad).with("of", forward.kind().name()).with("input", input as i64);
        forward.attrs().fold(named, |op, (name, attr)| op.with(name, attr.clone()))
    }
}

impl Grad {
    /// The call of the op that is differentiated, and the slot of its output's gradient.
    pub fn split<'a>(&'a self, call: &Call<'a>) -> (Call<'a>, usize) {
        let last = call.inputs.len() - 1;
        let inputs = call.inputs[..last].to_vec();
        (Call { op: &self.forward, opset: call.opset, inputs, outputs: 1 }, last)
    }
}

pub(super) fn grad(call: &Call) -> Result<Fact> {
    let grad = Grad::of(call)?;
    let (forward, last) = grad.split(call);
    let (output, upstream) = (infer(&forward)?.remove(0), call.input(last)?);
    require!(upstream.agrees_with(&output), "it is given {upstream} as the gradient of {output}");
    Ok(call.input(grad.input)?.without_contents())
}
