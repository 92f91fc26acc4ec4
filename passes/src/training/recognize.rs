//! Batch norms that are spelled out in elementary ops.
//!
//! Two spellings are known, with the factors in any order and γ and β optional:
//! `(x − μ)·γ/σ + β`, and TensorFlow's `x·γ/σ + (β − μ·γ/σ)`. In both, `σ = √(v + ε)`, and μ and v are
//! either stored or the batch's own.

use regraft_graph::ops::Reduce;
use regraft_graph::{Dim, Expr, Graph, Log, Node, Op, OpKind, Patch, ScopeId, Tensor, Value};

use crate::layer::behind;
use crate::{Layer, Result};

/// The ε to assume where an exporter has stored σ itself.
const EPSILON: f32 = 1e-5;
/// A product that nests more deeply is no batch norm, and is not taken apart.
const MOST_DEPTH: usize = 6;

/// Turns each spelled-out batch norm that follows a layer into a BatchNormalization.
pub fn recognize_batch_norms(graph: &mut Graph) -> Result<Log> {
    let mut log = Log::default();
    // From the outputs back, so that a match takes in its γ and β.
    let nodes = graph.nodes().rev().filter(|node| node.scope() == ScopeId::MAIN);
    for id in nodes.map(Node::id).collect::<Vec<_>>() {
        let Ok(node) = graph.node(id) else { continue };
        let Some(output) = node.output(0) else { continue };
        let patch = Patch::at(node).evaluating(regraft_runtime::evaluate);
        if let Some(norm) = Spelled::of(output).and_then(|spelled| spelled.emit(&patch)) {
            patch.replace(output, norm);
            graph.apply(patch)?;
            log.fired("recognize-batch-norm", 1);
        }
    }
    Ok(log)
}

struct Spelled<'g> {
    x: Value<'g>,
    mean: Value<'g>,
    scale: Scale<'g>,
    beta: Option<Value<'g>>,
}

/// `γ/σ`.
#[derive(PartialEq)]
struct Scale<'g> {
    gamma: Option<Value<'g>>,
    /// `v + ε`, or σ itself.
    divisor: Value<'g>,
    is_squared: bool,
}

fn operands(value: Value<'_>, kind: OpKind) -> Option<(Value<'_>, Value<'_>)> {
    let node = value.producer().filter(|node| *node.kind() == kind)?;
    node.input(0).zip(node.input(1))
}

fn either_way<T: Copy>(pair: Option<(T, T)>) -> impl Iterator<Item = (T, T)> {
    pair.into_iter().flat_map(|(a, b)| [(a, b), (b, a)])
}

fn number(value: Value) -> Option<f64> {
    value.constant()?.item().ok()
}

/// `value` as a product of powers.
fn factors(value: Value<'_>, power: f64, depth: usize) -> Vec<(Value<'_>, f64)> {
    let parts = value.producer().filter(|_| depth < MOST_DEPTH).and_then(|node| {
        match (node.kind(), node.input(0)?, node.input(1)) {
            (OpKind::Mul, a, Some(b)) => Some(vec![(a, 1.0), (b, 1.0)]),
            (OpKind::Div, a, Some(b)) => Some(vec![(a, 1.0), (b, -1.0)]),
            (OpKind::Pow, a, Some(b)) => Some(vec![(a, number(b)?)]),
            (OpKind::Sqrt, a, _) => Some(vec![(a, 0.5)]),
            (OpKind::Reciprocal, a, _) => Some(vec![(a, -1.0)]),
            _ => None,
        }
    });
    match parts {
        Some(parts) => {
            parts.into_iter().flat_map(|(part, own)| factors(part, power * own, depth + 1)).collect()
        }
        None if number(value) == Some(1.0) => Vec::new(),
        None => vec![(value, power)],
    }
}

/// Each way to read `value` as one factor times `γ/σ`.
fn scaled(value: Value<'_>) -> Vec<(Value<'_>, Scale<'_>)> {
    let (above, below): (Vec<_>, Vec<_>) =
        factors(value, 1.0, 0).into_iter().partition(|&(_, power)| power == 1.0);
    let [(divisor, power @ (-0.5 | -1.0))] = below[..] else { return Vec::new() };
    let scale = |gamma| Scale { gamma, divisor, is_squared: power == -0.5 };
    match above[..] {
        [(only, _)] => vec![(only, scale(None))],
        [(a, _), (b, _)] => vec![(a, scale(Some(b))), (b, scale(Some(a)))],
        _ => Vec::new(),
    }
}

impl<'g> Spelled<'g> {
    fn of(y: Value<'g>) -> Option<Self> {
        let terms = either_way(operands(y, OpKind::Add)).map(|(product, shift)| (product, Some(shift)));
        let readings = terms.chain([(y, None)]).flat_map(|(product, shift)| {
            scaled(product).into_iter().filter_map(move |(factor, scale)| Self::read(factor, scale, shift))
        });
        readings.into_iter().find(Self::fits)
    }

