//! What masks keep: TensorFlow's rules, our two defaults that differ, and every layout of a weight.

use regraft_graph::{Builder, ConvOptions, Expr, Graph, Op, OpKind, Tensor};
use regraft_passes::{
    LayerPruning, Padding, Pooling, Pruning, Result, apply_mask, expand_tensor, factorized_pool, finalize,
    insert_masks, prune_masks,
};
use serde_json::Value;

use crate::check::tensor;
use crate::golden::{assert_close, list, number, pair, tensor_of};
use crate::samples::{build, input, json, map, noise, residual_network, weight};

fn pooling(name: &Value) -> Pooling {
    if name == "MAX" { Pooling::Max } else { Pooling::Avg }
}

/// The variable `w`, in shards if the case has them.
fn variable<'b>(b: &'b Builder, case: &Value) -> Expr<'b> {
    let whole = tensor_of(&case["weight"]);
    let Some([count, axis]) = case.get("shards").map(pair::<usize>) else { return b.variable("w", whole) };
    let size = whole.shape()[axis];
    let shards = (0..count).map(|i| {
        let cut = [i * size / count, (i + 1) * size / count, axis].map(|x| Tensor::vector([x as i64]));
        let shard =
            build(|b| b.op(OpKind::Slice, [whole.clone()].into_iter().chain(cut).map(|x| b.constant(x))));
        b.variable(&format!("w/part_{i}"), tensor(&shard, "y"))
    });
    b.op(Op::new(OpKind::Concat).with("axis", axis as i64), shards.collect::<Vec<_>>()).named("w")
}

fn pruned(case: &Value, pruning: &Pruning) -> Result<Graph> {
    let mut graph = build(|b| apply_mask(variable(b, case)));
    prune_masks(&mut graph, pruning).map(|_| graph)
}

#[track_caller]
fn assert_golden(case: &Value, pruning: &Pruning) {
    match (pruned(case, pruning), case["name"].as_str().unwrap()) {
        (Ok(graph), name) if case.get("error").is_none() => {
            assert_eq!(tensor(&graph, "w/mask"), tensor_of(&case["mask"]), "{name}");
            assert_close(&tensor(&graph, "w/threshold"), &case["threshold"], 1e-6, name);
        }
        (result, "m_equals_n_refused" | "rank1_refused" | "block_unknown_pool") => assert!(result.is_err()),
        // The other refusals are limits of TensorFlow's that regraft does not have.
        (result, name) => assert!(result.is_ok(), "{name}: {result:?}"),
    }
}

#[test]
fn like_tensorflow_gives_the_masks_of_tfmot() {
    for file in ["masks_tfmot.json", "block_masks_tfmot.json", "m_by_n_tfmot.json"] {
        for case in list(&json(file)["cases"]) {
            let [inputs, outputs] = case.get("block").map_or([1, 1], pair);
            let pruning =
                Pruning::default().like_tensorflow(true).block(inputs, outputs).pool(pooling(&case["pool"]));
            let pruning = pruning.sparsity(case.get("sparsity").map_or(0.0, number));
            assert_golden(
                case,
                &case.get("m_by_n").map(pair).into_iter().fold(pruning, |p, [m, n]| p.m_by_n(m, n)),
            );
        }
    }
}

#[test]
fn hparams_give_the_masks_of_contrib_also_for_partitioned_variables() {
    for case in list(&json("masks_contrib.json")["cases"]) {
        let ([height, width], pool) = (pair::<i64>(&case["block"]), case["pool"].as_str().unwrap());
        let text = format!(
            "target_sparsity={},block_height={height},block_width={width},block_pooling_function={pool}",
            case["sparsity"]
        );
        assert_golden(case, &Pruning::default().hparams(&text).total_steps(0));
    }
}

