//! What training minimises, as nodes of the graph.

use regraft_graph::{DType, Dim, Expr, Fact, Graph, Op, OpKind, Patch, Tensor, Value, dims};
use regraft_runtime::{Interpreter, Tensors};

use crate::data::Batch;
use crate::evaluate::{check_labels, classes};
use crate::{Error, Result};

/// The name of the loss among a graph's outputs.
pub(crate) const LOSS: &str = "regraft/loss";

/// Where the targets of the loss come from.
#[derive(Debug)]
pub(crate) enum Objective {
    /// Cross-entropy against the labels.
    Labels { classes: usize },
    /// The squared distance from the original model's outputs, each as a share of that output's power.
    Teacher { teacher: Box<Interpreter>, names: Vec<String> },
}

impl Objective {
    /// Adds the loss to `graph`: by the labels if there are some and it is a classifier, and else by `teacher`.
    pub fn add_to(graph: &mut Graph, teacher: &Graph, example: &Batch) -> Result<Self> {
        let outputs = Interpreter::new(graph).run(&example.inputs)?;
        let first = graph.outputs().next().map(|output| (output.value, &outputs[output.name]));
        let classes = first
            .zip(example.labels.as_ref())
            .and_then(|((_, scores), labels)| classes(scores.shape(), labels.len()));

        let patch = Patch::new(graph);
        let (objective, loss) = match first.zip(classes) {
            Some(((scores, _), classes)) => {
                let targets = patch.input(&target(0), Fact::new(DType::F32, dims![Dim::Unknown, classes]));
                (
                    Self::Labels { classes },
                    cross_entropy(patch.value(logits(scores)).cast(DType::F32), targets, classes),
                )
            }
            None => {
                let pairs = graph
                    .outputs()
                    .zip(teacher.outputs())
                    .filter(|(output, _)| output.value.fact().dtype().is_float());
                let (own, names): (Vec<_>, Vec<_>) =
                    pairs.map(|(own, theirs)| matched(own.value, theirs.value)).unzip();
                let errors = own.into_iter().enumerate().map(|(index, own)| {
                    let targets = patch.input(&target(index), own.fact().without_contents());
                    relative_error(patch.value(own).cast(DType::F32), targets.cast(DType::F32))
                });
                let loss =
                    errors.reduce(|a, b| a + b).ok_or(Error::NothingToTrain("no output is a float"))?;
                (Self::Teacher { teacher: Box::new(Interpreter::new(teacher)), names }, loss)
            }
        };
        patch.output(LOSS, loss);
        graph.apply(patch)?;
        Ok(objective)
    }

    /// The batch's inputs together with its targets.
    pub fn feeds(&self, batch: &Batch) -> Result<Tensors> {
        let mut feeds = batch.inputs.clone();
        match self {
            Self::Labels { classes } => {
                let labels = batch.labels.as_ref().ok_or(Error::NoLabels)?;
                check_labels(labels, *classes)?;
                let one_hot = |i: usize| f32::from(labels[i / classes] == i % classes);
                feeds.insert(target(0), Tensor::from_fn(&[labels.len(), *classes], one_hot));
            }
            Self::Teacher { teacher, names } => {
                let targets = teacher.fetch(&batch.inputs, names)?;
                feeds.extend(
                    names.iter().enumerate().map(|(index, name)| (target(index), targets[name].clone())),
                );
            }
        }
        Ok(feeds)
    }
}

fn target(index: usize) -> String {
    format!("regraft/target_{index}")
}

/// The input of the Softmax that `output` comes from, if it does. Probabilities hide most of a model's errors.
fn before_softmax(output: Value) -> Option<Value> {
    let mut value = output;
    loop {
        let node = value.producer()?;
        match node.kind() {
            OpKind::Softmax => return node.input(0),
            OpKind::Identity | OpKind::Reshape | OpKind::Flatten | OpKind::Squeeze | OpKind::FakeQuant => {
                value = node.input(0)?
            }
            OpKind::Switch => value = node.input(2)?,
            _ => return None,
        }
    }
}

fn logits(output: Value) -> Value {
    before_softmax(output).unwrap_or(output)
}

/// A value of the student, and the name of the teacher's value that it is to match.
fn matched<'g>(own: Value<'g>, theirs: Value) -> (Value<'g>, String) {
    let (own, theirs) = before_softmax(own).zip(before_softmax(theirs)).unwrap_or((own, theirs));
    (own, theirs.name().to_owned())
}

fn cross_entropy<'p>(logits: Expr<'p>, targets: Expr<'p>, classes: usize) -> Expr<'p> {
    let log_probabilities =
        logits.reshape(&[-1, classes as i64]).apply(Op::new(OpKind::LogSoftmax).with("axis", 1));
    -(targets * log_probabilities).sum(&[1]).mean(&[])
}

fn relative_error<'p>(own: Expr<'p>, targets: Expr<'p>) -> Expr<'p> {
    let error = own - targets;
    (error * error).mean(&[]) / ((targets * targets).mean(&[]) + 1e-20)
}
