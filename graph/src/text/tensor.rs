//! Tensors in a RON file, and in the safetensors file beside it.

use bytes::Bytes;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError};
use serde::{Deserialize, Serialize};

use crate::def::{Real, Residue};
use crate::{DType, Error, Result, Tensor};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TensorText {
    dtype: DType,
    shape: Vec<usize>,
    data: Encoding,
}

#[derive(Clone, Serialize, Deserialize)]
enum Encoding {
    Floats(Vec<Real>),
    Ints(Vec<i64>),
    /// Each in base64, since ONNX's strings are bytes.
    Strings(Vec<Residue>),
    /// Little-endian, in base64.
    Bytes(Residue),
    /// Under this key in the safetensors file.
    Stored(String),
}

/// Longer tensors are not for reading, and are smaller in base64.
const MOST_NUMBERS: usize = 256;

impl TensorText {
    pub fn inline(tensor: &Tensor) -> Result<Self> {
        let readable = tensor.len() <= MOST_NUMBERS;
        let data = match tensor.dtype() {
            DType::F32 if readable => {
                Encoding::Floats(tensor.as_slice()?.iter().copied().map(Real).collect())
            }
            DType::I8 | DType::U8 | DType::I32 | DType::I64 | DType::Bool if readable => {
                Encoding::Ints(tensor.cast(DType::I64)?.as_slice()?.to_vec())
            }
            _ => return Ok(Self::encoded(tensor)),
        };
        Ok(Self::with(tensor, data))
    }

    /// In base64, however short it is.
    pub fn encoded(tensor: &Tensor) -> Self {
        let data = match tensor.strings() {
            Some(strings) => Encoding::Strings(strings.iter().map(|string| string.to_vec().into()).collect()),
            None => Encoding::Bytes(tensor.bytes().to_vec().into()),
        };
        Self::with(tensor, data)
    }

    pub fn stored(tensor: &Tensor, key: String) -> Self {
        Self::with(tensor, Encoding::Stored(key))
    }

    fn with(tensor: &Tensor, data: Encoding) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), data }
    }

    pub fn into_tensor(self, stored: impl FnOnce(&str) -> Result<Bytes>) -> Result<Tensor> {
        let Self { dtype, shape, data } = self;
        let written = match data {
            Encoding::Floats(floats) => Tensor::new(&shape, floats.iter().map(|x| x.0).collect())?,
            Encoding::Ints(ints) => Tensor::new(&shape, ints)?,
            Encoding::Strings(strings) => Tensor::from_strings(
                &shape,
                strings.iter().map(|x| Bytes::copy_from_slice(x.bytes())).collect(),
            )?,
            Encoding::Bytes(bytes) => {
                Tensor::from_bytes(dtype, &shape, Bytes::copy_from_slice(bytes.bytes()))?
            }
            Encoding::Stored(key) => Tensor::from_bytes(dtype, &shape, stored(&key)?)?,
        };
        let tensor = written.cast(dtype)?;
        if !dtype.is_float() && tensor.cast(written.dtype())? != written {
            return Err(Error::Format(format!("a number does not fit {dtype}")));
        }
        Ok(tensor)
    }
}

/// A tensor as safetensors sees it. Types that it lacks are stored as plain bytes.
pub(super) fn safetensors_view(tensor: &Tensor) -> Result<TensorView<'_>, SafeTensorError> {
    let bytes = tensor.bytes();
    let dtype = match tensor.dtype() {
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I8 => Dtype::I8,
        DType::U8 => Dtype::U8,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        _ => return TensorView::new(Dtype::U8, vec![bytes.len()], bytes),
    };
    TensorView::new(dtype, tensor.shape().to_vec(), bytes)
}
