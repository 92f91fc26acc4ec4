//! Running two graphs on the same inputs, and finding where they part.

use std::fmt;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use regraft_graph::text::Plain;
use regraft_graph::{DType, Graph, Node, OpKind, Tensor, Value};
use serde::Serialize;

use crate::interpreter::flowing;
use crate::random::uniform;
use crate::{Error, Interpreter, Result, Tensors, gradients};

/// What rounding explains in 16-bit floats, as a share of the largest magnitude.
const F16_ATOL: f64 = 1e-2;
const BF16_ATOL: f64 = 5e-2;

/// How far a float `b` may lie from `a`: `atol + rtol·|a|`. Integers must be equal.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Tolerance {
    atol: f64,
    rtol: f64,
    /// Whether `atol` is a share of the tensor's largest magnitude.
    scaled: bool,
}

impl Default for Tolerance {
    /// `atol` 1e-4 and `rtol` 1e-3.
    fn default() -> Self {
        Self { atol: 1e-4, rtol: 1e-3, scaled: false }
    }
}

impl Tolerance {
    /// What a different order of arithmetic explains: the default, with `atol` as a share of the tensor's
    /// largest magnitude, and more for 16-bit floats.
    pub fn rounding() -> Self {
        Self { scaled: true, ..Self::default() }
    }

    /// As [`rounding`](Self::rounding), for the results of `graph`, which are no finer than the floats that it
    /// computes them in.
    #[doc(hidden)]
    pub fn rounding_in(graph: &Graph) -> Self {
        let results = graph.nodes().filter(|node| *node.kind() != OpKind::Constant).flat_map(Node::outputs);
        let explained = results.flatten().map(|result| match result.fact().dtype() {
            DType::F16 => F16_ATOL,
            DType::BF16 => BF16_ATOL,
            _ => 0.0,
        });
        Self::rounding().atol(explained.fold(Self::default().atol, f64::max))
    }

    /// Sets the absolute part.
    pub fn atol(self, atol: f64) -> Self {
        Self { atol, ..self }
    }

    /// Sets the relative part.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol, ..self }
    }

    /// The error that it allows in every element of `tensor`, however small that is.
    #[doc(hidden)]
    pub fn floor(self, tensor: &Tensor) -> f64 {
        self.parts(tensor.dtype(), &tensor.to_floats().unwrap_or_default()).0
    }

    /// The absolute and the relative part, for a tensor of this type with these elements.
    fn parts(self, dtype: DType, elements: &[f64]) -> (f64, f64) {
        let peak = || elements.iter().filter(|x| x.is_finite()).fold(0.0, |peak, x| x.abs().max(peak));
        match (dtype, self.scaled) {
            _ if !dtype.is_float() => (0.0, 0.0),
            (_, false) => (self.atol, self.rtol),
            (DType::F16, _) => (self.atol.max(F16_ATOL) * peak(), self.rtol),
            (DType::BF16, _) => (self.atol.max(BF16_ATOL) * peak(), self.rtol),
            _ => (self.atol * peak(), self.rtol),
        }
    }
}

/// How one value differs between two graphs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The value's name.
    pub name: String,
    /// The largest absolute error. It is infinite if the types or shapes differ, or just one side is NaN.
    pub max_error: f64,
    /// The signal-to-noise ratio in decibels; infinite if the two are equal.
    pub sqnr_db: f64,
    /// Whether every element is within the tolerance.
    pub agrees: bool,
    /// The sums of squares that the ratio is of.
    #[serde(skip)]
    signal: f64,
    #[serde(skip)]
    noise: f64,
}

