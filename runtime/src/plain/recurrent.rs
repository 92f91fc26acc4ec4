//! Recurrent layers, one sequence and one step at a time.

use ndarray::{Array4, ArrayD, aview1, s};
use regraft_graph::ops::{Call, Gate, Recurrent, View};
use regraft_graph::{OpKind, Tensor, require};

use super::arrays::array;
use super::elementwise::sigmoid;
use super::{Out, Result, floats, floats_or};

/// The weights of one direction.
struct RnnCell<'a> {
    settings: &'a Recurrent,
    gates: &'a [Gate],
    input: &'a [f64],
    recurrent: &'a [f64],
    biases: (&'a [f64], &'a [f64]),
    peepholes: &'a [f64],
}

/// `weights · x + bias`, for as many rows as there are biases.
fn affine(weights: &[f64], x: &[f64], bias: &[f64]) -> Vec<f64> {
    let dot = |row: &[f64]| {
        // Independent sums, so that one addition need not wait for the last.
        let ((rows, row_rest), (xs, x_rest)) = (row.as_chunks::<4>(), x.as_chunks::<4>());
        let add = |s: [f64; 4], (w, x): (&[f64; 4], &[f64; 4])| std::array::from_fn(|i| s[i] + w[i] * x[i]);
        let rest: f64 = row_rest.iter().zip(x_rest).map(|(w, x)| w * x).sum();
        rows.iter().zip(xs).fold([0.0; 4], add).iter().sum::<f64>() + rest
    };
    bias.iter().enumerate().map(|(i, bias)| bias + dot(&weights[i * x.len()..][..x.len()])).collect()
}

fn activate(gate: Gate, x: f64) -> f64 {
    match gate {
        Gate::Sigmoid => sigmoid(x),
        Gate::Tanh => x.tanh(),
        Gate::Relu if x < 0.0 => 0.0,
        Gate::LeakyRelu(alpha) if x < 0.0 => f64::from(alpha) * x,
        Gate::Relu | Gate::LeakyRelu(_) => x,
        Gate::HardSigmoid(alpha, beta) => (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0),
    }
}

impl RnnCell<'_> {
    fn gate(&self, index: usize, x: f64) -> f64 {
        let bound = f64::from(self.settings.clip);
        activate(self.gates[index], x.clamp(-bound, bound))
    }

    /// The rows of the weights are for the input, output and forget gates, and then the candidate.
    fn lstm(&self, x: &[f64], hidden: &mut [f64], cell: &mut [f64]) {
        let (new, old) =
            (affine(self.input, x, self.biases.0), affine(self.recurrent, hidden, self.biases.1));
        let size = hidden.len();
        for (i, (hidden, cell)) in hidden.iter_mut().zip(cell).enumerate() {
            let sum = |part: usize| new[part * size + i] + old[part * size + i];
            let gate =
                |part: usize, cell: f64| self.gate(0, sum(part) + self.peepholes[part * size + i] * cell);
            let admit = gate(0, *cell);
            let keep = if self.settings.coupled { 1.0 - admit } else { gate(2, *cell) };
            *cell = keep * *cell + admit * self.gate(1, sum(3));
            *hidden = gate(1, *cell) * activate(self.gates[2], *cell);
        }
    }

    /// The rows of the weights are for the update and reset gates, and then the candidate.
    fn gru(&self, x: &[f64], hidden: &mut [f64]) {
        let size = hidden.len();
        let (new, old) = (
            affine(self.input, x, self.biases.0),
            affine(self.recurrent, hidden, &self.biases.1[..2 * size]),
        );
        let gates: Vec<_> = new.iter().zip(old).map(|(new, old)| self.gate(0, new + old)).collect();
        let reset =
            |values: &[f64]| values.iter().zip(&gates[size..]).map(|(x, gate)| x * gate).collect::<Vec<_>>();
        let recall =
            |state: &[f64]| affine(&self.recurrent[2 * size * size..], state, &self.biases.1[2 * size..]);
        let recalled =
            if self.settings.resets_late { reset(&recall(hidden)) } else { recall(&reset(hidden)) };
        for (i, hidden) in hidden.iter_mut().enumerate() {
            *hidden = gates[i] * *hidden + (1.0 - gates[i]) * self.gate(1, new[2 * size + i] + recalled[i]);
        }
    }
}

/// Part `index` of `count` equal ones.
fn part<T>(all: &[T], index: usize, count: usize) -> &[T] {
    &all[index * (all.len() / count)..][..all.len() / count]
}

pub(super) fn recurrent(call: &Call, outs: &[Out]) -> Result<Vec<Tensor>> {
    let (settings, weight) = (&Recurrent::of(call)?, call.sizes(2)?);
    let (ways, rows, size) = (weight[0], weight[1], weight[2]);
    // Turns a batch-first input or state into one with the batch on axis 1, and back.
    let turned = |x: ArrayD<f64>| if settings.batch_first { x.permuted_axes(vec![1, 0, 2]) } else { x };
    let state = |slot| array(&outs[1].shape, floats_or(call, slot, 0.0, outs[1].len())?).map(turned);
    let (x, mut hiddens, mut memories) =
        (turned(array(&call.sizes(0)?, floats(call, 0)?)?), state(5)?, state(6)?);
    let (steps, batch) = (x.shape()[0], x.shape()[1]);
    let (input, recurrent) = (floats(call, 1)?, floats(call, 2)?);
    let (biases, peepholes) =
        (floats_or(call, 3, 0.0, ways * 2 * rows)?, floats_or(call, 7, 0.0, ways * 3 * size)?);
    let lengths = floats_or(call, 4, steps as f64, batch)?;
    let fits = lengths.iter().all(|length| (0.0..=steps as f64).contains(length));
    require!(fits, "a length is not within {steps} steps");

    let mut all = Array4::zeros([steps, ways, batch, size]);
    for (way, &reversed) in settings.reversed.iter().enumerate() {
        let cell = RnnCell {
            settings,
            gates: part(&settings.gates, way, ways),
            input: part(&input, way, ways),
            recurrent: part(&recurrent, way, ways),
            biases: part(&biases, way, ways).split_at(rows),
            peepholes: part(&peepholes, way, ways),
        };
        for (sample, &length) in lengths.iter().enumerate() {
            let own = s![way, sample, ..];
            let (mut hidden, mut memory) = (hiddens.slice(own).to_vec(), memories.slice(own).to_vec());
            if length == 0.0 {
                // The standard is silent on a sequence without steps, and onnxruntime ends it in zeros.
                hidden.iter_mut().chain(&mut memory).for_each(|state| *state = 0.0);
            }
            for step in (0..length as usize).map(|i| if reversed { length as usize - 1 - i } else { i }) {
                let x = x.slice(s![step, sample, ..]).to_vec();
                match call.op.kind() {
                    OpKind::LSTM => cell.lstm(&x, &mut hidden, &mut memory),
                    _ => cell.gru(&x, &mut hidden),
                }
                all.slice_mut(s![step, way, sample, ..]).assign(&aview1(&hidden));
            }
            hiddens.slice_mut(own).assign(&aview1(&hidden));
            memories.slice_mut(own).assign(&aview1(&memory));
        }
    }
    let all = if settings.batch_first { all.permuted_axes([2, 0, 1, 3]) } else { all };
    let results = [all.into_dyn(), turned(hiddens), turned(memories)];
    outs.iter().zip(&results).map(|(out, values)| out.floats(values.iter().copied())).collect()
}
