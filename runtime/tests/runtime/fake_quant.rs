//! FakeQuant, bit for bit against TensorFlow and against QuantizeLinear.

use std::path::{Path, PathBuf};

use regraft_graph::ops::{FakeQuant, Rounding};
use regraft_graph::{Fact, Graph, OpKind, Tensor};
use regraft_runtime::{Interpreter, Result, Tensors, gradients};
use regraft_train::data::Data;
use serde_json::{Value, from_value};

use crate::samples::{build, input, named};

const TENSORFLOW: FakeQuant =
    FakeQuant { bits: 8, narrow_range: false, axis: None, block: None, rounding: Rounding::HalfUp };

const INPUTS: [&str; 3] = ["x", "min", "max"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}

fn quantizer(settings: FakeQuant, feeds: &Tensors) -> Graph {
    build(|b| b.op(settings, INPUTS.map(|name| b.input(name, Fact::like(&feeds[name])))))
}

/// The gradients of the three inputs, by the plain kernels and by the tuned ones.
fn backward(settings: FakeQuant, [x, min, max]: [Tensor; 3], dy: Tensor) -> [[Vec<f64>; 3]; 2] {
    let feeds = named([("x", x), ("min", min), ("max", max), ("y.seed", dy)]);
    let graph = gradients(&quantizer(settings, &feeds), &["y"], &INPUTS).unwrap();
    [Interpreter::plain(&graph), Interpreter::new(&graph)].map(|each| {
        let outputs = each.run(&feeds).unwrap();
        INPUTS.map(|name| outputs[&format!("{name}.grad")].to_floats().unwrap())
    })
}

/// The results of the plain kernel and of the tuned one, as numbers, among which -0 equals 0.
fn run(settings: FakeQuant, [x, min, max]: [Tensor; 3]) -> [Result<Vec<f64>>; 2] {
    let feeds = named([("x", x), ("min", min), ("max", max)]);
    let graph = quantizer(settings, &feeds);
    [Interpreter::plain(&graph), Interpreter::new(&graph)].map(|each| Ok(each.run(&feeds)?["y"].to_floats()?))
}

fn tensor(json: &Value) -> Tensor {
    match json.as_f64() {
        Some(number) => Tensor::scalar(number as f32),
        None => {
            let shape: Vec<usize> = from_value(json["shape"].clone()).unwrap();
            Tensor::new::<f32>(&shape, from_value(json["data"].clone()).unwrap()).unwrap()
        }
    }
}

#[test]
fn rounding_up_gives_the_values_and_gradients_of_tensorflow() {
    let file: Value = serde_json::from_slice(&std::fs::read(fixture("fake_quant.json")).unwrap()).unwrap();
    for case in file["cases"].as_array().unwrap() {
        let settings = FakeQuant {
            bits: from_value(case["num_bits"].clone()).unwrap(),
            narrow_range: case["narrow_range"] == true,
            axis: from_value(case["axis"].clone()).unwrap(),
            ..TENSORFLOW
        };
        let (name, inputs) = (&case["name"], INPUTS.map(|key| tensor(&case[key])));
        let want = |key: &str| tensor(&case[key]).to_floats().unwrap();
        for got in run(settings, inputs.clone()) {
            assert_eq!(got.unwrap(), want("y"), "{name}");
        }
        for [dx, dmin, dmax] in backward(settings, inputs, tensor(&case["dy"])) {
            assert_eq!(dx, want("dx"), "{name}");
            for (got, want) in [(dmin, want("dmin")), (dmax, want("dmax"))] {
                let peak = want.iter().fold(1.0, |peak, x| x.abs().max(peak));
                let close = got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= 1e-6 * peak);
                assert!(close && got.len() == want.len(), "{name}: {got:?}, not {want:?}");
            }
        }
    }
}