#[test]
fn factorized_pool_is_tensorflows_and_equals_pooling_in_two_dimensions() {
    for case in list(&json("block_masks_tfmot.json")["factorized_pool"]) {
        let (x, same) = (tensor_of(&case["input"]), case["padding"] == "SAME");
        let (pool, padding) = (pooling(&case["pool"]), if same { Padding::Same } else { Padding::Valid });
        let factorized = build(|b| {
            factorized_pool(
                b.constant(x.clone()),
                pair(&case["window"]),
                pair(&case["strides"]),
                pool,
                padding,
            )
        });
        assert_close(&tensor(&factorized, "y"), &case["output"], 1e-6, &case["window"]);

        let op = Op::new(if pool == Pooling::Max { OpKind::MaxPool } else { OpKind::AveragePool })
            .with("kernel_shape", pair::<i64>(&case["window"]))
            .with("strides", pair::<i64>(&case["strides"]))
            .with("auto_pad", if same { "SAME_UPPER" } else { "VALID" });
        let at_once = build(|b| b.constant(x).unsqueeze(&[0, 1]).apply(op).sum(&[0, 1]));
        assert_close(&tensor(&at_once, "y"), &case["output"], 1e-6, &case["window"]);
    }
}

#[test]
fn expand_tensor_is_tensorflows() {
    for case in list(&json("block_masks_tfmot.json")["expand_tensor"]) {
        let graph = build(|b| expand_tensor(b.constant(tensor_of(&case["input"])), pair(&case["block"])));
        assert_eq!(tensor(&graph, "y"), tensor_of(&case["output"]));
    }
}

#[test]
fn by_default_a_block_is_scored_on_its_own_elements() {
    let rows = [1, 1, 1, 9, 1].repeat(2);
    let case = serde_json::json!({ "weight": { "shape": [2, 5], "data": rows } });
    for pool in [Pooling::Avg, Pooling::Max] {
        let graph = pruned(&case, &Pruning::default().sparsity(0.5).block(1, 4).pool(pool)).unwrap();
        assert_eq!(tensor(&graph, "w/mask").to_floats().unwrap(), [1.0, 1.0, 1.0, 1.0, 0.0].repeat(2));
    }
}

#[test]
fn patterns_follow_the_inputs_in_every_layout() {
    type Layer = for<'b> fn(&'b Builder, Expr<'b>) -> Expr<'b>;
    let layouts: [(&[usize], bool, Layer); 6] = [
        (&[8, 6], false, |b, w| b.op(OpKind::Gemm, [input(b, &[1, 8]), w])),
        (&[6, 8], true, |b, w| b.op(Op::new(OpKind::Gemm).with("transB", true), [input(b, &[1, 8]), w])),
        (&[6, 8], true, |b, w| input(b, &[1, 8]).matmul(w.transpose(&[1, 0]))),
        (&[6, 8], true, |b, w| w.matmul(input(b, &[8, 1]))),
        (&[6, 8, 1, 1], true, |b, w| input(b, &[1, 8, 2, 2]).conv(w, None, ConvOptions::default())),
        (&[8, 6, 1, 1], false, |b, w| b.op(OpKind::ConvTranspose, [input(b, &[1, 8, 2, 2]), w])),
    ];
    let matrix = noise("w", &[8, 6]);
    for pruning in [Pruning::default().m_by_n(3, 4), Pruning::default().sparsity(0.5).block(4, 2)] {
        let mut plain = build(|b| input(b, &[1, 8]).matmul(b.constant(matrix.clone()).named("w")));
        insert_masks(&mut plain, &pruning).unwrap();
        for (shape, transposed, layer) in layouts {
            let order: Vec<_> = (0..48).map(|i| if transposed { i % 8 * 6 + i / 8 } else { i }).collect();
            let mut graph = build(|b| layer(b, b.constant(matrix.take(shape, &order).unwrap()).named("w")));
            insert_masks(&mut graph, &pruning).unwrap();
            assert_eq!(
                tensor(&graph, "w/mask"),
                tensor(&plain, "w/mask").take(shape, &order).unwrap(),
                "{graph}"
            );
        }
    }
}

const WEIGHTS: [&str; 4] = ["stem.weight", "first.weight", "second.weight", "fc.weight"];

/// The weights of the residual network once it is pruned and stripped.
fn stripped(pruning: &Pruning) -> [Tensor; 4] {
    let mut graph = residual_network();
    insert_masks(&mut graph, pruning).unwrap();
    finalize(&mut graph).unwrap();
    WEIGHTS.map(|name| tensor(&graph, name))
}

