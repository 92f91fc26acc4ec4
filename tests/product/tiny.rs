//! Tiny models and made-up samples, for jobs through the library.

use regraft::{Builder, DType, Data, Dim, Expr, Fact, Graph, Job, OpKind, Recipe, Report, Scheme, Tensor};

/// Irregular numbers in (-1, 1), which are the same on every platform.
pub fn noise(shape: &[usize], seed: u64) -> Tensor {
    Tensor::from_fn(shape, |i| {
        let mixed = (i as u64 + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f32 / (1 << 23) as f32 - 1.0
    })
}

pub fn map(tensor: &Tensor, f: impl Fn(usize, f32) -> f32) -> Tensor {
    Tensor::from_fn(tensor.shape(), |i| f(i, tensor.as_slice().unwrap()[i]))
}

/// A model of `x`, whose samples have this shape.
pub fn model(dtype: DType, sample: &[usize], body: impl FnOnce(Expr<'_>) -> Expr<'_>) -> Graph {
    let (b, dims) = (Builder::new(), regraft::dims!["batch"]);
    b.output(
        "y",
        body(b.input("x", Fact::new(dtype, dims.into_iter().chain(sample.iter().copied().map(Dim::from))))),
    );
    b.finish().unwrap()
}

/// A MatMul whose result has this name, and whose weight is `NAME.weight`.
pub fn dense<'b>(x: Expr<'b>, name: &str, shape: [usize; 2]) -> Expr<'b> {
    let weight = map(&noise(&shape, name.bytes().map(u64::from).sum()), |_, w| w / (shape[0] as f32).sqrt());
    x.matmul(x.builder().constant(weight).named(&format!("{name}.weight"))).named(name)
}

/// Three layers from 32 features to 8 scores.
pub fn perceptron() -> Graph {
    model(DType::F32, &[32], |x| {
        dense(dense(dense(x, "a", [32, 64]).tanh(), "b", [64, 64]).tanh(), "c", [64, 8])
    })
}

pub fn data(x: Tensor) -> Data {
    Data::from_arrays([("x", x)])
}

pub fn quantizing(scheme: Scheme) -> Recipe {
    Recipe::default().quantize(scheme)
}

#[track_caller]
pub fn run(model: &Graph, recipe: Recipe, x: &Tensor) -> (Graph, Report) {
    Job::new(recipe).data(data(x.clone())).run(model).unwrap()
}

pub fn sqnr(report: &Report) -> f64 {
    report.fidelity.unwrap().sqnr_db
}

pub fn stored(graph: &Graph, name: &str) -> Tensor {
    graph.value_named(name).unwrap().constant().unwrap().clone()
}

pub fn count(graph: &Graph, kind: OpKind) -> usize {
    graph.nodes().filter(|node| *node.kind() == kind).count()
}
