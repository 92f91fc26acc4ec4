//! Comparing tensors and graphs, and the inputs that are made up for it.

use regraft_graph::{DType, Fact, Graph, Tensor, dims};
use regraft_runtime::{Difference, Tolerance, compare, random_inputs};

use crate::samples::{build, input};

#[test]
fn tensors_agree_within_the_tolerance() {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let row = |elements: &[f32]| Tensor::vector(elements);
    for (want, got, agrees, max_error) in [
        (row(&[1024.0]), row(&[1025.0]), true, 1.0),
        (row(&[1024.0, 1.0]), row(&[1024.0, 1.5]), false, 0.5),
        (row(&[nan, infinity]), row(&[nan, infinity]), true, 0.0),
        (row(&[1.0]), row(&[nan]), false, f64::INFINITY),
        (row(&[infinity]), row(&[1.0]), false, f64::INFINITY),
        (row(&[1.0]), row(&[1.0, 1.0]), false, f64::INFINITY),
        (row(&[1.0]), Tensor::vector([1f64]), false, f64::INFINITY),
        (Tensor::scalar(100_000i64), Tensor::scalar(100_001i64), false, 1.0),
    ] {
        let difference = Difference::between("y", &want, &got, Tolerance::default());
        assert_eq!((difference.agrees, difference.max_error), (agrees, max_error), "{want:?} and {got:?}");
    }
}

#[test]
fn a_tenth_of_the_amplitude_is_twenty_decibels() {
    let [want, got] = [10f32, 11.0].map(Tensor::scalar);
    let difference = Difference::between("y", &want, &got, Tolerance::default());
    assert_eq!(difference.to_string(), "y: largest error 1.00e0, SQNR 20.0 dB");
}

fn chain(shift: f64) -> Graph {
    build(|b| (input(b, "x", &[4]).exp().named("same") + shift).named("shifted").sqrt())
}

#[test]
fn the_first_value_that_differs_is_named() {
    let inputs = random_inputs(&chain(1.0), 1, 0).unwrap();
    for (shift, first) in [(1.0, None), (2.0, Some("shifted"))] {
        let comparison = compare(&chain(1.0), &chain(shift), &inputs, Tolerance::default()).unwrap();
        assert_eq!(comparison.agrees(), first.is_none());
        assert_eq!(comparison.first.as_ref().map(|value| value.name.as_str()), first);
    }
}

#[test]
fn graphs_with_different_outputs_are_refused() {
    let other = build(|b| {
        let x = input(b, "x", &[4]);
        b.output("extra", x);
        x.exp()
    });
    let error = compare(&chain(1.0), &other, &Default::default(), Tolerance::default()).unwrap_err();
    assert_eq!(error.to_string(), r#"the graphs have different outputs: ["y"] and ["extra", "y"]"#);
}

#[test]
fn made_up_inputs_follow_the_seed_and_fill_open_axes() {
    let graph = build(|b| b.input("x", Fact::new(DType::F32, dims!["batch", 2, "width"])));
    let [first, again, other] = [1, 1, 2].map(|seed| random_inputs(&graph, 3, seed).unwrap());
    assert_eq!(first["x"].shape(), [3, 2, 64]);
    assert_eq!(first, again);
    assert_ne!(first, other);
}
