//! Parts that tests build their graphs from, and the check of tuned kernels.

use proptest::test_runner::{Config, RngSeed};
use regraft_graph::{Builder, DType, Expr, Fact, Graph, Patch, Tensor};
use regraft_runtime::{Difference, Interpreter, Tensors, Tolerance, gradients, random_inputs};

/// The graph with the inputs that `body` declares, and with its result as the output `y`.
pub fn build(body: impl FnOnce(&Builder) -> Expr<'_>) -> Graph {
    let b = Builder::new();
    b.output("y", body(&b));
    b.finish().unwrap()
}

pub fn input<'b>(b: &'b Builder, name: &str, shape: &[usize]) -> Expr<'b> {
    b.input(name, Fact::new(DType::F32, shape.iter().copied()))
}

/// A constant of irregular numbers in [-1, 1].
pub fn weight<'b>(b: &'b Builder, shape: &[usize]) -> Expr<'b> {
    b.constant(Tensor::from_fn(shape, |i| ((i * i + shape.len()) as f32).sin()))
}

pub fn floats(shape: &[usize], elements: &[f32]) -> Tensor {
    Tensor::new(shape, elements.to_vec()).unwrap()
}

pub fn named<const N: usize>(tensors: [(&str, Tensor); N]) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect()
}

/// The same cases in every run, so that a failure is never a matter of luck.
pub fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Asserts that the tuned kernels compute what the plain ones do, also in buffers that were used before.
#[track_caller]
pub fn check(graph: &Graph) {
    let (plain, tuned) = (Interpreter::plain(graph), Interpreter::new(graph));
    for seed in 0..2 {
        let inputs = random_inputs(graph, 1, seed).unwrap();
        let got = tuned.run(&inputs).unwrap();
        for (name, want) in plain.run(&inputs).unwrap() {
            let difference =
                Difference::between(&name, &want, &got[&name], Tolerance::default().atol(2e-5).rtol(2e-5));
            assert!(difference.agrees, "{difference}\n{graph}");
        }
    }
}

/// As [`check`], and also for the gradient of every input, under an irregular upstream gradient.
#[track_caller]
pub fn check_with_gradients(graph: &Graph) {
    check(graph);
    let inputs: Vec<_> = graph.inputs().map(|input| input.name()).collect();
    let (mut weighted, y) = (graph.copy(), graph.value_named("y").unwrap());
    let patch = Patch::new(&weighted);
    patch.output("weighted", patch.value(y) * input(&patch, "upstream", &y.fact().sizes().unwrap()));
    weighted.apply(patch).unwrap();
    check(&gradients(&weighted, &["weighted"], &inputs).unwrap());
}
