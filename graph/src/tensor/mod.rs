//! Immutable tensors, whose elements are shared between copies.

mod convert;
mod dtype;
mod element;

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use ndarray::{Array, ArrayD, ArrayView, ArrayViewD, Dimension};

pub use dtype::DType;
pub use element::Element;

use crate::{Error, Result};

/// An immutable array in row-major order. A clone shares the elements.
///
/// Tensors are equal when their types, shapes and bits are: a NaN equals itself, and -0.0 is not 0.0.
///
/// ```
/// # use regraft_graph::{DType, Tensor};
/// let tensor = Tensor::from_fn(&[2, 2], |i| i as f32);
/// assert_eq!((tensor.dtype(), tensor.shape()), (DType::F32, &[2, 2][..]));
/// assert_eq!(tensor.cast(DType::I64)?.as_slice::<i64>()?, [0, 1, 2, 3]);
/// # Ok::<(), regraft_graph::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Arc<[usize]>,
    data: Arc<TensorData>,
}

enum TensorData {
    /// The elements from `start` on, and perhaps more: the interpreter aligns and reuses buffers.
    Owned {
        buffer: Box<dyn Storage>,
        start: usize,
    },
    /// Often part of a mapped file, and then seldom aligned: the first typed use makes the copy.
    Shared {
        bytes: Bytes,
        aligned: OnceLock<Vec<u64>>,
    },
    Strings(Vec<Bytes>),
}

trait Storage: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Element> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Tensor {
    /// A tensor of these elements. Fails unless they fill the shape.
    pub fn new<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        check_length(T::DTYPE, shape, Self::count(shape)?, elements.len(), "elements")?;
        Ok(Self::from_buffer(shape, elements))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::from_buffer(&[], vec![value])
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(elements: impl Into<Vec<T>>) -> Self {
        let elements = elements.into();
        Self::from_buffer(&[elements.len()], elements)
    }

    /// A tensor whose `i`-th element in row-major order is `element(i)`.
    pub fn from_fn<T: Element>(shape: &[usize], element: impl FnMut(usize) -> T) -> Self {
        Self::from_buffer(shape, (0..shape.iter().product()).map(element).collect())
    }

    /// A tensor over the front of `buffer`, which must be long enough.
    #[doc(hidden)]
    pub fn from_buffer<T: Element>(shape: &[usize], buffer: Vec<T>) -> Self {
        Self::from_buffer_at(shape, buffer, 0)
    }

    /// A tensor over `buffer` from `start` on.
    #[doc(hidden)]
    pub fn from_buffer_at<T: Element>(shape: &[usize], buffer: Vec<T>, start: usize) -> Self {
        assert!(buffer[start..].len() >= shape.iter().product(), "the buffer is shorter than the tensor");
        let data = Arc::new(TensorData::Owned { buffer: Box::new(buffer), start });
        Self { dtype: T::DTYPE, shape: shape.into(), data }
    }

    /// A tensor over little-endian bytes, without a copy. Elements below 8 bits are packed, lowest first.
    #[doc(hidden)]
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Self> {
        if dtype.bits() == 0 {
            return Err(Error::ElementType { expected: "numbers", found: dtype });
        }
        check_length(dtype, shape, (Self::count(shape)? * dtype.bits()).div_ceil(8), bytes.len(), "bytes")?;
        if dtype == DType::Bool {
            return Ok(Self::from_fn(shape, |i| bytes[i] != 0));
        }
        let data = Arc::new(TensorData::Shared { bytes, aligned: OnceLock::new() });
        Ok(Self { dtype, shape: shape.into(), data })
    }

    /// A tensor of byte strings.
    #[doc(hidden)]
    pub fn from_strings(shape: &[usize], strings: Vec<Bytes>) -> Result<Self> {
        check_length(DType::String, shape, Self::count(shape)?, strings.len(), "elements")?;
        Ok(Self { dtype: DType::String, shape: shape.into(), data: Arc::new(TensorData::Strings(strings)) })
    }

