//! The training graph and the evaluation graph: one model, rewritten twice, with state that moves by name.

mod dropout;
mod mode;
mod recognize;
mod variables;

use std::fmt;

use regraft_graph::{Graph, Node, NodeId, ValueId};

pub use dropout::activate_dropout;
pub use mode::{count_steps, eval_mode, train_mode};
pub(crate) use mode::{has_moving_statistics, reached, step};
pub use recognize::recognize_batch_norms;
pub use variables::make_trainable;

use crate::Promise::{Exact, Lossy};
use crate::{Pipeline, Result, Scheme, Unchecked, fold, insert_fake_quant, rewrite};

/// TensorFlow's default: in practice, never.
const FREEZE_DELAY: u64 = 5_000_000;

type Placer<'a> = dyn Fn(Node) -> Option<String> + Send + Sync + 'a;

/// The settings of [`create_training_graph`] and [`create_eval_graph`]. Give both the same.
#[must_use]
pub struct GraphOptions<'a> {
    scheme: Scheme,
    freeze_delay: Option<u64>,
    bessel: bool,
    placer: Option<Box<Placer<'a>>>,
}

impl Default for GraphOptions<'_> {
    fn default() -> Self {
        Self { scheme: Scheme::default(), freeze_delay: Some(FREEZE_DELAY), bessel: false, placer: None }
    }
}

impl<'a> GraphOptions<'a> {
    /// Sets where quantizers go. The default is [`Scheme::onnxruntime`].
    pub fn scheme(self, scheme: Scheme) -> Self {
        Self { scheme, ..self }
    }

    /// Sets the step, counted from 1, from which folded batch norms use their moving statistics and stop
    /// moving them; `None` for never. The default is 5,000,000.
    pub fn freeze_batch_norm_delay(self, freeze_delay: Option<u64>) -> Self {
        Self { freeze_delay, ..self }
    }

    /// Sets whether moving variances take the unbiased estimate, as in TensorFlow's fused batch norm.
    /// The default is ONNX's rule, without that correction.
    pub fn bessel(self, bessel: bool) -> Self {
        Self { bessel, ..self }
    }

    /// Puts every new node on this device. By default it goes where its neighbour is.
    pub fn device(self, device: &str) -> Self {
        let device = device.to_owned();
        self.device_with(move |_| Some(device.clone()))
    }

    /// Puts each new node on the device that `placer` names for it.
    pub fn device_with(self, placer: impl Fn(Node) -> Option<String> + Send + Sync + 'a) -> Self {
        Self { placer: Some(Box::new(placer)), ..self }
    }
}

impl fmt::Debug for GraphOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphOptions").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

/// A node or a value, to be followed from a graph into its rewritten copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Part {
    /// A node.
    Node(NodeId),
    /// A value. Its counterpart is the value before any quantizer that is put on it.
    Value(ValueId),
}

impl From<NodeId> for Part {
    fn from(id: NodeId) -> Self {
        Self::Node(id)
    }
}

impl From<ValueId> for Part {
    fn from(id: ValueId) -> Self {
        Self::Value(id)
    }
}

/// A copy of `graph` for quantization-aware training, and the counterparts of `parts` in it.
///
/// Weights become variables, batch norms are folded but go on using batch statistics, and quantizers track
/// their ranges. Each run that commits the group [`TRAIN`](crate::collections::TRAIN) is one step.
pub fn create_training_graph(
    graph: &Graph,
    options: &GraphOptions,
    parts: &[Part],
) -> Result<(Graph, Vec<Part>)> {
    create(graph, options, parts, Mode::Training)
}

/// A copy of `graph` that computes what the trained model will, and the counterparts of `parts` in it.
///
/// Its variables have the names of the training graph's, so it runs with that graph's state. It always
/// quantizes, and changes nothing.
pub fn create_eval_graph(
    graph: &Graph,
    options: &GraphOptions,
    parts: &[Part],
) -> Result<(Graph, Vec<Part>)> {
    create(graph, options, parts, Mode::Evaluation)
}

#[derive(PartialEq)]
enum Mode {
    Training,
    Evaluation,
}

fn create(
    original: &Graph,
    options: &GraphOptions,
    parts: &[Part],
    mode: Mode,
) -> Result<(Graph, Vec<Part>)> {
    // A collection keeps values alive and follows their replacements.
    const FOLLOWED: &str = "regraft/followed";
    let (mut graph, mut values) = (original.copy(), Vec::new());
    for part in parts {
        match *part {
            Part::Node(node) => graph.node(node).map(drop)?,
            Part::Value(value) => graph.collect(FOLLOWED, value)?,
        }
    }
    let mut steps = Pipeline::default();
    steps.pass("recognize-batch-norms", Exact, recognize_batch_norms);
    steps.pass("fold-biases", Exact, |graph| Ok(rewrite(graph, &[fold::bias_rule()])?));
    steps.pass("train-mode", Lossy, |graph| mode::train_mode_with(graph, options.bessel));
    if mode == Mode::Evaluation {
        steps.pass("eval-mode", Lossy, eval_mode);
    }
    steps.pass("fold-batch-norms", Exact, |graph| fold::fold_batch_norms_until(graph, options.freeze_delay));
    steps.pass("insert-fake-quant", Lossy, |graph| {
        // The collection is a reader, which would change where quantizers go.
        values.extend(graph.collection(FOLLOWED).map(|value| value.id()));
        graph.remove_collection(FOLLOWED);
        insert_fake_quant(graph, &options.scheme)
    });
    steps.run(&mut graph, &mut Unchecked)?;

    let mut values = values.into_iter();
    if let Some(placer) = &options.placer {
        let new = graph.nodes().filter(|node| original.node(node.id()).is_err());
        for (node, device) in new.map(|node| (node.id(), placer(node))).collect::<Vec<_>>() {
            graph.set_device(node, device.as_deref())?;
        }
    }
    let counterparts = parts.iter().map(|part| match *part {
        Part::Node(node) => graph.counterpart(original, node).map(Part::Node),
        Part::Value(_) => values.next().map(Part::Value).ok_or(regraft_graph::Error::StaleId),
    });
    let counterparts = counterparts.collect::<Result<_, _>>()?;
    Ok((graph, counterparts))
}
