//! Expressions that Python wrote down, built with a builder.

use std::collections::BTreeMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use regraft::{Attr, Builder, DType, Dim, Expr, Fact, Op, OpKind, Operand};
use regraft_graph::ops::Class;

use crate::error::OrRaise;
use crate::graph::Graph;
use crate::parts::Value;
use crate::tensor::Array;

/// One output of an earlier term: that term's place in the list, and the output's.
pub type Place = (usize, usize);

#[derive(FromPyObject)]
pub enum Term {
    #[pyo3(from_item_all)]
    Existing { value: Value },
    #[pyo3(from_item_all)]
    Constant { tensor: Array },
    #[pyo3(from_item_all)]
    Input { input: String, dtype: String, shape: Vec<Size> },
    #[pyo3(from_item_all)]
    Node { op: String, attrs: BTreeMap<String, Attribute>, inputs: Vec<Option<Argument>>, outputs: usize },
    #[pyo3(from_item_all)]
    Call { model: Graph, scope: String, inputs: BTreeMap<String, Place> },
}

#[derive(FromPyObject)]
pub enum Argument {
    Earlier(Place),
    Int(i64),
    Float(f64),
}

#[derive(FromPyObject)]
pub enum Attribute {
    Tensor {
        #[pyo3(item)]
        tensor: Array,
    },
    Int(i64),
    Float(f32),
    String(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Strings(Vec<String>),
}

#[derive(FromPyObject)]
pub enum Size {
    Fixed(usize),
    Named(Option<String>),
}

/// The type that the listing calls `dtype`, with these sizes.
pub fn fact(dtype: &str, shape: &[Size]) -> PyResult<Fact> {
    let known = (1..64).filter_map(DType::from_code).find(|known| known.to_string() == dtype);
    let unknown = || PyValueError::new_err(format!("`{dtype}` is no element type, such as f32 or i64"));
    let dims = shape.iter().map(|size| match size {
        Size::Fixed(size) => Dim::from(*size),
        Size::Named(name) => name.as_deref().map_or(Dim::Unknown, Dim::from),
    });
    Ok(Fact::new(known.ok_or_else(unknown)?, dims))
}

/// The outputs of each term. `existing` brings in a value of the graph that is being rewritten.
pub fn replay<'b>(
    terms: &[Term],
    b: &'b Builder,
    existing: impl Fn(&Value) -> PyResult<Expr<'b>>,
) -> PyResult<Vec<Vec<Expr<'b>>>> {
    let mut built: Vec<Vec<Expr>> = Vec::new();
    for term in terms {
        built.push(match term {
            Term::Existing { value } => vec![existing(value)?],
            Term::Constant { tensor } => vec![b.constant(tensor.0.clone())],
            Term::Input { input, dtype, shape } => vec![b.input(input, fact(dtype, shape)?)],
            Term::Node { op, attrs, inputs, outputs } => {
                let op = operator(op, attrs);
                let inputs = operands(op.kind(), inputs, &built, b);
                b.op_with_outputs(op, inputs, *outputs)
            }
            Term::Call { model, scope, inputs } => {
                let inputs =
                    inputs.iter().map(|(name, &(term, output))| (name.as_str(), built[term][output]));
                let outputs = b.scope(scope, || b.call(&model.inner, inputs));
                model.inner.outputs().map(|output| outputs[output.name]).collect()
            }
        });
    }
    Ok(built)
}

fn operator(name: &str, attrs: &BTreeMap<String, Attribute>) -> Op {
    let kind = match name.rsplit_once('.') {
        Some((domain, name)) => OpKind::parse(domain, name),
        None => OpKind::KNOWN
            .iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(name))
            .cloned()
            .unwrap_or(OpKind::parse("", name)),
    };
    attrs.iter().fold(Op::new(kind), |op, (name, attribute)| {
        let attr = match attribute {
            Attribute::Tensor { tensor } => Attr::Tensor(tensor.0.clone()),
            Attribute::Int(value) => Attr::Int(*value),
            Attribute::Float(value) => Attr::Float(*value),
            Attribute::String(value) => Attr::String(value.clone()),
            Attribute::Ints(values) => Attr::Ints(values.clone()),
            Attribute::Floats(values) => Attr::Floats(values.clone()),
            Attribute::Strings(values) => Attr::Strings(values.clone()),
        };
        op.with(name, attr)
    })
}

/// A number takes the type of the op's data. A whole one is an index, unless the op works element by element.
fn operands<'b>(
    kind: &OpKind,
    inputs: &[Option<Argument>],
    built: &[Vec<Expr<'b>>],
    b: &'b Builder,
) -> Vec<Option<Expr<'b>>> {
    let is_elementwise =
        matches!(kind.class(), Class::Unary | Class::Broadcast | Class::Compare) || *kind == OpKind::Where;
    let data = inputs.iter().skip(usize::from(*kind == OpKind::Where)).find_map(|input| match input {
        Some(Argument::Earlier((term, output))) => Some(built[*term][*output]),
        _ => None,
    });
    let number = |number: f64| match data {
        Some(data) => number.beside(data),
        None => b.constant(regraft::Tensor::scalar(number as f32)),
    };
    let operand = |argument: &Argument| match *argument {
        Argument::Earlier((term, output)) => built[term][output],
        Argument::Int(index) if !is_elementwise => b.constant(regraft::Tensor::scalar(index)),
        Argument::Int(whole) => number(whole as f64),
        Argument::Float(float) => number(float),
    };
    inputs.iter().map(|input| input.as_ref().map(operand)).collect()
}

#[pyfunction]
pub fn build(terms: Vec<Term>, outputs: Vec<(String, Place)>, opset: Option<i64>) -> PyResult<Graph> {
    let b = opset.map_or_else(Builder::new, Builder::with_opset);
    let foreign = |value: &Value| {
        let name = value.get().name().to_owned();
        Err(PyValueError::new_err(format!("`{name}` belongs to another graph; `call` that graph")))
    };
    let built = replay(&terms, &b, foreign)?;
    for (name, (term, output)) in outputs {
        b.output(&name, built[term][output]);
    }
    b.finish().map(Graph::from).or_raise()
}
