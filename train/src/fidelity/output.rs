//! The figures of one output.

use std::fmt;

use regraft_graph::{DType, Tensor};
use serde::Serialize;

use super::agreement::Decisions;
use super::parts::{Ending, OutputParts, part_at};
use crate::Result;
use crate::evaluate::{classes, winners};
use crate::tally::Tally;

/// A probability above this counts as a yes.
const THRESHOLD: f32 = 0.5;

/// How close one output stays to the original's, or one of the parts that a final Concat joins into it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutputFidelity {
    /// The output's name.
    pub output: String,
    /// The name of the value that is this part; none for the whole output.
    pub part: Option<String>,
    /// The signal-to-noise ratio in decibels, on the samples whose result kept its shape. NaN if none did.
    pub sqnr_db: f64,
    /// Its standard error.
    pub sqnr_standard_error: f64,
    /// If the output holds scores, the percentage of its decisions that stayed the same. A decision is the largest
    /// element of a row, or whether a Sigmoid's result is above 0.5. If one class is background, with four fifths
    /// of the original's decisions, those on which both models choose it do not count.
    pub agreement: Option<f64>,
    /// Its standard error.
    pub agreement_standard_error: Option<f64>,
    /// By how many percent the number of its elements differs, summed over the samples.
    pub length_change: f64,
    /// Whether its decisions are all that matters, so that noise alone does no harm.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_decisive: bool,
}

/// Names the output, or the part and its output.
impl fmt::Display for OutputFidelity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.part {
            Some(part) => write!(f, "the part `{part}` of `{}`", self.output),
            None => write!(f, "`{}`", self.output),
        }
    }
}

/// For each sample, the power of the original's elements and that of the differences.
#[derive(Clone, Copy, Default)]
struct Powers {
    signal: Tally,
    noise: Tally,
}

pub(super) struct OutputTally {
    layout: OutputParts,
    whole: Powers,
    parts: Vec<Powers>,
    decisions: Decisions,
    /// Whether each decision was for one of a row's classes.
    by_row: bool,
    /// The original's elements, and by how many the new model's were more or fewer.
    elements: usize,
    other_elements: usize,
}

impl OutputTally {
    pub fn new(layout: &OutputParts) -> Self {
        let (whole, decisions, by_row, elements, other_elements) = Default::default();
        let parts = vec![Powers::default(); layout.parts.len()];
        Self { layout: layout.clone(), whole, parts, decisions, by_row, elements, other_elements }
    }

    pub fn has_other_lengths(&self) -> bool {
        self.other_elements > 0
    }

    /// Takes a batch of so many samples. `indices` has the part of each element.
    pub fn add(
        &mut self,
        want: &Tensor,
        got: &Tensor,
        indices: &Tensor,
        samples: usize,
        is_labelled: bool,
    ) -> Result<()> {
        self.elements += want.len();
        if want.shape() != got.shape() {
            self.other_elements += want.len().abs_diff(got.len());
            return Ok(());
        }
        let (want, got, indices) = (want.cast(DType::F32)?, got.cast(DType::F32)?, indices.as_slice()?);
        let (wanted, found) = (want.as_slice::<f32>()?, got.as_slice::<f32>()?);
        let class_axis = self.layout.class_axis(want.shape(), is_labelled);
        if let Some(axis) = class_axis {
            let pairs: Vec<_> = winners(&want, axis)?.into_iter().zip(winners(&got, axis)?).collect();
            pairs
                .chunks(pairs.len().div_ceil(samples).max(1))
                .for_each(|own| self.decisions.add(own.iter().copied()));
            self.by_row = true;
        }
        let each = wanted.len().div_ceil(samples).max(1);
        for start in (0..wanted.len()).step_by(each) {
            let sample = start..wanted.len().min(start + each);
            self.add_powers(sample.clone().map(|at| (part_at(indices, at), wanted[at], found[at])));
            if class_axis.is_none() && self.layout.has(Ending::Sigmoid) {
                let gates =
                    sample.filter(|&at| self.layout.parts[part_at(indices, at)].ending == Ending::Sigmoid);
                self.decisions.add(
                    gates.map(|at| (usize::from(wanted[at] > THRESHOLD), usize::from(found[at] > THRESHOLD))),
                );
            }
        }
        Ok(())
    }

    /// Takes the part, the original's value and the new one of each element of a sample.
    fn add_powers(&mut self, elements: impl Iterator<Item = (usize, f32, f32)>) {
        let mut sums = vec![[0.0; 2]; self.parts.len()];
        for (part, want, got) in elements.filter(|(_, want, _)| want.is_finite()) {
            let error = if got.is_finite() { f64::from(want) - f64::from(got) } else { f64::INFINITY };
            sums[part][0] += f64::from(want).powi(2);
            sums[part][1] += error.powi(2);
        }
        self.whole.signal.add(sums.iter().map(|[signal, _]| signal).sum());
        self.whole.noise.add(sums.iter().map(|[_, noise]| noise).sum());
        for (powers, [signal, noise]) in self.parts.iter_mut().zip(sums) {
            powers.signal.add(signal);
            powers.noise.add(noise);
        }
    }

    /// The figures of the whole output, and of its parts if it has several.
    pub fn figures(&self, scores_say_all: bool) -> Vec<OutputFidelity> {
        let agreement = self.decisions.agreement();
        let figures = |part: Option<&str>, powers: &Powers| OutputFidelity {
            output: self.layout.name.clone(),
            part: part.map(str::to_owned),
            sqnr_db: match powers {
                Powers { noise, .. } if noise.count == 0.0 && self.has_other_lengths() => f64::NAN,
                Powers { noise, .. } if noise.sum == 0.0 => f64::INFINITY,
                Powers { signal, noise } => 10.0 * (signal.sum / noise.sum).log10(),
            },
            sqnr_standard_error: powers.noise.decibel_error(),
            agreement: None,
            agreement_standard_error: None,
            length_change: 100.0 * self.other_elements as f64 / self.elements.max(1) as f64,
            is_decisive: scores_say_all && self.by_row && agreement.is_some_and(|found| found.is_telling),
        };
        let mut all = vec![OutputFidelity {
            agreement: agreement.map(|found| found.percent),
            agreement_standard_error: agreement.map(|found| found.standard_error),
            ..figures(None, &self.whole)
        }];
        if self.parts.len() > 1 {
            let parts = self.layout.parts.iter().zip(&self.parts);
            all.extend(parts.map(|(part, powers)| figures(Some(&part.name), powers)));
        }
        all
    }
}

impl OutputParts {
    /// The axis of the classes, if the output has this shape and is rows of scores of which the highest wins.
    fn class_axis(&self, shape: &[usize], is_labelled: bool) -> Option<usize> {
        let is_row_for_each = shape.first().is_some_and(|&rows| classes(shape, rows).is_some());
        let last_wide = (1..shape.len()).rfind(|&axis| shape[axis] > 1);
        let all = |is_fit: fn(Ending) -> bool| self.parts.iter().all(|part| is_fit(part.ending));
        match self.softmax_axis {
            _ if is_labelled => last_wide,
            Some(axis) => Some(axis).filter(|&axis| shape.get(axis) > Some(&1)),
            None if is_row_for_each && all(|ending| ending == Ending::Sigmoid) => last_wide,
            None if is_row_for_each || matches!(shape, [_, _, (2..)]) => {
                last_wide.filter(|_| all(|ending| ending == Ending::Scores))
            }
            None => None,
        }
    }

    fn has(&self, ending: Ending) -> bool {
        self.parts.iter().any(|part| part.ending == ending)
    }
}
