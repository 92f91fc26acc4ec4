//! Batch norms that are spelled out in elementary ops, and what only looks like one.

use regraft_graph::ops::BatchNorm;
use regraft_graph::{Builder, Expr, OpKind};
use regraft_passes::{fold_batch_norms, recognize_batch_norms, train_mode};
use regraft_runtime::{Tensors, Tolerance, compare_gradients, random_inputs};

use crate::check::Expect::{Fires, Ignores};
use crate::check::{check, count};
use crate::samples::{build, conv, input, map, noise, statistics, weight};

/// The result, from x and from γ, β, the mean and the variance.
type Spelling = for<'b> fn(Expr<'b>, [Expr<'b>; 4]) -> Expr<'b>;

const CENTRED: Spelling =
    |x, [gamma, beta, mean, variance]| (x - mean) / (variance + 1e-3).sqrt() * gamma + beta;

const SPELLINGS: [(&str, Spelling); 4] = [
    ("centred", CENTRED),
    ("reordered", |x, [gamma, beta, mean, variance]| beta + gamma * (1e-3 + variance).pow(-0.5) * (x - mean)),
    ("bare", |x, [_, _, mean, variance]| (x - mean) / (variance + 1e-3).sqrt()),
    ("tensorflow", |x, [gamma, beta, mean, variance]| {
        let scale = (variance + 1e-3).sqrt().apply(OpKind::Reciprocal) * gamma;
        x * scale + (beta - mean * scale)
    }),
];

fn stem(b: &Builder) -> Expr<'_> {
    conv(input(b, &[3, 3, 4, 4]), "conv", 4)
}

fn stored(x: Expr<'_>) -> [Expr<'_>; 4] {
    statistics(x).map(|vector| vector.reshape(&[-1, 1, 1]))
}

/// `parameters` with the mean and the variance of `x` over `axes`.
fn measured<'b>(x: Expr<'b>, [gamma, beta, ..]: [Expr<'b>; 4], axes: &[i64]) -> [Expr<'b>; 4] {
    let mean = x.reduce(OpKind::ReduceMean, axes, true);
    let deviation = x - mean.stop_gradient();
    [gamma, beta, mean, (deviation * deviation).reduce(OpKind::ReduceMean, axes, true)]
}

#[test]
fn every_spelling_is_recognized_and_folds() {
    for (spelling, spell) in SPELLINGS {
        for (source, of_batch) in [("stored", false), ("batch", true)] {
            let name = format!("spelled_{spelling}_{source}");
            let mut spelled = build(|b| {
                let x = stem(b);
                spell(x, if of_batch { measured(x, stored(x), &[0, 2, 3]) } else { stored(x) })
            });
            spelled.remove_dead_code();
            let mut graph = check(&name, &spelled, recognize_batch_norms, Fires("recognize-batch-norm"));
            let norm: BatchNorm = graph.value_named("y").unwrap().producer().unwrap().view().unwrap();
            assert_eq!((graph.nodes().len(), norm.training, norm.epsilon), (2, of_batch, 1e-3), "{name}");

            if of_batch {
                train_mode(&mut graph).unwrap();
            }
            fold_batch_norms(&mut graph).unwrap();
            assert_eq!(count(&graph, OpKind::BatchNormalization), 0, "{name}");
            let inputs = random_inputs(&spelled, 1, 0).unwrap();
            let comparison =
                compare_gradients(&spelled, &graph, &inputs, &Tensors::new(), 0, Tolerance::rounding());
            assert!(comparison.as_ref().unwrap().agrees(), "{name}: {comparison:?}");
        }
    }
}

#[test]
fn an_exporter_may_have_stored_sigma_itself() {
    let graph = build(|b| {
        let x = input(b, &[3, 4]).matmul(weight(b, "weight", &[4, 2]));
        let sigma = b.constant(map(&noise("sigma", &[2]), |_, x| x + 1.5)).named("sigma");
        (x - weight(b, "mean", &[2])) / sigma * weight(b, "gamma", &[2]) + weight(b, "beta", &[2])
    });
    check("spelled_sigma", &graph, recognize_batch_norms, Fires("recognize-batch-norm"));
}

#[test]
fn other_normalisations_are_left_alone() {
    type Body = for<'b> fn(&'b Builder) -> Expr<'b>;
    let cases: [(&str, Body); 5] = [
        // As many rows as channels, so that only the axes tell it from a batch norm.
        ("layer", |b| {
            let x = input(b, &[4, 4]).matmul(weight(b, "weight", &[4, 4]));
            CENTRED(x, measured(x, statistics(x), &[-1]))
        }),
        ("instance", |b| {
            let x = conv(input(b, &[1, 3, 4, 4]), "conv", 4);
            CENTRED(x, measured(x, stored(x), &[2, 3]))
        }),
        ("input", |b| {
            let x = input(b, &[3, 3, 4, 4]);
            conv(CENTRED(x, stored(x)), "conv", 4)
        }),
        ("width", |b| {
            let x = stem(b);
            CENTRED(x, statistics(x))
        }),
        ("foreign_statistics", |b| {
            let x = stem(b);
            CENTRED(x, measured(x.relu(), stored(x), &[0, 2, 3]))
        }),
    ];
    for (name, body) in cases {
        check(&format!("no_batch_norm_{name}"), &build(body), recognize_batch_norms, Ignores);
    }
}