    /// The number of elements in `shape`, or an error if arithmetic on its sizes could overflow.
    #[doc(hidden)]
    pub fn count(shape: &[usize]) -> Result<usize> {
        let bound = shape.iter().try_fold(256usize, |bound, &size| bound.checked_mul(size.max(1)));
        bound.map(|_| shape.iter().product()).ok_or_else(|| Error::TooLarge(shape.to_vec()))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements as little-endian bytes; none for strings.
    pub fn bytes(&self) -> &[u8] {
        match &*self.data {
            TensorData::Owned { buffer, start } => {
                let size = self.dtype.bits() / 8;
                &buffer.bytes()[start * size..][..self.len() * size]
            }
            TensorData::Shared { bytes, .. } => bytes,
            TensorData::Strings(_) => &[],
        }
    }

    /// The elements of a string tensor.
    #[doc(hidden)]
    pub fn strings(&self) -> Option<&[Bytes]> {
        if let TensorData::Strings(strings) = &*self.data { Some(strings) } else { None }
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if self.dtype != T::DTYPE {
            return Err(Error::ElementType { expected: T::NAME, found: self.dtype });
        }
        let bytes = match &*self.data {
            _ if self.is_empty() => return Ok(&[]),
            TensorData::Shared { bytes, aligned } if !bytes.as_ptr().cast::<T>().is_aligned() => {
                let words = aligned.get_or_init(|| bytemuck::pod_collect_to_vec(bytes));
                &bytemuck::cast_slice(words)[..bytes.len()]
            }
            _ => self.bytes(),
        };
        Ok(bytemuck::checked::cast_slice(bytes))
    }

    /// A part of [`as_slice`](Self::as_slice), for one use: the copy that aligns a mapped tensor is not kept.
    #[doc(hidden)]
    pub fn floats_once(&self, range: Range<usize>) -> Result<Cow<'_, [f32]>> {
        match &*self.data {
            TensorData::Shared { bytes, aligned } if self.dtype == DType::F32 && aligned.get().is_none() => {
                let elements = &bytes.as_chunks().0[range];
                let copy = || elements.iter().map(|&x| f32::from_le_bytes(x)).collect();
                Ok(bytemuck::try_cast_slice(elements).map_or_else(|_| copy(), Cow::Borrowed))
            }
            _ => Ok(Cow::Borrowed(&self.as_slice()?[range])),
        }
    }

    /// The elements as an ndarray view, without a copy.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.as_slice()?)
            .map_err(|_| Error::TooLarge(self.shape.to_vec()))
    }

    /// The elements as an ndarray. They are copied only if another tensor or a file shares them.
    pub fn into_array<T: Element>(self) -> Result<ArrayD<T>> {
        let (shape, len) = (self.shape.to_vec(), self.len());
        let (mut elements, start) =
            self.into_buffer().or_else(|shared| shared.as_slice().map(|all| (all.to_vec(), 0)))?;
        elements.truncate(start + len);
        elements.drain(..start);
        ArrayD::from_shape_vec(shape.as_slice(), elements).map_err(|_| Error::TooLarge(shape))
    }

    /// The whole buffer and where the elements start in it, if this tensor alone owns it.
    #[doc(hidden)]
    pub fn into_buffer<T: Element>(mut self) -> Result<(Vec<T>, usize), Self> {
        if let Some(TensorData::Owned { buffer, start }) = Arc::get_mut(&mut self.data)
            && let Some(elements) = (buffer.as_mut() as &mut dyn Any).downcast_mut::<Vec<T>>()
        {
            return Ok((std::mem::take(elements), *start));
        }
        Err(self)
    }

    /// The same elements in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_length(self.dtype, shape, Self::count(shape)?, self.len(), "elements")?;
        Ok(Self { dtype: self.dtype, shape: shape.into(), data: self.data.clone() })
    }

    /// Whether both tensors use the same memory.
    pub fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.data, &other.data)
    }
}

fn check_length(
    dtype: DType,
    shape: &[usize],
    needed: usize,
    found: usize,
    unit: &'static str,
) -> Result<()> {
    if needed == found {
        Ok(())
    } else {
        Err(Error::Length { dtype, shape: shape.to_vec(), needed, found, unit })
    }
}

/// Takes the array's buffer, without a copy if the array is in standard layout.
impl<T: Element, D: Dimension> From<Array<T, D>> for Tensor {
    fn from(array: Array<T, D>) -> Self {
        let shape = array.shape().to_vec();
        if !array.is_standard_layout() {
            return Self::from_buffer(&shape, array.iter().copied().collect());
        }
        let (buffer, start) = array.into_raw_vec_and_offset();
        Self::from_buffer_at(&shape, buffer, start.unwrap_or(0))
    }
}

/// A vector.
impl<T: Element> From<Vec<T>> for Tensor {
    fn from(elements: Vec<T>) -> Self {
        Self::vector(elements)
    }
}

/// A vector.
impl<T: Element, const N: usize> From<[T; N]> for Tensor {
    fn from(elements: [T; N]) -> Self {
        Self::vector(elements)
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> From<ArrayView<'_, T, D>> for Tensor {
    fn from(view: ArrayView<'_, T, D>) -> Self {
        Self::from_buffer(view.shape(), view.iter().copied().collect())
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
            && (self.shares_memory_with(other)
                || (self.bytes(), self.strings()) == (other.bytes(), other.strings()))
    }
}

impl Eq for Tensor {}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        match self.preview(16) {
            Some(elements) => write!(f, " {elements}"),
            None => Ok(()),
        }
    }
}
