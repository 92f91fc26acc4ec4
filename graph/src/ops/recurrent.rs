//! Recurrent layers.

use super::{Attr, Call, OpKind, Result, View};
use crate::{Dim, Fact, OpError, require};

/// The settings of an LSTM or a GRU.
///
/// Its inputs are x, the input weights, the recurrent weights, the biases, the lengths of the sequences
/// and the first hidden state. An LSTM also has the first cell state and the peepholes.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrent {
    /// For each direction, whether it runs from the last step to the first.
    pub reversed: Vec<bool>,
    /// Whether the batch is the first axis of the input and the outputs.
    pub batch_first: bool,
    /// The activations, one direction after the other: three each for an LSTM, two for a GRU.
    pub gates: Vec<Gate>,
    /// The bound on what an activation is given, or ∞.
    pub clip: f32,
    /// For an LSTM, whether it forgets as much as it lets in.
    pub coupled: bool,
    /// For a GRU, whether the reset gate applies after the recurrent weights.
    pub resets_late: bool,
}

/// An activation of a recurrent layer, with its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "they are ONNX's ops of the same names")]
pub enum Gate {
    Sigmoid,
    Tanh,
    Relu,
    LeakyRelu(f32),
    HardSigmoid(f32, f32),
}

impl View for Recurrent {
    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        let directions = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
        let reversed = call.choice("direction", &directions)?.to_vec();
        let usual =
            &[Gate::Sigmoid, Gate::Tanh, Gate::Tanh][..if *op.kind() == OpKind::LSTM { 3 } else { 2 }];
        let gates = match op.attr("activations") {
            Some(Attr::Strings(names)) if !names.is_empty() => gates(call, names)?,
            _ => usual.repeat(reversed.len()),
        };
        require!(gates.len() == usual.len() * reversed.len(), "it has {} activations", gates.len());
        let clip = op.float("clip").unwrap_or(f32::INFINITY);
        require!(clip > 0.0, "clip={clip} is not positive");
        Ok(Self {
            reversed,
            batch_first: op.flag("layout"),
            gates,
            clip,
            coupled: op.flag("input_forget"),
            resets_late: op.flag("linear_before_reset"),
        })
    }
}

/// Each activation takes as many of the listed parameters as it needs.
fn gates(call: &Call, names: &[String]) -> Result<Vec<Gate>> {
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| call.op.floats(name).unwrap_or_default().iter().copied());
    let gates = names.iter().map(|name| match &*name.to_lowercase() {
        "sigmoid" => Ok(Gate::Sigmoid),
        "tanh" => Ok(Gate::Tanh),
        "relu" => Ok(Gate::Relu),
        "leakyrelu" => Ok(Gate::LeakyRelu(alphas.next().unwrap_or(0.01))),
        "hardsigmoid" => Ok(Gate::HardSigmoid(alphas.next().unwrap_or(0.2), betas.next().unwrap_or(0.5))),
        _ => Err(OpError::Unsupported(format!("the activation {name}"))),
    });
    gates.collect()
}

pub(super) fn recurrent(call: &Call) -> Result<Vec<Fact>> {
    let Recurrent { reversed, batch_first, .. } = Recurrent::of(call)?;
    call.same_type([0, 1, 2, 3, 5, 6, 7])?;
    call.input(1).and(call.expect(2, [const { Dim::Unknown }; 3]))?;
    let unknown = [const { Dim::Unknown }; 3];
    call.expect(0, unknown.clone())?;
    let x = call.input(0)?.shape().unwrap_or(&unknown);
    let (steps, batch) = (&x[usize::from(batch_first)], &x[usize::from(!batch_first)]);
    let (ways, hidden) = (&Dim::from(reversed.len()), &call.shape(2)?[2]);
    let times = |count| hidden * &Dim::Fixed(count);
    let gates = if *call.op.kind() == OpKind::LSTM { 4 } else { 3 };
    let state = if batch_first { [batch, ways, hidden] } else { [ways, batch, hidden] }.map(Dim::clone);

    call.expect(1, [ways.clone(), times(gates), x[2].clone()])?;
    call.expect(2, [ways.clone(), times(gates), hidden.clone()])?;
    call.expect(3, [ways.clone(), times(2 * gates)])?;
    call.expect(4, [batch.clone()])?;
    (5..7).try_for_each(|slot| call.expect(slot, state.clone()))?;
    call.expect(7, [ways.clone(), times(3)])?;
    let all = if batch_first { [batch, steps, ways, hidden] } else { [steps, ways, batch, hidden] };
    Ok(vec![call.result(all.map(Dim::clone)), call.result(state.clone()), call.result(state)])
}
