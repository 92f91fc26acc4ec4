//! LSTM and GRU with their usual activations, on all sequences of a batch at once.

use regraft_graph::ops::{Call, Gate, Recurrent, View};
use regraft_graph::{Fact, OpKind, Tensor};
use regraft_kernels::{self as kernels, Epilogue, Matrix, Operation, Packed, Unary};

use super::linear::row_major;
use super::shape_of;

/// A layer of the cell.
struct Affine<'a> {
    weight: Packed,
    inputs: usize,
    bias: &'a [f32],
}

impl<'a> Affine<'a> {
    /// `weight` has a row for each element of `bias`.
    fn new(weight: &[f32], bias: &'a [f32]) -> Self {
        let inputs = weight.len() / bias.len();
        let weight = Packed::new(Matrix { data: weight, rows: inputs, cols: bias.len(), transposed: true });
        Self { weight, inputs, bias }
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        let x = row_major(x, x.len() / self.inputs, self.inputs);
        let mut out = vec![0.0; x.rows * self.bias.len()];
        kernels::matmul(x, &self.weight, Epilogue { bias: Some(self.bias), ..Epilogue::default() }, &mut out);
        out
    }
}

fn activated(op: Unary, x: &[f32]) -> Vec<f32> {
    let mut out = vec![0.0; x.len()];
    kernels::formula(&[Operation::Unary(op)], &[x], &mut out);
    out
}

fn zipped(a: &[f32], b: &[f32], f: impl Fn(f32, f32) -> f32) -> Vec<f32> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// One sample's step, from what its input and its state give: the input, output and forget gates, and the candidate.
fn lstm(new: &[f32], old: &[f32], hidden: &mut [f32], cell: &mut [f32]) {
    let (size, sums) = (hidden.len(), zipped(new, old, |new, old| new + old));
    let (gates, candidate) =
        (activated(Unary::Sigmoid, &sums[..3 * size]), activated(Unary::Tanh, &sums[3 * size..]));
    for (((cell, admit), keep), candidate) in
        cell.iter_mut().zip(&gates).zip(&gates[2 * size..]).zip(candidate)
    {
        *cell = keep * *cell + admit * candidate;
    }
    hidden.copy_from_slice(&zipped(&gates[size..], &activated(Unary::Tanh, cell), |gate, cell| gate * cell));
}

/// The same from the update and reset gates, and the candidate.
fn gru(new: &[f32], old: &[f32], hidden: &mut [f32], _: &mut [f32]) {
    let size = hidden.len();
    let gates = activated(Unary::Sigmoid, &zipped(&new[..2 * size], old, |new, old| new + old));
    let recalled = zipped(&gates[size..], &old[2 * size..], |reset, old| reset * old);
    let candidate = activated(Unary::Tanh, &zipped(&new[2 * size..], &recalled, |new, old| new + old));
    for ((hidden, update), candidate) in hidden.iter_mut().zip(gates).zip(candidate) {
        *hidden = update * *hidden + (1.0 - update) * candidate;
    }
}

/// None unless it is as PyTorch exports it, with sequences of one length.
pub(super) fn recurrent(call: &Call, facts: &[Fact]) -> Option<Vec<Tensor>> {
    let (settings, is_lstm) = (Recurrent::of(call).ok()?, *call.op.kind() == OpKind::LSTM);
    let usual = &[Gate::Sigmoid, Gate::Tanh, Gate::Tanh][..if is_lstm { 3 } else { 2 }];
    let [steps, ways, batch, size] = shape_of(facts.first()?)?.try_into().ok()?;
    let are_whole =
        |lengths: &Tensor| lengths.to_floats().is_ok_and(|all| all.iter().all(|&own| own == steps as f64));
    let is_usual = settings.gates.chunks(usual.len()).all(|own| own == usual)
        && !(settings.batch_first || settings.coupled || settings.clip.is_finite())
        && (is_lstm || settings.resets_late)
        && call.optional(7).is_none()
        && call.tensor(4).ok().is_none_or(are_whole);
    let rows = shape_of(call.optional(1).filter(|_| is_usual)?)?[1];
    let floats = |slot| call.tensor(slot).ok()?.as_slice::<f32>().ok();
    let or_zeros = |slot, len| floats(slot).map_or_else(|| vec![0.0; len], <[f32]>::to_vec);
    let (x, inputs, recurrents, biases) = (floats(0)?, floats(1)?, floats(2)?, or_zeros(3, ways * 2 * rows));
    let ([mut hiddens, mut cells], state) =
        ([5, 6].map(|slot| or_zeros(slot, ways * batch * size)), batch * size);

    let mut all = vec![0.0; steps * ways * state];
    for (way, (hidden, cell)) in hiddens.chunks_mut(state).zip(cells.chunks_mut(state)).enumerate() {
        let [input, recurrent] = [(inputs, 0), (recurrents, 1)].map(|(weights, half)| {
            let len = weights.len() / ways;
            Affine::new(&weights[way * len..][..len], &biases[(2 * way + half) * rows..][..rows])
        });
        let (news, advance) = (input.apply(x), if is_lstm { lstm } else { gru });
        for step in (0..steps).map(|step| if settings.reversed[way] { steps - 1 - step } else { step }) {
            let olds = recurrent.apply(hidden);
            let sums = news[step * batch * rows..].chunks(rows).zip(olds.chunks(rows));
            for ((new, old), (hidden, cell)) in sums.zip(hidden.chunks_mut(size).zip(cell.chunks_mut(size))) {
                advance(new, old, hidden, cell);
            }
            all[(step * ways + way) * state..][..state].copy_from_slice(hidden);
        }
    }
    facts
        .iter()
        .zip([all, hiddens, cells])
        .map(|(fact, elements)| Tensor::new(&fact.sizes()?, elements).ok())
        .collect()
}
