//! Which constants become variables, and switching between training and evaluation.

use regraft_graph::ops::BatchNorm;
use regraft_graph::{Graph, OpKind, Tensor};
use regraft_passes::collections::TRAINABLE;
use regraft_passes::{eval_mode, make_trainable, train_mode};
use regraft_runtime::{Tolerance, compare, random_inputs};

use crate::check::Expect::Fires;
use crate::check::check;
use crate::samples::{build, build_at, conv, input, norm, state_after, weight};

fn trainable(graph: &Graph) -> Vec<&str> {
    let mut names: Vec<_> = graph.collection(TRAINABLE).map(|value| value.name()).collect();
    names.sort_unstable();
    names
}

#[test]
fn parameters_become_variables_and_other_constants_stay() {
    let graph = build(|b| {
        let hidden = norm(conv(input(b, &[2, 3, 2, 2]), "conv", 4)).apply(OpKind::Flatten) * 0.5;
        let dense = hidden.matmul(weight(b, "transposed", &[3, 16]).transpose(&[1, 0]));
        dense * weight(b, "gain", &[3])
            + b.constant(Tensor::vector([0f32, -1e4, 0.0])).named("attention_mask")
    });
    let graph = check("trainable", &graph, make_trainable, Fires("make-trainable"));
    assert_eq!(trainable(&graph), ["beta", "conv.bias", "conv.weight", "gain", "gamma", "transposed"]);
}

/// Exporters store equal tensors once, and a new batch norm has γ = v = 1 and β = μ = 0.
#[test]
fn statistics_that_were_stored_as_parameters_part_from_them() {
    let mut graph = build(|b| {
        let [gamma, beta] =
            [("gamma", 1f32), ("beta", 0.0)].map(|(name, x)| b.constant(Tensor::vector([x; 4])).named(name));
        let [mean, variance] = [("mean", beta), ("variance", gamma)]
            .map(|(name, twin)| twin.apply(OpKind::Identity).named(name));
        conv(input(b, &[2, 3, 4, 4]), "conv", 4).batch_norm([gamma, beta, mean, variance], 1e-3)
    });
    assert_eq!(train_mode(&mut graph).unwrap().skipped, []);
    assert_eq!(trainable(&graph), ["beta", "conv.bias", "conv.weight", "gamma"]);
    let state = state_after(&graph, 1);
    assert_ne!(state.get("mean").unwrap(), state.get("beta").unwrap());
    assert_ne!(state.get("variance").unwrap(), state.get("gamma").unwrap());
}

/// Before opset 14, only the number of outputs says which mode a batch norm is in.
#[test]
fn evaluation_mode_undoes_training_mode() {
    for opset in [9, 18] {
        let model = build_at(opset, |b| norm(conv(input(b, &[2, 3, 4, 4]), "conv", 4)));
        let modes = |graph: &Graph| {
            let norms = graph.nodes().filter_map(|node| node.view::<BatchNorm>().ok());
            (norms.map(|norm| norm.training).collect::<Vec<_>>(), graph.updates().count())
        };
        let mut graph = model.copy();
        train_mode(&mut graph).unwrap();
        assert_eq!(train_mode(&mut graph).unwrap().changes(), 0);
        assert_eq!(modes(&graph), (vec![true], 3), "the mean, the variance and the step");

        eval_mode(&mut graph).unwrap();
        assert_eq!(modes(&graph), (vec![false], 0));
        let comparison =
            compare(&model, &graph, &random_inputs(&model, 1, 0).unwrap(), Tolerance::rounding());
        assert!(comparison.unwrap().agrees(), "opset {opset}");
    }
}
