//! Measuring a model on data: against labels, and against the model that it was made from.

use regraft_graph::{Fact, Graph, Tensor};
use regraft_runtime::{Interpreter, check_numbers};
use serde::Serialize;

use crate::data::{Batch, Samples};
use crate::sampling::{for_each_batch, for_each_batch_of};
use crate::tally::Tally;
use crate::{Error, Observer, Result};

/// How often a classifier is right.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The percentage of samples whose label has the highest score.
    pub top1: f64,
    /// The number of samples.
    pub samples: usize,
}

/// How close a model stays to its original.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Fidelity {
    /// The number of samples.
    pub samples: usize,
    /// The original's top-1 in percent, if it is a classifier and there are labels.
    pub top1_before: Option<f64>,
    /// The new model's top-1 in percent, likewise.
    pub top1: Option<f64>,
    /// The percentage of rows of the first output whose largest element is in the same place, if that
    /// output holds scores: a row for each sample, or for each step of a sequence.
    pub agreement: Option<f64>,
    /// The signal-to-noise ratio of the worst output, in decibels.
    pub sqnr_db: f64,
    /// The standard error of the drop in top-1, or else of the agreement, for this many samples.
    pub drop_standard_error: Option<f64>,
    /// The standard error of the signal-to-noise ratio.
    pub sqnr_standard_error: f64,
}

/// The top-1 accuracy of a classifier, whose first output holds the scores.
pub fn evaluate(graph: &Graph, samples: &Samples, observer: &dyn Observer) -> Result<Accuracy> {
    let (interpreter, mut right) = (Interpreter::new(graph), 0);
    for_each_batch(samples, "evaluating", observer, |batch| {
        let outputs = outputs(&interpreter, &batch)?;
        right += correct(outputs.first(), &batch)?.iter().filter(|&&right| right).count();
        Ok(())
    })?;
    Ok(Accuracy { top1: 100.0 * right as f64 / samples.len().max(1) as f64, samples: samples.len() })
}

/// Runs `original` and `new` on the same samples, and compares them with each other and with the labels.
pub fn fidelity(
    original: &Graph,
    new: &Graph,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Fidelity> {
    let interpreters = [original, new].map(Interpreter::new);
    let [mut before, mut after, mut lost, mut differing] = [Tally::default(); 4];
    let mut labelled = samples.has_labels();
    let mut powers = vec![[Tally::default(); 2]; original.outputs().count()];
    for_each_batch_of(interpreters.len(), samples, "measuring", observer, |batch| {
        // The new model first: compiling it needs room for its weights in float, and leaves that to the other.
        let (got, want) = (outputs(&interpreters[1], &batch)?, outputs(&interpreters[0], &batch)?);
        check_numbers(&want)?;
        let share = |len: usize| len.div_ceil(batch.len).max(1);
        labelled &= want.first().is_some_and(|scores| classes(scores.shape(), batch.len).is_some());
        if labelled {
            for (was, is) in correct(want.first(), &batch)?.into_iter().zip(correct(got.first(), &batch)?) {
                before.add(was.into());
                after.add(is.into());
                lost.add(f64::from(was) - f64::from(is));
            }
        }
        if let Some((want, got)) =
            want.first().zip(got.first()).filter(|(want, _)| holds_scores(want.shape()))
        {
            let differs: Vec<_> =
                winners(want)?.iter().zip(winners(got)?).map(|(a, b)| f64::from(*a != b)).collect();
            for rows in differs.chunks(share(differs.len())) {
                differing.add(rows.iter().sum::<f64>() / rows.len() as f64);
            }
        }
        for ([signal, noise], (want, got)) in powers.iter_mut().zip(want.iter().zip(&got)) {
            let each = share(want.len());
            for (want, got) in want.to_floats()?.chunks(each).zip(got.to_floats()?.chunks(each)) {
                let pairs = || want.iter().zip(got).filter(|(a, _)| a.is_finite());
                signal.add(pairs().map(|(a, _)| a * a).sum());
                noise.add(
                    pairs().map(|(a, b)| if b.is_finite() { (a - b).powi(2) } else { f64::INFINITY }).sum(),
                );
            }
        }
        Ok(())
    })?;
    let [top1_before, top1] = [before, after].map(|right| labelled.then(|| right.percent()));
    let ratios =
        powers.iter().map(|[signal, noise]| (10.0 * (signal.sum / noise.sum).log10(), noise.decibel_error()));
    let (sqnr_db, sqnr_standard_error) =
        ratios.fold((f64::INFINITY, 0.0), |worst, own| if own.0 < worst.0 { own } else { worst });
    let has_scores = differing.count > 0.0;
    Ok(Fidelity {
        samples: samples.len(),
        top1_before,
        top1,
        agreement: has_scores.then(|| 100.0 - differing.percent()),
        sqnr_db,
        drop_standard_error: has_scores.then(|| if labelled { lost } else { differing }.percent_error()),
        sqnr_standard_error,
    })
}

/// The outputs in the graph's order, without the rows that only fill a fixed batch.
fn outputs(interpreter: &Interpreter, batch: &Batch) -> Result<Vec<Tensor>> {
    let tensors = interpreter.run(&batch.inputs)?;
    let rows = batch.inputs.values().find_map(|input| input.shape().first().copied());
    let filled = rows.filter(|&rows| rows > batch.len);
    let real = |tensor: &Tensor| match tensor.shape() {
        [rows, rest @ ..] if Some(*rows) == filled => tensor
            .take(&[&[batch.len], rest].concat(), &(0..tensor.len() / rows * batch.len).collect::<Vec<_>>()),
        _ => Ok(tensor.clone()),
    };
    interpreter.graph().outputs().map(|output| Ok(real(&tensors[output.name])?)).collect()
}

/// The number of classes, if `shape` is that of one row of scores for each of `rows` samples.
pub(crate) fn classes(shape: &[usize], rows: usize) -> Option<usize> {
    let mut wide = shape.iter().skip(1).filter(|&&size| size != 1);
    wide.next().copied().filter(|&classes| classes > 0 && shape[0] == rows && wide.next().is_none())
}

fn holds_scores(shape: &[usize]) -> bool {
    matches!(shape, [_, _, (2..)]) || shape.first().is_some_and(|&rows| classes(shape, rows).is_some())
}

fn correct(scores: Option<&Tensor>, batch: &Batch) -> Result<Vec<bool>> {
    let labels = &batch.labels.as_ref().ok_or(Error::NoLabels)?[..batch.len];
    let scores = scores.ok_or_else(|| Error::NoClassifier("missing".into()))?;
    let classes = classes(scores.shape(), batch.len)
        .ok_or_else(|| Error::NoClassifier(Fact::like(scores).to_string()))?;
    check_labels(labels, classes)?;
    Ok(winners(scores)?.iter().zip(labels).map(|(winner, label)| winner == label).collect())
}

pub(crate) fn check_labels(labels: &[usize], classes: usize) -> Result<()> {
    match labels.iter().find(|&&label| label >= classes) {
        Some(&label) => Err(Error::Label { label, classes }),
        None => Ok(()),
    }
}

/// The place of the first largest element in each row. Trailing axes of length 1 do not count.
fn winners(scores: &Tensor) -> Result<Vec<usize>> {
    let width = scores.shape().iter().skip(1).rev().find(|&&size| size > 1).copied().unwrap_or(1);
    let winner = |row: &[f64]| (1..row.len()).fold(0, |best, i| if row[i] > row[best] { i } else { best });
    Ok(scores.to_floats()?.chunks(width).map(winner).collect())
}
