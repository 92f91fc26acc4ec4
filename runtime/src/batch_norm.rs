//! Training-mode batch normalisation in terms of Moments and ScaleShift, which have tuned kernels.

use regraft_graph::ops::{self, BatchNorm};
use regraft_graph::{Expr, Graph, Node, Op, OpKind, Outcome, Patch, Result, Skip, Tensor};

/// The mean and the biased variance of each channel of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Statistics<'p> {
    /// The mean.
    pub mean: Expr<'p>,
    /// The variance.
    pub variance: Expr<'p>,
    input: Expr<'p>,
}

impl<'p> Statistics<'p> {
    /// The statistics of `input` along every axis but 1.
    pub fn of(input: Expr<'p>) -> Self {
        let moments = input.apply(OpKind::Moments);
        Self { mean: row(moments, 0), variance: row(moments, 1), input }
    }

    /// The moving mean and variance after this batch.
    pub fn moved(self, [mean, variance]: [Expr<'p>; 2], norm: BatchNorm) -> [Expr<'p>; 2] {
        let mut seen = self.variance.cast(variance.dtype());
        if norm.bessel {
            let count = count_per_channel(self.input).cast(variance.dtype());
            // In a scope of its own, or the Max would take the name that a quantizer's range needs.
            seen = seen * count.builder().scope("bessel", || count / (count - 1.0).max(1.0));
        }
        let rate = 1.0 - f64::from(norm.momentum);
        [(mean, self.mean.cast(mean.dtype())), (variance, seen)].map(|(old, seen)| old - (old - seen) * rate)
    }
}

pub(crate) fn row(matrix: Expr<'_>, index: i64) -> Expr<'_> {
    matrix.apply_with(Op::new(OpKind::Gather), Tensor::scalar(index))
}

/// How many elements of `x` each channel has, as an integer.
pub(crate) fn count_per_channel(x: Expr<'_>) -> Expr<'_> {
    x.apply(OpKind::Size) / row(x.shape(), 1)
}

/// Spells out each training-mode BatchNormalization. Its outputs keep their names.
pub(crate) fn spell_out(graph: &mut Graph) -> Result<()> {
    let norms = graph.nodes().filter(|node| node.view::<BatchNorm>().is_ok_and(|norm| norm.training));
    for id in norms.map(Node::id).collect::<Vec<_>>() {
        let Ok(node) = graph.node(id) else { continue };
        let patch = Patch::at(node);
        // One that is malformed stays, and is reported if it is run.
        if ops::infer(&node.call()).is_ok() && replace(node, &patch).is_ok() {
            graph.apply(patch)?;
        }
    }
    Ok(())
}

fn replace(node: Node, patch: &Patch) -> Outcome {
    let norm: BatchNorm = node.view()?;
    let &[Some(x), Some(gamma), Some(beta), Some(mean), Some(variance)] = &patch.inputs_of(node)[..] else {
        return Err(Skip::NoMatch);
    };
    if !x.dtype().is_float() || node.outputs().skip(3).flatten().any(|saved| saved.uses() > 0) {
        return Err(Skip::NoMatch);
    }
    let batch = Statistics::of(x);
    let scale = gamma.cast(x.dtype()) / (batch.variance + f64::from(norm.epsilon)).sqrt();
    let y = patch.rebuild(node, OpKind::ScaleShift.into(), [x, batch.mean, scale, beta.cast(x.dtype())]);
    let [mean, variance] = batch.moved([mean, variance], norm);
    patch.replace_outputs(node, [y, mean, variance]);
    Ok(())
}