impl Difference {
    /// How `got` differs from `want`.
    #[doc(hidden)]
    pub fn between(name: &str, want: &Tensor, got: &Tensor, tolerance: Tolerance) -> Self {
        let alike = (want.dtype(), want.shape()) == (got.dtype(), got.shape());
        let (true, Ok(wanted), Ok(found)) = (alike, want.to_floats(), got.to_floats()) else {
            return if want == got { Self::new(name, 0.0, 0.0, 0.0, true) } else { Self::total(name) };
        };
        let (atol, rtol) = tolerance.parts(want.dtype(), &wanted);
        let (mut max_error, mut signal, mut noise) = (0f64, 0.0, 0.0);
        let mut agrees = want.dtype().is_float() || want == got;
        for (a, b) in wanted.into_iter().zip(found) {
            let error = match (a - b).abs() {
                _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
                error if error.is_nan() => f64::INFINITY,
                error => error,
            };
            let size = if a.is_finite() { a.abs() } else { 0.0 };
            agrees &= error <= atol + rtol * size;
            (max_error, signal, noise) = (max_error.max(error), signal + size * size, noise + error * error);
        }
        Self::new(name, max_error, signal, noise, agrees)
    }

    fn new(name: &str, max_error: f64, signal: f64, noise: f64, agrees: bool) -> Self {
        let sqnr_db = if noise == 0.0 { f64::INFINITY } else { 10.0 * (signal / noise).log10() };
        Self { name: name.to_owned(), max_error, sqnr_db, agrees, signal, noise }
    }

    /// The difference over the elements of both.
    #[doc(hidden)]
    #[must_use]
    pub fn joined(&self, other: &Self) -> Self {
        let (signal, noise) = (self.signal + other.signal, self.noise + other.noise);
        Self::new(&self.name, self.max_error.max(other.max_error), signal, noise, self.agrees && other.agrees)
    }

    /// The difference of a value that has nothing in common with what was wanted.
    #[doc(hidden)]
    pub fn total(name: &str) -> Self {
        Self::new(name, f64::INFINITY, 0.0, f64::INFINITY, false)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.max_error {
            0.0 if self.agrees => write!(f, "{}: equal", self.name),
            f64::INFINITY => write!(f, "{}: another type or shape, or not finite on one side", self.name),
            error => write!(f, "{}: largest error {error:.2e}, SQNR {:.1} dB", self.name, self.sqnr_db),
        }
    }
}

/// The result of [`compare`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Each output, in the first graph's order.
    pub outputs: Vec<Difference>,
    /// If an output differs: the first value that both graphs compute under one name, and that differs.
    pub first: Option<Difference>,
}

impl Comparison {
    #[doc(hidden)]
    pub fn new(outputs: Vec<Difference>, first: Option<Difference>) -> Self {
        Self { outputs, first }
    }

    /// Whether every output is within the tolerance.
    pub fn agrees(&self) -> bool {
        self.outputs.iter().all(|output| output.agrees)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for output in &self.outputs {
            writeln!(f, "{}", Plain(&output.to_string()))?;
        }
        match &self.first {
            Some(first) => writeln!(f, "The models differ, first at {}", Plain(&first.to_string())),
            None => writeln!(f, "The models agree."),
        }
    }
}

/// Runs both graphs on `inputs` and compares their outputs, which must have the same names.
///
/// Outputs that agree only by being mostly NaN are an error.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact};
/// # use regraft_runtime::{Tolerance, compare, random_inputs};
/// let scaled = |factor: f64| {
///     let b = Builder::new();
///     b.output("y", b.input("x", Fact::new(DType::F32, [8])) * factor);
///     b.finish()
/// };
/// let original = scaled(2.0)?;
/// let inputs = random_inputs(&original, 1, 0)?;
/// assert!(compare(&original, &scaled(2.0001)?, &inputs, Tolerance::default())?.agrees());
/// assert!(!compare(&original, &scaled(2.1)?, &inputs, Tolerance::default())?.agrees());
/// # Ok::<(), regraft_runtime::Error>(())
/// ```
pub fn compare(a: &Graph, b: &Graph, inputs: &Tensors, tolerance: Tolerance) -> Result<Comparison> {
    let [names, others] = [a, b].map(|graph| graph.outputs().map(|output| output.name).collect::<Vec<_>>());
    if names.len() != others.len() || !names.iter().all(|name| others.contains(name)) {
        return Err(Error::DifferentOutputs(format!("{names:?}"), format!("{others:?}")));
    }
    let (want, got) = (Interpreter::new(a).run(inputs)?, Interpreter::new(b).run(inputs)?);
    let mut comparison = Comparison { outputs: between(&names, &want, &got, tolerance), first: None };
    if comparison.agrees() {
        return check_numbers(want.values()).map(|()| comparison);
    }
    // An inner value may be dead code that cannot run; the outputs then have to do.
    let names = common_values(a, b);
    let [want, got] = [a, b].map(|graph| Interpreter::new(graph).fetch(inputs, &names).ok());
    let inner = want.zip(got).map(|(want, got)| between(&names, &want, &got, tolerance)).unwrap_or_default();
    comparison.first = inner.iter().chain(&comparison.outputs).find(|value| !value.agrees).cloned();
    Ok(comparison)
}

