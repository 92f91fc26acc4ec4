//! Feeding, fetching and watching values by name.

use regraft_graph::{DType, Fact, Tensor, dims};
use regraft_runtime::{Interpreter, Tensors};

use crate::samples::{build, named};

fn pair(a: f32, b: f32) -> Tensor {
    Tensor::vector([a, b])
}

/// `y = relu(x·factor + z)`, which is also the output `alias`.
fn interpreter() -> Interpreter {
    Interpreter::new(&build(|b| {
        let [x, z] = ["x", "z"].map(|name| b.input(name, Fact::new(DType::F32, dims!["n"])));
        let scaled = (x * b.constant(Tensor::scalar(2f32)).named("factor")).named("scaled");
        let y = (scaled + z).named("sum").relu().named("y");
        b.output("alias", y);
        y
    }))
}

fn inputs() -> Tensors {
    named([("x", pair(1.0, -2.0)), ("z", pair(1.0, 1.0))])
}

#[test]
fn any_value_can_be_fetched() {
    let want = named([("x", pair(1.0, -2.0)), ("factor", Tensor::scalar(2f32)), ("sum", pair(3.0, -3.0))]);
    assert_eq!(interpreter().fetch(&inputs(), &["sum", "x", "factor", "sum"]).unwrap(), want);
    assert_eq!(
        interpreter().run(&inputs()).unwrap(),
        named([("y", pair(3.0, 0.0)), ("alias", pair(3.0, 0.0))])
    );
}

#[test]
fn any_value_can_be_fed_and_only_what_is_needed_must_be() {
    let x = || ("x", pair(1.0, -2.0));
    let interpreter = interpreter();
    for (feeds, name, want) in [
        (named([x()]), "scaled", pair(2.0, -4.0)),
        (named([x(), ("factor", Tensor::scalar(3f32))]), "scaled", pair(3.0, -6.0)),
        (named([("sum", pair(-1.0, 5.0))]), "y", pair(0.0, 5.0)),
        (named([x(), ("scaled", pair(7.0, 8.0))]), "scaled", pair(7.0, 8.0)),
    ] {
        assert_eq!(interpreter.fetch(&feeds, &[name]).unwrap()[name], want, "{feeds:?}");
    }
}

#[test]
fn each_watch_sees_its_value_once() {
    let mut seen = Vec::new();
    let record = |name: &str, tensor: &Tensor| seen.push((name.to_owned(), tensor.clone()));
    interpreter().with().watch(&["y", "alias", "sum", "x"], record).run(&inputs()).unwrap();
    seen.sort_by(|a, b| a.0.cmp(&b.0));
    let want =
        [("alias", pair(3.0, 0.0)), ("sum", pair(3.0, -3.0)), ("x", pair(1.0, -2.0)), ("y", pair(3.0, 0.0))];
    assert_eq!(seen, want.map(|(name, tensor)| (name.to_owned(), tensor)));
}

#[test]
fn bad_inputs_are_errors() {
    let z = || ("z", pair(1.0, 1.0));
    for (feeds, fetch, message) in [
        (named([z()]), "y", "the input `x` was not given"),
        (named([z(), ("x", Tensor::vector([1i64, 2]))]), "y", "`x` must be f32[n], but is i64[2]"),
        (named([z(), ("x", Tensor::scalar(1f32))]), "y", "`x` must be f32[n], but is f32[]"),
        (named([z(), ("x", Tensor::vector([0f32; 3]))]), "y", "the shapes [3] and [2] do not broadcast"),
        (named([z(), ("typo", pair(0.0, 0.0))]), "y", "`typo`"),
        (inputs(), "typo", "`typo`"),
    ] {
        let error = interpreter().fetch(&feeds, &[fetch]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
