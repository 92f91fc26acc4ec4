//! Patterns: what a rule looks for, written as the expression that it would compute.
//!
//! - A name captures a value. Where it comes twice, it must be the same value.
//! - The operands of commutative ops match either way round.
//! - A number matches a constant of one element that has that value, to the precision of its type.
//! - What a match computes on the way must have no reader outside it, unless it is [`shared`](Pattern::shared).
//!
//! Where the ops are in place and something else fails, the answer says what:
//!
//! ```
//! # use regraft_graph::{Builder, DType, Fact, OpKind, Skip, pattern::any};
//! let b = Builder::new();
//! let x = b.input("x", Fact::new(DType::F32, [4]));
//! b.output("y", (x * 1.5).sigmoid() * x);
//! let graph = b.finish()?;
//!
//! let quick_gelu = any("x") * (any("x") * 1.702).apply(OpKind::Sigmoid);
//! let missed = quick_gelu.matches(graph.node_named("y")?).unwrap_err();
//! assert_eq!(missed, Skip::because("`constant` is not the constant 1.702"));
//! # Ok::<(), regraft_graph::Error>(())
//! ```

mod matcher;

use std::fmt;
use std::sync::Arc;

pub use matcher::Match;

use crate::ops::View;
use crate::{Attr, OpKind, Value};

/// A description of a value by the ops that compute it. Operators and methods on it describe more ops.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pattern(Arc<Form>);

#[derive(Debug)]
enum Form {
    Any,
    Number(f64),
    Op { kind: OpKind, inputs: Vec<Pattern>, allows_more: bool },
    Either(Pattern, Pattern),
    Named(Pattern, &'static str),
    When(Pattern, Condition),
    Shared(Pattern),
}

struct Condition {
    what: Arc<str>,
    holds: Box<dyn Fn(Value<'_>) -> bool + Send + Sync>,
}

/// Any value, captured as `name`.
pub fn any(name: &'static str) -> Pattern {
    Pattern::of(Form::Any).named(name)
}

/// A value that is the same in every run, captured as `name`.
pub fn constant(name: &'static str) -> Pattern {
    any(name).when("a constant", |value| value.constant().is_some())
}

/// A value that no input affects, captured as `name`: a constant, or a masked, trainable or quantized weight.
pub fn weight(name: &'static str) -> Pattern {
    any(name).when("a weight", |value| value.is_static())
}

/// The first output of a node with exactly these inputs. An op of your own is known by its domain and name.
pub fn op(kind: OpKind, inputs: impl IntoIterator<Item = Pattern>) -> Pattern {
    Pattern::of(Form::Op { kind, inputs: inputs.into_iter().collect(), allows_more: false })
}

/// As [`op`], but the node may have further inputs, such as a bias, bounds or axes.
pub fn op_with_more(kind: OpKind, inputs: impl IntoIterator<Item = Pattern>) -> Pattern {
    Pattern::of(Form::Op { kind, inputs: inputs.into_iter().collect(), allows_more: true })
}

impl Pattern {
    fn of(form: Form) -> Self {
        Self(Arc::new(form))
    }

    /// An op that has this as its only input.
    pub fn apply(self, kind: OpKind) -> Self {
        op(kind, [self])
    }

    /// Captures the value as `name`.
    pub fn named(self, name: &'static str) -> Self {
        Self::of(Form::Named(self, name))
    }

    /// This, or else `other`.
    pub fn or(self, other: Self) -> Self {
        Self::of(Form::Either(self, other))
    }

    /// Adds a condition on the value. If it fails, the reason is that the value "is not `what`".
    pub fn when(self, what: &'static str, holds: impl Fn(Value<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.only(what, holds)
    }

    /// Requires the op to have this attribute written out. [`whose`](Self::whose) also knows the defaults.
    pub fn with(self, attribute: &'static str, value: impl Into<Attr>) -> Self {
        let wanted = value.into();
        self.only(&format!("from an op whose `{attribute}` is {wanted:?}"), move |value| {
            value.producer().is_some_and(|node| node.op().attr(attribute) == Some(&wanted))
        })
    }

    /// Adds a condition on the op's settings, as in `whose("one group", |conv: Conv| conv.groups == 1)`.
    pub fn whose<V: View>(self, what: &str, holds: impl Fn(V) -> bool + Send + Sync + 'static) -> Self {
        self.only(&format!("from an op with {what}"), move |value| {
            value.producer().is_some_and(|node| node.view().is_ok_and(&holds))
        })
    }

    fn only(self, what: &str, holds: impl Fn(Value<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self::of(Form::When(self, Condition { what: what.into(), holds: Box::new(holds) }))
    }

    /// Lets the rest of the graph read what this computes. Its nodes then outlive the rewrite.
    pub fn shared(self) -> Self {
        Self::of(Form::Shared(self))
    }
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        Self::of(Form::Number(number))
    }
}

macro_rules! operators {
    ($($kind:ident $method:ident),+) => {$(
        impl<T: Into<Pattern>> std::ops::$kind<T> for Pattern {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                op(OpKind::$kind, [self, other.into()])
            }
        }

        impl std::ops::$kind<Pattern> for f64 {
            type Output = Pattern;

            fn $method(self, other: Pattern) -> Pattern {
                op(OpKind::$kind, [self.into(), other])
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}
