//! From FakeQuant to QuantizeLinear and DequantizeLinear: what ships is what was simulated.

use regraft_graph::{ConvOptions, DType, Fact, Graph, Op, OpKind, Tensor};
use regraft_passes::{Pruning, Scheme, finalize, fold_batch_norms, insert_fake_quant, insert_masks};
use regraft_runtime::{Difference, Tolerance};

use crate::check::Expect::{Approximates, Fires};
use crate::check::{Expect, check, count, refusal, tensor};
use crate::samples::{build, conv, input, map, noise, norm, residual_network, weight};

const EXACT: Expect = Fires("store-integer-weight");

/// Biases are rounded only now. That moves a few activations by one step, and is far below the 8-bit noise.
const BUT_FOR_BIASES: Expect = Approximates("store-integer-weight", 45.0);

fn simulated(mut graph: Graph, scheme: Scheme) -> Graph {
    insert_fake_quant(&mut graph, &scheme).unwrap();
    graph
}

/// A Conv with two channels, of which the second has its weights multiplied by `factor`.
fn lopsided(factor: f32) -> Graph {
    let graph = build(|b| {
        let kernel = map(&noise("w", &[2, 3, 1, 1]), |i, x| if i < 3 { x } else { x * factor });
        let bias = b.constant(Tensor::vector([0.5f32, -3.0])).named("bias");
        input(b, &[2, 3, 4, 4]).conv(b.constant(kernel).named("w"), Some(bias), ConvOptions::default())
    });
    simulated(graph, Scheme::default())
}

#[test]
fn weights_become_i8_biases_i32_and_activations_u8() {
    let plain =
        check("qdq_network", &simulated(residual_network(), Scheme::default()), finalize, BUT_FOR_BIASES);
    let types = ["first.weight", "first.bias", "fc.weight", "fc.bias", "x/zero_point"];
    assert_eq!(
        types.map(|name| tensor(&plain, name).dtype()),
        [DType::I8, DType::I32, DType::I8, DType::I32, DType::U8]
    );
    assert_eq!((count(&plain, OpKind::FakeQuant), plain.variables().count()), (0, 0));

    // With any other scale, onnxruntime's integer kernels compute wrong values.
    let input_scale = tensor(&plain, "pooled/scale").item().unwrap() as f32;
    let products = map(&tensor(&plain, "first.weight/scale"), |_, scale| scale * input_scale);
    assert_eq!(tensor(&plain, "first.bias/scale"), products);
}

#[test]
fn every_width_ships_as_it_was_simulated() {
    let layers = build(|b| {
        ["a", "b", "c"].iter().fold(input(b, &[8, 5]), |x, name| x.matmul(weight(b, name, &[5, 5])))
    });
    for (weights, activations, dtype, opset) in [
        (8, 8, DType::I8, 18),
        (7, 8, DType::I8, 18),
        (6, 5, DType::I8, 18),
        (8, 4, DType::I8, 18),
        (4, 4, DType::I4, 21),
        (2, 3, DType::I4, 21),
        (12, 16, DType::I16, 21),
    ] {
        let graph =
            simulated(layers.copy(), Scheme::default().weight_bits(weights).activation_bits(activations));
        let plain = check(&format!("qdq_w{weights}_a{activations}"), &graph, finalize, EXACT);
        assert_eq!((tensor(&plain, "b").dtype(), plain.opset()), (dtype, opset));
        assert!(plain.values().all(|value| value.fact().dtype() != DType::U4));
    }
}

#[test]
fn without_an_integer_kernel_a_bias_keeps_its_precision() {
    for bits in [4, 16] {
        let graph = simulated(residual_network(), Scheme::default().weight_bits(bits).activation_bits(bits));
        let plain = check(&format!("qdq_network_{bits}_bits"), &graph, finalize, BUT_FOR_BIASES);
        assert_eq!(tensor(&plain, "first.bias").dtype(), DType::I32);
        let (want, got) = (tensor(&graph, "first.bias"), tensor(&plain, "first.bias/dequantized"));
        let difference = Difference::between("bias", &want, &got, Tolerance::default());
        assert!(difference.max_error < 1e-7, "{bits} bits: {difference}");
    }
}

#[test]
fn a_bias_that_would_overflow_widens_the_grid_of_its_channel() {
    let plain = check("qdq_large_bias", &lopsided(1e-9), finalize, BUT_FOR_BIASES);
    assert!(tensor(&plain, "bias").to_ints().unwrap().iter().all(|level| level.abs() <= 1 << 30));
    assert!((tensor(&plain, "bias/dequantized").to_floats().unwrap()[1] + 3.0).abs() < 1e-6);
}

/// The scheme promises symmetric weights, and a pruned weight must be stored as 0.
#[test]
fn a_channel_of_zeros_or_subnormals_keeps_the_zero_point_0_and_a_positive_scale() {
    for (name, factor) in [("qdq_zero_channel", 0.0), ("qdq_subnormal_channel", 1e-42)] {
        let plain = check(name, &lopsided(factor), finalize, BUT_FOR_BIASES);
        assert_eq!(tensor(&plain, "w/zero_point"), Tensor::vector([0i8; 2]), "{name}");
        assert!(
            tensor(&plain, "w/scale").as_slice::<f32>().unwrap().iter().all(|&x| x.is_normal() && x > 0.0)
        );
    }
}

#[test]
fn a_shared_weight_is_stored_once_and_a_shared_bias_once_for_each_scale() {
    let graph = build(|b| {
        let (shared, bias) = (weight(b, "w", &[4, 4]), weight(b, "bias", &[4]));
        let hidden = b.op(OpKind::Gemm, [input(b, &[8, 4]), shared, bias]).relu();
        b.op(OpKind::Gemm, [hidden, shared, bias])
    });
    let plain = check("qdq_shared", &simulated(graph, Scheme::default()), finalize, BUT_FOR_BIASES);
    let stored =
        |dtype| plain.values().filter(|value| value.stored().is_some_and(|x| x.dtype() == dtype)).count();
    // The weight and its zero point, and the two biases.
    assert_eq!([DType::I8, DType::I32].map(stored), [2, 2]);
}

#[test]
fn pruned_weights_stay_zero_through_folding_and_quantizing() {
    let mut graph = build(|b| norm(conv(input(b, &[2, 3, 4, 4]), "conv", 4)));
    insert_masks(&mut graph, &Pruning::default().sparsity(0.5)).unwrap();
    fold_batch_norms(&mut graph).unwrap();
    let folded = check("baked_folded", &graph, finalize, Fires("bake-mask"));
    let quantized = check("qdq_pruned", &simulated(graph, Scheme::default()), finalize, BUT_FOR_BIASES);
    for plain in [folded, quantized] {
        assert_eq!(tensor(&plain, "conv.weight").count_zeros().unwrap(), 54);
    }
}

#[test]
fn a_range_that_is_not_constant_is_refused() {
    let graph = build(|b| {
        let max = b.input("max", Fact::shaped(DType::F32, Some(Vec::new())));
        b.op(Op::new(OpKind::FakeQuant), [input(b, &[2]), -max, max])
    });
    let error = refusal(&graph, finalize);
    assert!(error.starts_with("node `y` cannot be finalized: the value of input 1"), "{error}");
}
