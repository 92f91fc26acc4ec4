//! Reading and making tensors of any element type.
//!
//! Numbers pass through one of two wide types, `f64` and `i128`, which hold every element exactly.
//! Code that uses these is written and compiled once for all element types.

use half::f16;

use super::element::{Number, with_element};
use super::{DType, Tensor};
use crate::{Error, Result, file};

impl Tensor {
    /// The elements as `f64`, whatever their numeric type.
    pub fn to_floats(&self) -> Result<Vec<f64>> {
        with_element!(self.dtype,
            T => Ok(self.as_slice::<T>()?.iter().map(|x| x.to_float()).collect()),
            _ => Ok(self.unpack()?.map(f64::from).collect()))
    }

    /// The elements as `i128`. Floats are truncated.
    #[doc(hidden)]
    pub fn to_ints(&self) -> Result<Vec<i128>> {
        with_element!(self.dtype,
            T => Ok(self.as_slice::<T>()?.iter().map(|x| x.to_int()).collect()),
            _ => Ok(self.unpack()?.map(i128::from).collect()))
    }

    /// A tensor of `dtype`, with each value rounded to a float type or truncated to an integer type.
    #[doc(hidden)]
    pub fn from_floats(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Self> {
        with_element!(dtype,
            T => Self::new(shape, values.iter().map(|&x| T::from_float(x)).collect()),
            _ => Self::pack(dtype, shape, values.iter().map(|&x| x as i128)))
    }

    /// A tensor of `dtype`. Values that do not fit an integer type wrap around.
    #[doc(hidden)]
    pub fn from_ints(dtype: DType, shape: &[usize], values: &[i128]) -> Result<Self> {
        with_element!(dtype,
            T => Self::new(shape, values.iter().map(|&x| T::from_int(x)).collect()),
            _ => Self::pack(dtype, shape, values.iter().copied()))
    }

    /// A tensor that holds `value` everywhere.
    pub fn full(dtype: DType, shape: &[usize], value: f64) -> Result<Self> {
        let count = Self::count(shape)?;
        with_element!(dtype,
            T => Self::new(shape, vec![T::from_float(value); count]),
            _ => Self::pack(dtype, shape, std::iter::repeat_n(value as i128, count)))
    }

    /// The elements converted as ONNX's Cast does.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        match self.dtype {
            same if same == dtype => Ok(self.clone()),
            // Whole weights take these ways, and would need many times their size in a wide type.
            DType::F16 if dtype == DType::F32 => Self::new(
                &self.shape,
                self.bytes().as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect(),
            ),
            DType::F32 if dtype == DType::F16 => Self::new(
                &self.shape,
                self.bytes().as_chunks().0.iter().map(|&x| f16::from_f32(f32::from_le_bytes(x))).collect(),
            ),
            DType::I4 | DType::U4 if dtype == DType::I8 => Self::new(&self.shape, self.unpack()?.collect()),
            DType::I8 if matches!(dtype, DType::I4 | DType::U4) => {
                Self::pack(dtype, &self.shape, self.as_slice::<i8>()?.iter().map(|&x| x.into()))
            }
            DType::I64 | DType::U64 => Self::from_ints(dtype, &self.shape, &self.to_ints()?),
            // The standard leaves this open. onnxruntime rounds to integers below 8 bits, and truncates to others.
            _ if dtype.int_range().is_some() && dtype.bits() < 8 => {
                let rounded: Vec<_> = self.to_floats()?.into_iter().map(f64::round).collect();
                Self::from_floats(dtype, &self.shape, &rounded)
            }
            _ => Self::from_floats(dtype, &self.shape, &self.to_floats()?),
        }
    }

    /// The only element, as `f64`.
    pub fn item(&self) -> Result<f64> {
        Ok(self.reshape(&[])?.to_floats()?[0])
    }

    /// Whether no element is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        match self.dtype {
            // Bytes need no aligned copy, and without an early exit the loop is vectorised.
            DType::F32 => file::pieces(self.bytes()).all(|piece| {
                piece.as_chunks().0.iter().fold(true, |finite, &x| finite & f32::from_le_bytes(x).is_finite())
            }),
            float if float.is_float() => self.to_floats().is_ok_and(|all| all.iter().all(|x| x.is_finite())),
            _ => true,
        }
    }

    /// How many elements are 0. That includes -0.0, and no NaN or subnormal number.
    pub fn count_zeros(&self) -> Result<usize> {
        /// Works on the bytes, so that a mapped weight is not copied to align it.
        fn count<const N: usize>(bytes: &[u8], sign: u8) -> usize {
            let is_zero = |element: &[u8; N]| match element.as_slice().try_into() {
                // As a whole word, the usual case is vectorised.
                Ok(word) => u32::from_le_bytes(word) & !(u32::from(sign) << 24) == 0,
                Err(_) => element[N - 1] & !sign == 0 && element[..N - 1].iter().all(|&byte| byte == 0),
            };
            let count = |piece: &[u8]| {
                piece.as_chunks().0.iter().fold(0u32, |zeros, x| zeros.wrapping_add(is_zero(x).into()))
            };
            file::pieces(bytes).map(|piece| count(piece) as usize).sum()
        }
        let sign = if self.dtype.is_float() { 0x80 } else { 0 };
        with_element!(self.dtype,
            T => Ok(count::<{ size_of::<T>() }>(self.bytes(), sign)),
            _ => Ok(self.unpack()?.filter(|&x| x == 0).count()))
    }

    /// The elements at these row-major positions, in `shape`. The positions must be in range.
    #[doc(hidden)]
    pub fn take(&self, shape: &[usize], positions: &[usize]) -> Result<Self> {
        fn pick<T: Clone>(from: &[T], positions: &[usize]) -> Vec<T> {
            positions.iter().map(|&at| from[at].clone()).collect()
        }
        with_element!(self.dtype,
        T => Self::new(shape, pick(self.as_slice::<T>()?, positions)),
        _ => match self.strings() {
            Some(strings) => Self::from_strings(shape, pick(strings, positions)),
            None => Self::from_ints(self.dtype, shape, &pick(&self.to_ints()?, positions)),
        })
    }

    /// The elements as text, unless there are more than `most` or they are no numbers.
    pub(crate) fn preview(&self, most: usize) -> Option<String> {
        let list = match self.dtype {
            _ if self.len() > most => return None,
            DType::F64 => format!("{:?}", self.to_floats().ok()?),
            float if float.is_float() => format!("{:?}", self.cast(DType::F32).ok()?.as_slice::<f32>().ok()?),
            _ => format!("{:?}", self.to_ints().ok()?),
        };
        Some(if self.rank() == 0 { list.trim_matches(['[', ']']).to_owned() } else { list })
    }

    /// The elements of a 2- or 4-bit integer tensor.
    fn unpack(&self) -> Result<impl Iterator<Item = i8>> {
        let (bits, least) = packed(self.dtype)?;
        let bytes = self.bytes();
        let (least, mask) = (least as i8, (1 << bits) - 1);
        Ok((0..self.len()).map(move |i| {
            (((bytes[i * bits / 8] >> (i * bits % 8)) as i8).wrapping_sub(least) & mask) + least
        }))
    }

    fn pack(dtype: DType, shape: &[usize], values: impl ExactSizeIterator<Item = i128>) -> Result<Self> {
        let (bits, _) = packed(dtype)?;
        let mut bytes = vec![0u8; (values.len() * bits).div_ceil(8)];
        for (i, value) in values.enumerate() {
            bytes[i * bits / 8] |= (value as u8 & ((1 << bits) - 1)) << (i * bits % 8);
        }
        Self::from_bytes(dtype, shape, bytes.into())
    }
}

/// The width and the least value of an integer type below 8 bits.
fn packed(dtype: DType) -> Result<(usize, i128)> {
    let (least, _) = dtype.int_range().ok_or(Error::ElementType { expected: "numbers", found: dtype })?;
    Ok((dtype.bits(), least))
}