fn between(
    names: &[impl AsRef<str>],
    want: &Tensors,
    got: &Tensors,
    tolerance: Tolerance,
) -> Vec<Difference> {
    let difference = |name| Difference::between(name, &want[name], &got[name], tolerance);
    names.iter().map(AsRef::as_ref).map(difference).collect()
}

/// Fails if most elements are NaN, since any two graphs that give NaN would count as equal.
pub fn check_numbers<'t>(outputs: impl IntoIterator<Item = &'t Tensor>) -> Result<()> {
    let (mut nans, mut elements) = (0, 0);
    for output in outputs {
        elements += output.len();
        nans +=
            if output.is_finite() { 0 } else { output.to_floats()?.iter().filter(|x| x.is_nan()).count() };
    }
    if 2 * nans > elements { Err(Error::MostlyNan) } else { Ok(()) }
}

/// As [`compare`], and also compares the gradients of the float inputs, as `NAME.grad`.
///
/// An output's upstream gradient is its entry in `upstream`, or else random from `seed`. All ones would test
/// little: through a batch norm in training mode, their gradient is 0.
pub fn compare_gradients(
    a: &Graph,
    b: &Graph,
    inputs: &Tensors,
    upstream: &Tensors,
    seed: u64,
    tolerance: Tolerance,
) -> Result<Comparison> {
    let (mut feeds, mut rng) = (inputs.clone(), Xoshiro256PlusPlus::seed_from_u64(!seed));
    let mut outputs = Interpreter::new(a).run(inputs)?;
    outputs.retain(|_, tensor| tensor.dtype().is_float());
    for (name, output) in &outputs {
        let gradient = upstream.get(name).cloned().unwrap_or_else(|| uniform(output.shape(), &mut rng));
        feeds.insert(format!("{name}.seed"), gradient.cast(output.dtype())?);
    }
    let floats =
        a.inputs().filter(|input| input.fact().dtype().is_float() && inputs.contains_key(input.name()));
    let (of, sources): (Vec<_>, Vec<_>) =
        (outputs.keys().collect(), floats.map(|input| input.name()).collect());
    // The two backward passes name their inner values alike without meaning the same.
    let mut comparison = compare(a, b, inputs, tolerance)?;
    let names: Vec<_> = sources.iter().map(|name| format!("{name}.grad")).collect();
    let [want, got] =
        [a, b].map(|graph| Interpreter::new(&gradients(graph, &of, &sources)?).fetch(&feeds, &names));
    comparison.outputs.extend(between(&names, &want?, &got?, tolerance));
    comparison.first =
        comparison.first.or_else(|| comparison.outputs.iter().find(|output| !output.agrees).cloned());
    Ok(comparison)
}

/// The names of the values that both graphs compute from their inputs, in the order of `a`.
fn common_values<'a>(a: &'a Graph, b: &Graph) -> Vec<&'a str> {
    let flowing = flowing(a);
    let computed = a.nodes().flat_map(Node::outputs).flatten().filter(|value| flowing.contains(&value.id()));
    computed.map(Value::name).filter(|name| b.value_named(name).is_ok()).collect()
}
