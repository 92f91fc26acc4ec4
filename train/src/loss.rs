//! What training minimises, as nodes of the graph.

use regraft_graph::{DType, Dim, Expr, Fact, Graph, Op, OpKind, Patch, Tensor, Value, dims};
use regraft_passes::behind;
use regraft_runtime::{Interpreter, Tensors};

use crate::data::Batch;
use crate::evaluate::{check_labels, classes};
use crate::{Error, Result};

/// The name of the loss among a graph's outputs.
pub(crate) const LOSS: &str = "regraft/loss";

/// The name of the input that holds the labels, one-hot.
const LABELS: &str = "regraft/labels";

/// Beside cross-entropy, this gives the teacher about the say that the labels have.
const TEACHER_WEIGHT: f64 = 4.0;

/// Where the targets of the loss come from.
#[derive(Debug)]
pub(crate) struct Objective {
    /// The number of classes, if the first output is held to the labels by cross-entropy.
    classes: Option<usize>,
    teacher: Interpreter,
    /// The teacher's values that the other outputs are held to, each by its squared distance as a share of
    /// that value's power.
    taught: Vec<String>,
}

impl Objective {
    /// Adds the loss to `graph`. It covers every float output, so that none drifts while another learns.
    /// With `distil`, the output that learns from the labels learns from the teacher too.
    pub fn add_to(graph: &mut Graph, teacher: &Graph, example: &Batch, distil: bool) -> Result<Self> {
        let outputs = Interpreter::new(graph).run(&example.inputs)?;
        // Scores behind a Sigmoid are independent, which cross-entropy over the classes would not keep.
        let first = graph.outputs().next().filter(|first| input_of(OpKind::Sigmoid, first.value).is_none());
        let classes = first
            .zip(example.labels.as_ref())
            .and_then(|(first, labels)| classes(outputs[first.name].shape(), labels.len()));

        let patch = Patch::new(graph);
        let by_labels = first.zip(classes).map(|(scores, classes)| {
            let labels = patch.input(LABELS, Fact::new(DType::F32, dims![Dim::Unknown, classes]));
            let logits = input_of(OpKind::Softmax, scores.value).unwrap_or(scores.value);
            cross_entropy(patch.value(logits).cast(DType::F32), labels, classes)
        });
        let others = graph.outputs().zip(teacher.outputs()).skip(usize::from(classes.is_some() && !distil));
        let others = others.filter(|(own, _)| own.value.fact().dtype().is_float());
        let (own, taught): (Vec<_>, Vec<_>) =
            others.map(|(own, theirs)| matched(own.value, theirs.value)).unzip();
        let by_teacher = own.into_iter().enumerate().map(|(index, own)| {
            let targets = patch.input(&target(index), own.fact().without_contents());
            relative_error(patch.value(own).cast(DType::F32), targets.cast(DType::F32))
        });
        let by_teacher =
            by_teacher.map(|error| if distil && classes.is_some() { error * TEACHER_WEIGHT } else { error });
        let loss = by_labels.into_iter().chain(by_teacher).reduce(|a, b| a + b);
        patch.output(LOSS, loss.ok_or(Error::NothingToTrain("no output is a float"))?);
        graph.apply(patch)?;
        Ok(Self { classes, teacher: Interpreter::new(teacher), taught })
    }

    /// The batch's inputs together with its targets.
    pub fn feeds(&self, batch: &Batch) -> Result<Tensors> {
        let mut feeds = batch.inputs.clone();
        if let Some(classes) = self.classes {
            let labels = batch.labels.as_ref().ok_or(Error::NoLabels)?;
            check_labels(labels, classes)?;
            let one_hot = |i: usize| f32::from(labels[i / classes] == i % classes);
            feeds.insert(LABELS.to_owned(), Tensor::from_fn(&[labels.len(), classes], one_hot));
        }
        let targets = self.teacher.fetch(&batch.inputs, &self.taught)?;
        feeds.extend(
            self.taught.iter().enumerate().map(|(index, name)| (target(index), targets[name].clone())),
        );
        Ok(feeds)
    }
}

fn target(index: usize) -> String {
    format!("regraft/target_{index}")
}

/// The input of the node of this kind that `output` comes from, if it does.
pub(crate) fn input_of(kind: OpKind, output: Value) -> Option<Value> {
    use OpKind::{FakeQuant, Flatten, Identity, Reshape, Squeeze, Switch};
    let node =
        behind(output, |kind| matches!(kind, Identity | Reshape | Flatten | Squeeze | FakeQuant | Switch))
            .producer()?;
    node.input(0).filter(|_| *node.kind() == kind)
}

/// A value of the student, and the name of the teacher's value that it is to match. Probabilities hide most
/// of a model's errors, so their logits are taken.
fn matched<'g>(own: Value<'g>, theirs: Value) -> (Value<'g>, String) {
    let (own, theirs) =
        input_of(OpKind::Softmax, own).zip(input_of(OpKind::Softmax, theirs)).unwrap_or((own, theirs));
    (own, theirs.name().to_owned())
}

fn cross_entropy<'p>(logits: Expr<'p>, targets: Expr<'p>, classes: usize) -> Expr<'p> {
    let log_probabilities =
        logits.reshape(&[-1, classes as i64]).apply(Op::new(OpKind::LogSoftmax).with("axis", 1));
    -(targets * log_probabilities).sum(&[1]).mean(&[])
}

fn relative_error<'p>(own: Expr<'p>, targets: Expr<'p>) -> Expr<'p> {
    const LEAST_POWER: f64 = 1e-20;
    let error = own - targets;
    (error * error).mean(&[]) / ((targets * targets).mean(&[]) + LEAST_POWER)
}