#[test]
fn rounding_to_even_also_teaches_the_ends_the_rounding_error() {
    let settings = FakeQuant { bits: 2, rounding: Rounding::HalfEven, ..TENSORFLOW };
    let inputs = [Tensor::vector([-2f32, 0.25, 5.0]), Tensor::scalar(-1f32), Tensor::scalar(2f32)];
    // The step is a third of the range, and 0.25 loses a quarter of a step: 12·(−1/4)/3 = −1.
    for got in backward(settings, inputs, Tensor::vector([10f32, 12.0, 100.0])) {
        let got = got.map(|gradient| gradient.into_iter().map(|x| x as f32).collect::<Vec<_>>());
        assert_eq!(got, [vec![0.0, 12.0, 0.0], vec![11.0], vec![99.0]]);
    }
}

#[test]
fn the_weights_that_set_a_symmetric_range_keep_their_gradients() {
    let settings =
        FakeQuant { narrow_range: true, axis: Some(0), rounding: Rounding::HalfEven, ..TENSORFLOW };
    let largest = |row: usize| 0.1 + row as f32 / 997.0;
    let x = Tensor::from_fn(&[1000, 2], |i| largest(i / 2) * [-1.0, 1.0][i % 2]);
    let [min, max] = [-1.0, 1.0].map(|sign| Tensor::from_fn(&[1000], |row| sign * largest(row)));
    for [dx, ..] in backward(settings, [x, min, max], Tensor::from_fn(&[1000, 2], |_| 1f32)) {
        assert_eq!(dx, [1.0; 2000]);
    }
}

#[test]
fn values_on_and_beside_the_halves_go_the_same_way_as_in_tensorflow() {
    let data = Data::open(fixture("fake_quant_boundaries.npz")).unwrap();
    let [x, y, min, max, narrow] =
        ["x", "y", "min", "max", "narrow_range"].map(|key| data.array(key).unwrap().unwrap());
    for index in 0..min.len() {
        let row = |of: &Tensor| {
            let len = of.len() / min.len();
            of.take(&of.shape()[1..], &(index * len..(index + 1) * len).collect::<Vec<_>>()).unwrap()
        };
        let settings = FakeQuant { narrow_range: row(&narrow).item().unwrap() != 0.0, ..TENSORFLOW };
        for got in run(settings, [&x, &min, &max].map(row)) {
            assert_eq!(got.unwrap(), row(&y).to_floats().unwrap(), "row {index}");
        }
    }
}

#[test]
fn rounding_to_even_gives_the_values_of_quantize_linear() {
    let settings = FakeQuant { rounding: Rounding::HalfEven, ..TENSORFLOW };
    for (min, max) in [(-1.0, 1.0), (0.0, 6.0), (-0.3, 7.7), (-127.0, 128.0)] {
        let grid = settings.grid(min, max).unwrap();
        let halves = Tensor::from_fn(&[1200], |i| (i as f32 - 600.0) / 2.0 * grid.scale);
        let graph = build(|b| {
            let [scale, zero] =
                [Tensor::scalar(grid.scale), Tensor::scalar(grid.zero_point as u8)].map(|x| b.constant(x));
            let levels = b.op(OpKind::QuantizeLinear, [input(b, "x", &[1200]), scale, zero]);
            b.op(OpKind::DequantizeLinear, [levels, scale, zero])
        });
        let want = Interpreter::plain(&graph).run(&named([("x", halves.clone())])).unwrap();
        for got in run(settings, [halves, Tensor::scalar(min), Tensor::scalar(max)]) {
            assert_eq!(got.unwrap(), want["y"].to_floats().unwrap(), "[{min}, {max}]");
        }
    }
}

#[test]
fn an_empty_or_endless_range_is_an_error() {
    for (min, max) in [(1.0, 1.0), (2.0, -2.0), (0.0, f32::INFINITY), (f32::NAN, 1.0)] {
        for result in run(TENSORFLOW, [0.5, min, max].map(Tensor::scalar)) {
            assert!(result.unwrap_err().to_string().ends_with("is no range to quantize to"));
        }
    }
}
