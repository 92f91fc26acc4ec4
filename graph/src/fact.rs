//! What is known of a value before the graph runs.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DType, Dim, Tensor};

/// The element type, shape and contents of a value, as far as they are known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    dtype: DType,
    shape: Option<Arc<[Dim]>>,
    #[serde(skip)]
    contents: Contents,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Contents {
    #[default]
    Unknown,
    /// The elements of a small integer tensor, which is how shape arithmetic folds.
    Symbolic(Vec<Dim>),
    Constant(Tensor),
}

/// The highest rank. It is NumPy's too, and keeps the work on a shape small.
pub(crate) const MOST_AXES: usize = 64;

/// The longest integer tensor whose elements are followed one by one.
const MOST_ELEMENTS: usize = 64;

impl Fact {
    /// A tensor of this type and shape.
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self { dtype, shape: Some(shape.into_iter().map(Into::into).collect()), contents: Contents::Unknown }
    }

    /// A tensor of this type, whose rank is unknown without a shape.
    pub fn shaped(dtype: DType, shape: Option<Vec<Dim>>) -> Self {
        Self { dtype, shape: shape.map(Arc::from), contents: Contents::Unknown }
    }

    /// A tensor with the type and shape of `tensor`, and any contents.
    pub fn like(tensor: &Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape().iter().copied())
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dims, if the rank is known.
    pub fn shape(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    /// The number of axes, if it is known.
    pub fn rank(&self) -> Option<usize> {
        self.shape().map(<[Dim]>::len)
    }

    /// The shape, if every dim is a number.
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.shape()?.iter().map(Dim::size).collect()
    }

    /// The tensor, if it is the same in every run.
    pub fn constant(&self) -> Option<&Tensor> {
        if let Contents::Constant(tensor) = &self.contents { Some(tensor) } else { None }
    }

    pub(crate) fn has_contents(&self) -> bool {
        !matches!(self.contents, Contents::Unknown)
    }

    /// The type and shape alone.
    #[doc(hidden)]
    pub fn without_contents(&self) -> Self {
        Self { dtype: self.dtype, shape: self.shape.clone(), contents: Contents::Unknown }
    }

    /// Whether one tensor can have the types and shapes of both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let dtypes = [self.dtype, other.dtype];
        let shapes_agree =
            |(a, b): (&[Dim], &[Dim])| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.may_equal(b));
        (dtypes[0] == dtypes[1] || dtypes.contains(&DType::Unknown))
            && self.shape().zip(other.shape()).is_none_or(shapes_agree)
    }

    /// Takes the element type and the rank from `hint` where they are unknown.
    ///
    /// Sizes are never taken: files often declare ones that held only for the traced input.
    pub(crate) fn or_hint(mut self, hint: &Self) -> Self {
        if self.dtype == DType::Unknown {
            self.dtype = hint.dtype;
        }
        self.shape = self.shape.or_else(|| Some(vec![Dim::Unknown; hint.rank()?].into()));
        self
    }

    /// Gives each unknown size a name of its own, given the id of the value that has this fact.
    pub(crate) fn with_named_sizes(mut self, value: u64) -> Self {
        let dims = self.shape.iter_mut().filter(|dims| dims.contains(&Dim::Unknown)).flat_map(Arc::make_mut);
        for (axis, dim) in dims.enumerate().filter(|(_, dim)| **dim == Dim::Unknown) {
            *dim = Dim::made_up(value, axis);
        }
        self
    }

    /// The type and the shape as a file or another graph can declare them: without made-up names.
    #[doc(hidden)]
    pub fn declarable(&self) -> Self {
        let public = |dim: &Dim| if dim.is_nameless() { Dim::Unknown } else { dim.clone() };
        Self::shaped(self.dtype, self.shape().map(|dims| dims.iter().map(public).collect()))
    }

    /// The type and shape of a value that is either of the two.
    pub(crate) fn join(&self, other: &Self) -> Self {
        let shapes = self.shape().zip(other.shape()).filter(|(a, b)| a.len() == b.len());
        let common = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::Unknown };
        let dtype = if self.dtype == DType::Unknown { other.dtype } else { self.dtype };
        Self::shaped(dtype, shapes.map(|(a, b)| a.iter().zip(b).map(common).collect()))
    }

    /// The elements of a small integer or boolean tensor, each as far as it is known.
    #[doc(hidden)]
    pub fn elements(&self) -> Option<Vec<Dim>> {
        matches!(self.dtype, DType::I64 | DType::I32 | DType::Bool).then_some(())?;
        let count = Dim::product(self.shape()?).size().filter(|&count| count <= MOST_ELEMENTS)?;
        Some(match &self.contents {
            Contents::Unknown => vec![Dim::Unknown; count],
            Contents::Symbolic(elements) => elements.clone(),
            Contents::Constant(tensor) => {
                tensor.to_ints().ok()?.iter().map(|&x| Dim::Fixed(x as i64)).collect()
            }
        })
    }

    /// Adds the elements of a small integer tensor. If all are numbers, the fact is a constant.
    pub(crate) fn with_elements(mut self, elements: Option<Vec<Dim>>) -> Self {
        let fits = |elements: &Vec<Dim>| self.elements().is_some_and(|own| own.len() == elements.len());
        let (Some(elements), Some(sizes)) = (elements.filter(fits), self.sizes()) else { return self };
        let numbers: Option<Vec<i128>> = elements.iter().map(|dim| dim.number().map(i128::from)).collect();
        let tensor = numbers.and_then(|numbers| Tensor::from_ints(self.dtype, &sizes, &numbers).ok());
        self.contents = tensor.map_or(Contents::Symbolic(elements), Contents::Constant);
        self
    }
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Self {
        let fact = Self::like(&tensor);
        Self { contents: Contents::Constant(tensor), ..fact }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims = self.shape().map(|dims| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "));
        write!(f, "{}[{}]", self.dtype, dims.as_deref().unwrap_or(".."))
    }
}
