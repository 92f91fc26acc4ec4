//! Measuring a model on data against its labels.

use ndarray::{ArrayView1, Axis};
use regraft_graph::{DType, Fact, Graph, Tensor};
use regraft_passes::{Onnxruntime, Target};
use regraft_runtime::{Interpreter, Tensors};
use serde::Serialize;

use crate::data::{Batch, Samples};
use crate::sampling::for_each_batch;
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

/// The top-1 accuracy of a classifier, whose first output holds the scores. It computes as it will in onnxruntime.
pub fn evaluate(graph: &Graph, samples: &Samples, observer: &dyn Observer) -> Result<Accuracy> {
    let (interpreter, mut right) = (Interpreter::new(&Onnxruntime.as_run(graph)?), 0);
    for_each_batch(samples, "evaluating", observer, |batch| {
        let outputs = real_rows(&interpreter, interpreter.run(&batch.inputs)?, &batch)?;
        right += correct(outputs.first(), &batch)?.iter().filter(|&&right| right).count();
        Ok(())
    })?;
    Ok(Accuracy { top1: 100.0 * right as f64 / samples.len().max(1) as f64, samples: samples.len() })
}

/// The outputs of a run in the graph's order, without the rows that only fill a fixed batch.
pub(crate) fn real_rows(interpreter: &Interpreter, tensors: Tensors, batch: &Batch) -> Result<Vec<Tensor>> {
    interpreter.graph().outputs().map(|output| without_filling(&tensors[output.name], batch)).collect()
}

/// `tensor` without the rows that only fill a fixed batch.
pub fn without_filling(tensor: &Tensor, batch: &Batch) -> Result<Tensor> {
    match tensor.shape() {
        [rows, rest @ ..] if *rows == batch.rows && batch.rows > batch.len => {
            let positions = Vec::from_iter(0..tensor.len() / rows * batch.len);
            Ok(tensor.take(&[&[batch.len], rest].concat(), &positions)?)
        }
        _ => Ok(tensor.clone()),
    }
}

/// The number of classes, if `shape` is that of one row of scores for each of `rows` samples.
pub(crate) fn classes(shape: &[usize], rows: usize) -> Option<usize> {
    let mut wide = shape.iter().skip(1).filter(|&&size| size != 1);
    wide.next().copied().filter(|&classes| classes > 0 && shape[0] == rows && wide.next().is_none())
}

pub(crate) fn correct(scores: Option<&Tensor>, batch: &Batch) -> Result<Vec<bool>> {
    let labels = &batch.labels.as_ref().ok_or(Error::NoLabels)?[..batch.len];
    let scores = scores.ok_or_else(|| Error::NoClassifier("missing".into()))?;
    let classes = classes(scores.shape(), batch.len)
        .ok_or_else(|| Error::NoClassifier(Fact::like(scores).to_string()))?;
    check_labels(labels, classes)?;
    Ok(winners(&scores.reshape(&[batch.len, classes])?, 1)?
        .iter()
        .zip(labels)
        .map(|(winner, label)| winner == label)
        .collect())
}

pub(crate) fn check_labels(labels: &[usize], classes: usize) -> Result<()> {
    match labels.iter().find(|&&label| label >= classes) {
        Some(&label) => Err(Error::Label { label, classes }),
        None => Ok(()),
    }
}

/// The place of the first largest element in each row along `axis`.
pub(crate) fn winners(scores: &Tensor, axis: usize) -> Result<Vec<usize>> {
    let scores = scores.cast(DType::F32)?;
    let winner =
        |row: ArrayView1<f32>| (1..row.len()).fold(0, |best, i| if row[i] > row[best] { i } else { best });
    Ok(scores.view::<f32>()?.lanes(Axis(axis)).into_iter().map(winner).collect())
}
