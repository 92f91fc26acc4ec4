//! Magnitude masks: which weights get one, and what it keeps.

use regraft_graph::{ConvOptions, DType, Graph, Log, Node, Op, OpKind, Tensor};
use regraft_passes::{Pruning, Result, collections, finalize, insert_masks};

use crate::check::Expect::{Approximates, Declines, Fires};
use crate::check::{check, count, refusal, tensor};
use crate::samples::{build, input, json, noise, residual_network, weight};

fn masking(pruning: Pruning) -> impl Fn(&mut Graph) -> Result<Log> {
    move |graph| insert_masks(graph, &pruning)
}

fn half() -> Pruning {
    Pruning::default().sparsity(0.5)
}

fn dense(elements: &[f32]) -> Graph {
    let row = Tensor::new(&[1, elements.len()], elements.to_vec()).unwrap();
    build(|b| input(b, &[2, 1]).matmul(b.constant(row).named("w")))
}

/// Which of a weight's elements stay, and the threshold.
fn mask_of(elements: &[f32], sparsity: &serde_json::Value) -> (Vec<f32>, f32) {
    let mut graph = dense(elements);
    insert_masks(&mut graph, &Pruning::default().sparsity(sparsity.as_f64().unwrap())).unwrap();
    (
        tensor(&graph, "w/mask").as_slice().unwrap().to_vec(),
        tensor(&graph, "w/threshold").item().unwrap() as f32,
    )
}

fn masks(graph: &Graph) -> Vec<&str> {
    graph.collection(collections::MASKS).map(|mask| mask.name()).collect()
}

#[test]
fn as_many_stay_as_in_tensorflow_even_if_all_are_tied() {
    for case in json("masks_tfmot.json")["kept"].as_array().unwrap() {
        let [len, kept] = ["n", "kept"].map(|key| case[key].as_u64().unwrap() as usize);
        let first_ones: Vec<_> = (0..len).map(|i| f32::from(i < kept)).collect();
        assert_eq!(mask_of(&vec![-2.0; len], &case["sparsity"]), (first_ones, 2.0), "{case}");
    }
}

#[test]
fn masks_are_those_of_tensorflow_but_for_ties() {
    for case in json("masks_tfmot.json")["cases"].as_array().unwrap() {
        let [elements, want] = ["weight", "mask"]
            .map(|key| serde_json::from_value::<Vec<f32>>(case[key]["data"].clone()).unwrap());
        let (got, threshold) = mask_of(&elements, &case["sparsity"]);
        assert_eq!(threshold, case["threshold"].as_f64().unwrap() as f32, "{}", case["name"]);

        // TensorFlow keeps every element at the threshold, and so may miss the sparsity.
        let tied = elements.iter().filter(|x| x.abs() == threshold).count() > 1;
        for i in (0..elements.len()).filter(|&i| !tied || elements[i].abs() != threshold) {
            assert_eq!(got[i], want[i], "{} at {i}", case["name"]);
        }
    }
}

#[test]
fn at_first_a_mask_changes_nothing() {
    let masked =
        check("mask_network", &residual_network(), masking(Pruning::default()), Fires("insert-mask"));
    for collection in [collections::MASKS, collections::THRESHOLDS, collections::MASKED_WEIGHTS] {
        assert_eq!(masked.collection(collection).count(), 4, "{collection}");
    }
}

#[test]
fn tied_weights_share_one_mask() {
    let graph = build(|b| {
        let shared = weight(b, "w", &[16, 16]);
        input(b, &[8, 16]).matmul(shared).named("encoder").matmul(shared.transpose(&[1, 0]))
    });
    // The smaller half of uniform weights holds an eighth of their energy: 9 dB a layer, and 6 for two.
    let masked = check("mask_tied", &graph, masking(half()), Approximates("insert-mask", 5.0));
    assert_eq!(masks(&masked), ["w/mask"]);
    check("mask_tied_skipped", &graph, masking(half().skip("encoder")), Declines("it matches `encoder`"));
}

#[test]
fn a_pattern_spares_layers_by_their_own_or_their_weights_name() {
    let mut graph = residual_network();
    let log = insert_masks(&mut graph, &half().skip("^stem$").skip(r"fc\.w")).unwrap();
    assert_eq!(masks(&graph), ["first.weight/mask", "second.weight/mask"]);
    assert_eq!(log.skipped.len(), 2);
}

#[test]
fn depthwise_weights_are_left_alone() {
    let graph = build(|b| {
        input(b, &[1, 4, 5, 5]).conv(weight(b, "w", &[8, 1, 3, 3]), None, ConvOptions::default().groups(4))
    });
    check("mask_depthwise", &graph, masking(half()), Declines("depthwise weights are few, and each matters"));
}

/// Weights behind an Identity, behind a Cast and a Transpose, and in a Constant node.
fn hidden_weights() -> Graph {
    build(|b| {
        let halves = b.constant(noise("b", &[4, 4]).cast(DType::F16).unwrap()).named("b");
        let holder = Op::new(OpKind::Constant).with("value", noise("c", &[4, 4]));
        input(b, &[2, 4])
            .matmul(weight(b, "a", &[4, 4]).apply(OpKind::Identity))
            .matmul(halves.cast(DType::F32).transpose(&[1, 0]))
            .matmul(b.op(holder, [None; 0]).named("c"))
    })
}

#[test]
fn hidden_weights_are_masked_where_they_are_stored() {
    let masked = check("mask_hidden", &hidden_weights(), masking(Pruning::default()), Fires("insert-mask"));
    assert_eq!(masks(&masked), ["a/mask", "b/mask", "c/mask"]);
}

#[test]
fn finalize_gives_back_the_same_nodes_and_names_with_zeros_in_the_weights() {
    let nodes = |graph: &Graph| -> Vec<_> {
        let names = |node: Node| node.inputs().flatten().map(|x| x.name().to_owned()).collect();
        graph.nodes().map(|node| (node.kind().clone(), node.label().to_owned(), names(node))).collect::<Vec<(
            _,
            _,
            Vec<_>,
        )>>()
    };
    for (name, original, weights) in [
        ("baked_network", residual_network(), ["stem.weight", "second.weight", "fc.weight"]),
        ("baked_hidden", hidden_weights(), ["a", "b", "c"]),
    ] {
        let mut masked = original.copy();
        insert_masks(&mut masked, &half()).unwrap();
        let plain = check(name, &masked, finalize, Fires("bake-mask"));
        assert_eq!(nodes(&plain), nodes(&original), "{name}");
        assert_eq!(
            (plain.variables().count(), plain.collections().count(), count(&plain, OpKind::ApplyMask)),
            (0, 0, 0)
        );
        for weight in weights.map(|weight| tensor(&plain, weight)) {
            assert_eq!(2 * weight.count_zeros().unwrap(), weight.len(), "{name}");
        }
    }
}

#[test]
fn bad_settings_and_weights_are_refused() {
    for (pruning, element, message) in [
        (half().sparsity(1.0), 1.0, "the sparsity is 1, but must be at least 0 and below 1"),
        (half().sparsity(f64::NAN), 1.0, "the sparsity is NaN, but must be at least 0 and below 1"),
        (half().skip("typo"), 1.0, "`typo` matches no layer's name and no weight's name"),
        (half().skip("("), 1.0, "`(` is no regular expression: unclosed group"),
        (half(), f32::NAN, "the weight `w` holds NaN or infinity"),
    ] {
        assert_eq!(refusal(&dense(&[element, 2.0]), masking(pruning)), message);
    }
}
