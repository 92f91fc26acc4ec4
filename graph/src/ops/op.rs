//! An op: a kind, and attributes as they were written.

use super::OpKind;
use crate::def::Residue;
use crate::{ScopeId, Tensor};

/// What a node computes.
///
/// ```
/// # use regraft_graph::{Op, OpKind};
/// let op = Op::new(OpKind::MaxPool).with("kernel_shape", [2, 2]).with("ceil_mode", 1);
/// assert_eq!(op.ints("kernel_shape"), Some(&[2, 2][..]));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Op {
    kind: OpKind,
    attrs: Vec<(String, Attr)>,
}

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the types say it")]
pub enum Attr {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
    Floats(Vec<f32>),
    String(String),
    Strings(Vec<String>),
    Tensor(Tensor),
    Graph(ScopeId),
    Graphs(Vec<ScopeId>),
    /// A kind of attribute that only its file format understands.
    #[doc(hidden)]
    Opaque(Residue),
}

impl Op {
    /// An op without attributes.
    pub fn new(kind: OpKind) -> Self {
        Self { kind, attrs: Vec::new() }
    }

    /// The op with one attribute set.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Attr>) -> Self {
        match self.attrs.iter_mut().find(|(key, _)| key == name) {
            Some((_, old)) => *old = value.into(),
            None => self.push(name.to_owned(), value.into()),
        }
        self
    }

    /// An op of another kind with the same attributes.
    #[must_use]
    pub fn with_kind(self, kind: OpKind) -> Self {
        Self { kind, ..self }
    }

    /// The op with one attribute removed.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.attrs.retain(|(key, _)| key != name);
        self
    }

    pub(crate) fn push(&mut self, name: String, value: Attr) {
        self.attrs.push((name, value));
    }

    pub(crate) fn move_subgraphs(&mut self, to: impl Fn(ScopeId) -> ScopeId) {
        for (_, attr) in &mut self.attrs {
            match attr {
                Attr::Graph(scope) => *scope = to(*scope),
                Attr::Graphs(scopes) => scopes.iter_mut().for_each(|scope| *scope = to(*scope)),
                _ => {}
            }
        }
    }

    /// Its kind.
    pub fn kind(&self) -> &OpKind {
        &self.kind
    }

    /// Its attributes, in the order written.
    pub fn attrs(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.attrs.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// One attribute.
    pub fn attr(&self, name: &str) -> Option<&Attr> {
        self.attrs().find(|&(key, _)| key == name).map(|(_, value)| value)
    }

    /// An integer attribute.
    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attr::Int(value) = self.attr(name)? { Some(*value) } else { None }
    }

    /// An attribute that is a list of integers.
    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attr::Ints(values) = self.attr(name)? { Some(values) } else { None }
    }

    /// A float attribute.
    pub fn float(&self, name: &str) -> Option<f32> {
        if let Attr::Float(value) = self.attr(name)? { Some(*value) } else { None }
    }

    /// An attribute that is a list of floats.
    pub fn floats(&self, name: &str) -> Option<&[f32]> {
        if let Attr::Floats(values) = self.attr(name)? { Some(values) } else { None }
    }

    /// A string attribute.
    pub fn string(&self, name: &str) -> Option<&str> {
        if let Attr::String(value) = self.attr(name)? { Some(value) } else { None }
    }

    /// A tensor attribute.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        if let Attr::Tensor(value) = self.attr(name)? { Some(value) } else { None }
    }

    /// Whether an integer attribute is there and not 0.
    pub(crate) fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    /// The subgraphs among its attributes.
    pub fn subgraphs(&self) -> impl Iterator<Item = ScopeId> {
        self.attrs().flat_map(|(_, attr)| attr.subgraphs()).copied()
    }
}

impl Attr {
    pub(crate) fn subgraphs(&self) -> &[ScopeId] {
        match self {
            Self::Graph(scope) => std::slice::from_ref(scope),
            Self::Graphs(scopes) => scopes,
            _ => &[],
        }
    }
}

impl From<OpKind> for Op {
    fn from(kind: OpKind) -> Self {
        Self::new(kind)
    }
}

macro_rules! attrs_from {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

attrs_from!(i64 => Int, bool => Int, Vec<i64> => Ints, &[i64] => Ints);
attrs_from!(f32 => Float, Vec<f32> => Floats, &[f32] => Floats);
attrs_from!(&str => String, Tensor => Tensor);

impl<const N: usize> From<[i64; N]> for Attr {
    fn from(values: [i64; N]) -> Self {
        Self::Ints(values.into())
    }
}

impl<const N: usize> From<[f32; N]> for Attr {
    fn from(values: [f32; N]) -> Self {
        Self::Floats(values.into())
    }
}
