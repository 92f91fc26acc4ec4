//! Variables, their updates, and work that a condition rules out.

use regraft_graph::{Builder, DType, Expr, Fact, Graph, OpKind, Tensor};
use regraft_runtime::{Interpreter, State, Tensors};

use crate::samples::{build, named};

fn counter<'b>(b: &'b Builder, name: &str, initial: i64) -> Expr<'b> {
    b.variable(name, Tensor::scalar(initial))
}

fn flag(b: &Builder) -> Expr<'_> {
    b.input("flag", Fact::shaped(DType::Bool, Some(Vec::new())))
}

fn numbers(state: &State) -> Vec<f64> {
    state.iter().map(|(_, tensor)| tensor.item().unwrap()).collect()
}

/// Fibonacci's numbers in `a` and `b`, each updated in a group of its own name.
fn fibonacci() -> Graph {
    build(|builder| {
        let (a, b) = (counter(builder, "a", 2), counter(builder, "b", 3));
        builder.update("a", a, b);
        builder.update("b", b, a + b);
        a * 10.0
    })
}

#[test]
fn a_run_reads_the_old_state_and_commits_the_groups_that_it_names() {
    let interpreter = Interpreter::new(&fibonacci());
    let mut state = State::of(interpreter.graph());
    for (groups, output, after) in [
        (&[][..], 20i64, [2.0, 3.0]),
        (&["a", "b"], 20, [3.0, 5.0]),
        (&["b"], 30, [3.0, 8.0]),
        (&["b", "a"], 30, [8.0, 11.0]),
    ] {
        let outputs = interpreter.with().state(&mut state, groups).run(&Tensors::new()).unwrap();
        assert_eq!((&outputs["y"], numbers(&state)), (&Tensor::scalar(output), after.to_vec()), "{groups:?}");
    }
}

#[test]
fn a_state_can_become_the_initial_one() {
    let (mut graph, mut state) = (fibonacci(), State::default());
    state.set("a", Tensor::scalar(7i64));
    state.store_in(&mut graph).unwrap();
    assert_eq!(numbers(&State::of(&graph)), [7.0, 3.0]);
}

#[test]
fn a_state_of_the_wrong_type_is_an_error() {
    let mut state = State::default();
    state.set("a", Tensor::scalar(7f32));
    let error =
        Interpreter::new(&fibonacci()).with().state(&mut state, &[]).run(&Tensors::new()).unwrap_err();
    assert_eq!(error.to_string(), "`a` must be i64[], but is f32[]");
}

#[test]
fn a_false_condition_skips_its_work_and_a_failed_run_commits_nothing() {
    let interpreter = Interpreter::new(&build(|b| {
        let (step, quotient) = (counter(b, "step", 0), counter(b, "quotient", 12));
        b.update("train", step, step + 1.0);
        // This fails if it is computed in the first step.
        b.update_if(flag(b), "train", quotient, quotient / step);
        step
    }));
    let mut state = State::of(interpreter.graph());
    for (flag, succeeds, after) in [
        (true, false, [12.0, 0.0]),
        (false, true, [12.0, 1.0]),
        (false, true, [12.0, 2.0]),
        (true, true, [6.0, 3.0]),
    ] {
        let result =
            interpreter.with().state(&mut state, &["train"]).run(&named([("flag", Tensor::scalar(flag))]));
        assert_eq!((result.is_ok(), numbers(&state)), (succeeds, after.to_vec()));
    }
}

#[test]
fn a_switch_does_not_compute_its_dead_side() {
    type Condition = for<'b> fn(&'b Builder) -> Expr<'b>;
    let conditions: [(Condition, _); 4] = [
        (|b| counter(b, "step", 0).less(5.0), ("step", Tensor::scalar(5i64))),
        (|b| b.variable("warm", Tensor::scalar(true)), ("warm", Tensor::scalar(false))),
        (flag, ("flag", Tensor::scalar(false))),
        (|b| flag(b).apply(OpKind::Not), ("flag", Tensor::scalar(true))),
    ];
    for (condition, falsifying) in conditions {
        let interpreter = Interpreter::new(&build(|b| {
            let zero = counter(b, "zero", 0);
            condition(b).switch(1.0 / zero, zero + 7.0)
        }));
        let outputs = interpreter.run(&named([falsifying]));
        assert_eq!(outputs.ok(), Some(named([("y", Tensor::scalar(7i64))])), "{}", interpreter.graph());
    }
}

#[test]
fn a_switch_may_depend_on_the_data() {
    let interpreter = Interpreter::new(&build(|b| {
        let x = b.input("x", Fact::new(DType::F32, [2]));
        x.sum(&[]).greater(0.0).switch(x * 2.0, -x)
    }));
    for (x, y) in [([1f32, 2.0], [2f32, 4.0]), ([1.0, -2.0], [-1.0, 2.0])] {
        assert_eq!(interpreter.run(&named([("x", Tensor::vector(x))])).unwrap()["y"], Tensor::vector(y));
    }
}