#[test]
fn a_global_threshold_takes_the_least_of_all_weights() {
    let all = |weights: [Tensor; 4]| weights.iter().flat_map(|w| w.to_floats().unwrap()).collect::<Vec<_>>();
    let (before, after) =
        (all(stripped(&Pruning::default())), all(stripped(&Pruning::default().sparsity(0.75).global(true))));
    let least = after.iter().filter(|&&x| x != 0.0).fold(f64::MAX, |least, x| least.min(x.abs()));
    assert!(before.iter().zip(&after).all(|(old, new)| (old.abs() >= least) == (*new != 0.0)));
    assert_eq!(4 * after.iter().filter(|&&x| x == 0.0).count(), 3 * after.len());
}

#[test]
fn under_a_global_threshold_blocks_stay_whole_and_count_by_their_elements() {
    let mut graph =
        build(|b| input(b, &[1, 8]).matmul(weight(b, "a", &[8, 8])).matmul(weight(b, "b", &[8, 8])));
    let pruning =
        Pruning::default().sparsity(0.6).global(true).layer(LayerPruning::matching("^a$").block(2, 2));
    insert_masks(&mut graph, &pruning).unwrap();
    let [a, b] = ["a/mask", "b/mask"].map(|name| tensor(&graph, name));
    assert!((74..=77).contains(&(a.count_zeros().unwrap() + b.count_zeros().unwrap())));
    let corners: Vec<_> = (0..64).map(|i| i & !0b1001).collect();
    assert_eq!(a.take(&[8, 8], &corners).unwrap(), a);
}

#[test]
fn layers_take_their_own_settings() {
    let pruning = Pruning::default()
        .sparsity(0.5)
        .layer(LayerPruning::matching("^stem$").sparsity(0.25))
        .layer(LayerPruning::matching("fc").m_by_n(3, 4));
    assert_eq!(stripped(&pruning).map(|w| regraft_graph::zero_fraction(&w).unwrap()), [0.25, 0.5, 0.5, 0.75]);
}

#[test]
fn blocks_on_a_kernel_give_way_to_elements_and_say_so() {
    let log = insert_masks(&mut residual_network(), &Pruning::default().sparsity(0.5).block(2, 2)).unwrap();
    assert_eq!(
        log.skipped.iter().map(|skipped| &skipped.node).collect::<Vec<_>>(),
        ["stem", "first", "second"]
    );
}

#[test]
fn a_tied_weight_has_the_pattern_of_its_first_layer_and_the_other_is_reported() {
    let mut graph = build(|b| {
        let shared = weight(b, "w", &[4, 4]);
        input(b, &[1, 4]).matmul(shared).named("encoder").matmul(shared.transpose(&[1, 0]))
    });
    let log = insert_masks(&mut graph, &Pruning::default().m_by_n(2, 4)).unwrap();
    assert_eq!(log.skipped[0].reason, "its weight has the pattern of `encoder`, along other axes");
}

#[test]
fn zeros_that_are_there_stay_masked_also_in_skipped_layers() {
    let sparse = map(&noise("w", &[4, 4]), |i, x| if i % 2 == 0 { 0.0 } else { x });
    let pattern = map(&sparse, |_, x| f32::from(x != 0.0));
    let model = build(|b| {
        ["a", "b"].iter().fold(input(b, &[1, 4]), |x, name| x.matmul(b.constant(sparse.clone()).named(name)))
    });
    for steps in [0, 100] {
        let mut graph = model.copy();
        insert_masks(&mut graph, &Pruning::default().sparsity(0.25).skip("^b$").total_steps(steps)).unwrap();
        assert_eq!(
            ["a/mask", "b/pattern"].map(|name| tensor(&graph, name)),
            [pattern.clone(), pattern.clone()]
        );
    }
}

#[test]
fn a_partitioned_variable_is_stripped_to_one_sparse_weight() {
    let mut graph = build(|b| {
        let shards = ["a", "b"].map(|name| b.variable(name, noise(name, &[2, 4])));
        input(b, &[1, 4]).matmul(b.op(Op::new(OpKind::Concat).with("axis", 0), shards).named("w"))
    });
    insert_masks(&mut graph, &Pruning::default().sparsity(0.75)).unwrap();
    finalize(&mut graph).unwrap();
    assert_eq!(graph.value_named("w").unwrap().constant().unwrap().count_zeros().unwrap(), 12);
}
