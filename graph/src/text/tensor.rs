//! Tensors in a RON file, and in the safetensors file beside it.

use std::borrow::Cow;

use bytes::Bytes;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use crate::def::{Real, Residue};
use crate::{DType, Error, Result, Tensor};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TensorText {
    dtype: DType,
    shape: Vec<usize>,
    data: Data,
}

#[derive(Clone, Serialize, Deserialize)]
enum Data {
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
        let data = match (tensor.dtype(), tensor.strings()) {
            (_, Some(strings)) => {
                Data::Strings(strings.iter().map(|string| string.to_vec().into()).collect())
            }
            (DType::F32, _) if readable => {
                Data::Floats(tensor.as_slice()?.iter().copied().map(Real).collect())
            }
            (DType::I8 | DType::U8 | DType::I32 | DType::I64 | DType::Bool, _) if readable => {
                Data::Ints(tensor.cast(DType::I64)?.as_slice()?.to_vec())
            }
            _ => Data::Bytes(tensor.bytes().to_vec().into()),
        };
        Ok(Self::with(tensor, data))
    }

    pub fn stored(tensor: &Tensor, key: String) -> Self {
        Self::with(tensor, Data::Stored(key))
    }

    fn with(tensor: &Tensor, data: Data) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), data }
    }

    pub fn into_tensor(self, stored: impl FnOnce(&str) -> Result<Bytes>) -> Result<Tensor> {
        let Self { dtype, shape, data } = self;
        let written = match data {
            Data::Floats(floats) => Tensor::new(&shape, floats.iter().map(|x| x.0).collect())?,
            Data::Ints(ints) => Tensor::new(&shape, ints)?,
            Data::Strings(strings) => Tensor::from_strings(
                &shape,
                strings.iter().map(|x| Bytes::copy_from_slice(x.bytes())).collect(),
            )?,
            Data::Bytes(bytes) => Tensor::from_bytes(dtype, &shape, Bytes::copy_from_slice(bytes.bytes()))?,
            Data::Stored(key) => Tensor::from_bytes(dtype, &shape, stored(&key)?)?,
        };
        let tensor = written.cast(dtype)?;
        if !dtype.is_float() && tensor.cast(written.dtype())? != written {
            return Err(Error::Format(format!("a number does not fit {dtype}")));
        }
        Ok(tensor)
    }
}

/// A tensor as safetensors sees it. Types that it lacks are stored as plain bytes.
pub(super) struct Stored(Tensor, Dtype, Vec<usize>);

impl Stored {
    pub fn new(tensor: Tensor) -> Self {
        let dtype = match tensor.dtype() {
            DType::F16 => Some(Dtype::F16),
            DType::BF16 => Some(Dtype::BF16),
            DType::F32 => Some(Dtype::F32),
            DType::F64 => Some(Dtype::F64),
            DType::I8 => Some(Dtype::I8),
            DType::U8 => Some(Dtype::U8),
            DType::I32 => Some(Dtype::I32),
            DType::I64 => Some(Dtype::I64),
            _ => None,
        };
        let shape = dtype.map_or(vec![tensor.bytes().len()], |_| tensor.shape().to_vec());
        Self(tensor, dtype.unwrap_or(Dtype::U8), shape)
    }
}

impl safetensors::View for &Stored {
    fn dtype(&self) -> Dtype {
        self.1
    }

    fn shape(&self) -> &[usize] {
        &self.2
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.0.bytes().into()
    }

    fn data_len(&self) -> usize {
        self.0.bytes().len()
    }
}
