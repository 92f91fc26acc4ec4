//! Ops from their parts, where the graph's opset has them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use regraft_graph::ops::{Activation, Clip, Reduce};
use regraft_graph::pattern::{Match, Pattern, any, constant, op, op_with_more};
use regraft_graph::{DType, Dim, Expr, Op, OpKind, Outcome, Patch, Rule, Skip, Tensor};

pub(super) fn rules() -> Vec<Rule<'static>> {
    [layer_norm(), gelu(), hard_sigmoid(), hard_swish()].map(Rule::quiet).into()
}

/// The input of a fused op. onnxruntime has few of them for other types.
fn x() -> Pattern {
    any("x").when("f32 or f16", |x| matches!(x.fact().dtype(), DType::F32 | DType::F16))
}

/// A new op of this kind, if the graph's opset has it.
fn fused(kind: OpKind, found: &Match) -> Outcome<Op> {
    let exists = kind.row().is_some_and(|row| row.opsets.contains(&found.node().graph().opset()));
    if exists { Ok(Op::new(kind)) } else { Err(Skip::NoMatch) }
}

/// The product of `factors`, in any order and grouping.
fn product(factors: &[Pattern]) -> Pattern {
    let groupings = (1..1usize << (factors.len() - 1)).map(|left| {
        let side = |wanted| (0..).zip(factors).filter(move |(i, _)| left >> i & 1 == wanted);
        let [a, b] = [1, 0].map(|wanted| side(wanted).map(|(_, factor)| factor.clone()).collect::<Vec<_>>());
        product(&a) * product(&b)
    });
    groupings.reduce(Pattern::or).unwrap_or_else(|| factors[0].clone())
}

fn power(base: Pattern, exponent: f64) -> Pattern {
    op(OpKind::Pow, [base, exponent.into()])
}

/// The new layer norm has a scale of ones. Another rule then folds the Mul and the Add after it into that.
fn layer_norm() -> Rule<'static> {
    let mean = |of| op_with_more(OpKind::ReduceMean, [of]);
    let centered = (x() - mean(x()).named("mean")).named("centered");
    let square = power(centered.clone(), 2.0).or(centered.clone() * centered.clone());
    let sigma = (mean(square).named("variance") + constant("epsilon")).apply(OpKind::Sqrt);
    let pattern = (centered.clone() / sigma.clone()).or(centered * sigma.apply(OpKind::Reciprocal));
    Rule::replacing("fuse-layer-norm", pattern, |found, patch| {
        let op = fused(OpKind::LayerNormalization, found)?;
        let (reduce, fact): (Reduce, _) = (found.producer("mean")?.view()?, found["x"].fact());
        let dims = fact.shape().ok_or(Skip::NoMatch)?;
        let first = dims.len() - reduce.axes.len();
        let is_last_axes = reduce.keep_dims && reduce.axes.first() == Some(&first);
        let shape = dims[first..].iter().map(Dim::size).collect::<Option<Vec<_>>>();
        let epsilon = found["epsilon"].constant().filter(|epsilon| epsilon.rank() <= dims.len());
        let (true, true, Some(shape), Some(epsilon)) =
            (is_last_axes, found.producer("variance")?.view() == Ok(reduce), shape, epsilon)
        else {
            return Err(Skip::NoMatch);
        };
        if Tensor::count(&shape)? > super::MOST_GROWTH {
            return Err(Skip::NoMatch);
        }
        let op = op.with("axis", -(shape.len() as i64));
        let ones = Tensor::full(fact.dtype(), &shape, 1.0)?;
        Ok(patch.value(found["x"]).apply_with(op.with("epsilon", epsilon.item()? as f32), ones))
    })
}

fn gelu() -> Rule<'static> {
    let exact = (x() / SQRT_2).or(x() * FRAC_1_SQRT_2).apply(OpKind::Erf);
    let cubic = (power(x(), 3.0) * 0.044715).or(product(&[0.044715.into(), x(), x(), x()]));
    let approximate = ((x() + cubic) * FRAC_2_PI.sqrt()).apply(OpKind::Tanh).named("tanh");
    Rule::replacing("fuse-gelu", product(&[x(), exact.or(approximate) + 1.0, 0.5.into()]), |found, patch| {
        let mut op = fused(OpKind::Gelu, found)?;
        if found.get("tanh").is_some() {
            op = op.with("approximate", "tanh");
        }
        Ok(patch.value(found["x"]).apply(op))
    })
}

/// `relu6(x + 3) / 6`, alone or times `x`. Every opset has HardSigmoid.
fn hard_sigmoid() -> Rule<'static> {
    let sixth = |of: Pattern| (of.clone() / 6.0).or(of * (1.0 / 6.0));
    let relu6 = |of| {
        op_with_more(OpKind::Clip, [of]).when("clipped to [0, 6]", |value| {
            value
                .producer()
                .is_some_and(|clip| clip.view().is_ok_and(|Clip { min, max, .. }| (min, max) == (0.0, 6.0)))
        })
    };
    let gate = relu6((x() + 3.0).named("shifted"));
    let gated = sixth(x() * gate.clone()).or(sixth(x()) * gate.clone()).named("gated");
    // The 3 may have gone into the bias of a layer already.
    let pattern = gated.or(sixth(gate)).or(sixth(relu6(x())));
    Rule::replacing("fuse-hard-sigmoid", pattern, |found, patch| {
        let beta: f32 = if found.get("shifted").is_some() { 0.5 } else { 0.0 };
        let x = patch.value(found["x"]);
        let gate = x.apply(Op::new(OpKind::HardSigmoid).with("alpha", 1f32 / 6.0).with("beta", beta));
        Ok(if found.get("gated").is_some() { x * gate } else { gate })
    })
}

fn hard_swish() -> Rule<'static> {
    fn build<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
        let op = fused(OpKind::HardSwish, found)?;
        let Activation { alpha, beta, .. } = found.producer("gate")?.view()?;
        let is_swish = (6.0 * alpha - 1.0).abs() < 1e-6 && beta == 0.5;
        is_swish.then(|| patch.value(found["x"]).apply(op)).ok_or(Skip::NoMatch)
    }
    Rule::replacing("fuse-hard-swish", x() * x().apply(OpKind::HardSigmoid).named("gate"), build)
}