    fn read(factor: Value<'g>, scale: Scale<'g>, shift: Option<Value<'g>>) -> Option<Self> {
        if let Some((x, mean)) = operands(factor, OpKind::Sub) {
            return Some(Self { x, mean, scale, beta: shift });
        }
        let (beta, moved) = operands(shift?, OpKind::Sub)?;
        let (mean, _) = scaled(moved).into_iter().find(|(_, other)| *other == scale)?;
        Some(Self { x: factor, mean, scale, beta: Some(beta) })
    }

    /// Whether `x` comes from a layer, perhaps through its bias, and all else has one entry for each channel.
    fn fits(&self) -> bool {
        let is_layer = |value: Value| value.producer().is_some_and(|node| Layer::of(node).is_ok());
        let after_layer = is_layer(self.x)
            || either_way(operands(self.x, OpKind::Add)).any(|(a, b)| is_layer(a) && b.is_static());
        let learned = || self.scale.gamma.into_iter().chain(self.beta);
        after_layer
            && learned().all(Value::is_static)
            && learned().chain([self.mean, self.scale.divisor]).all(|vector| self.is_per_channel(vector))
    }

    fn is_per_channel(&self, vector: Value) -> bool {
        let (Some(dims), Some(own)) = (self.x.fact().shape(), vector.fact().shape()) else { return false };
        let expected = |axis: usize| if axis == 1 { dims[1].clone() } else { Dim::Fixed(1) };
        dims.len().checked_sub(own.len()).is_some_and(|missing| {
            missing <= 1
                && dims.len() > 1
                && dims[1].size().is_some()
                && own.iter().cloned().eq((missing..dims.len()).map(expected))
        })
    }

    /// What `statistic` is the mean of, over every axis but the channels'.
    fn averaged(&self, statistic: Value<'g>) -> Option<Value<'g>> {
        let node = unwrapped(statistic).producer().filter(|node| *node.kind() == OpKind::ReduceMean)?;
        let others = (0..self.x.fact().rank()?).filter(|&axis| axis != 1);
        node.input(0).filter(|_| node.view::<Reduce>().is_ok_and(|reduce| reduce.axes.into_iter().eq(others)))
    }

    fn uses_batch(&self, variance: Value<'g>) -> Option<()> {
        let deviation = match factors(self.averaged(variance)?, 1.0, 0)[..] {
            [(deviation, 2.0)] => deviation,
            [(deviation, 1.0), (same, 1.0)] if same == deviation => deviation,
            _ => return None,
        };
        let (x, mean) = operands(deviation, OpKind::Sub)?;
        [x, self.averaged(mean)?, self.averaged(self.mean)?].iter().all(|&each| each == self.x).then_some(())
    }

    fn emit<'p>(&self, patch: &'p Patch) -> Option<Expr<'p>> {
        let channels = self.x.fact().shape()?[1].size()?;
        let filled = |name, number| {
            let tensor = Tensor::full(self.x.fact().dtype(), &[channels], number).ok()?;
            Some(patch.constant(tensor).named(&format!("{}/{name}", self.x.name())))
        };
        let gamma =
            self.scale.gamma.map_or_else(|| filled("gamma", 1.0), |gamma| Some(vector(patch, gamma)))?;
        let beta = self.beta.map_or_else(|| filled("beta", 0.0), |beta| Some(vector(patch, beta)))?;
        let (x, op) = (patch.value(self.x), Op::new(OpKind::BatchNormalization));

        let (variance, epsilon) = if self.scale.is_squared {
            let mut sums = either_way(operands(unwrapped(self.scale.divisor), OpKind::Add));
            let (variance, epsilon) =
                sums.find_map(|(variance, epsilon)| Some((variance, number(epsilon)? as f32)))?;
            if self.uses_batch(variance).is_some() {
                let inputs = [x, gamma, beta, filled("moving_mean", 0.0)?, filled("moving_variance", 1.0)?];
                let op = op.with("epsilon", epsilon).with("training_mode", true);
                return Some(patch.op_with_outputs(op, inputs, 3)[0]);
            }
            (variance.is_static().then(|| vector(patch, variance))?, epsilon)
        } else {
            let sigmas = self.scale.divisor.constant()?.to_floats().ok()?;
            let sigma = sigmas.iter().all(|&sigma| sigma > 0.0).then(|| vector(patch, self.scale.divisor))?;
            let variance = sigma * sigma - f64::from(EPSILON);
            (variance.named(&format!("{}/moving_variance", self.x.name())), EPSILON)
        };
        self.mean
            .is_static()
            .then(|| x.batch_norm([gamma, beta, vector(patch, self.mean), variance], epsilon))
    }
}

fn unwrapped(value: Value) -> Value {
    use OpKind::{Identity, Reshape, Squeeze, StopGradient, Unsqueeze};
    behind(value, |kind| matches!(kind, Identity | Reshape | Squeeze | Unsqueeze | StopGradient))
}

/// A parameter as a vector, under the name of what is stored.
fn vector<'p>(patch: &'p Patch, parameter: Value) -> Expr<'p> {
    let stored = unwrapped(parameter);
    if stored.fact().rank() == Some(1) {
        patch.value(stored)
    } else {
        patch.value(stored).reshape(&[-1]).named(stored.name())
    }
}
