//! Tensors to and from numpy's arrays.

use std::collections::BTreeMap;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use regraft::{DType, Tensor, Tensors};

use crate::error::OrRaise;

/// The element types that both have, with numpy's names.
const SHARED: [(DType, &str); 12] = [
    (DType::Bool, "bool"),
    (DType::F16, "float16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
];

/// A tensor that crosses over as a copy, since an array can change and a tensor must not.
pub struct Array(pub Tensor);

pub type Arrays = BTreeMap<String, Array>;

pub fn tensors(arrays: Arrays) -> Tensors {
    arrays.into_iter().map(|(name, array)| (name, array.0)).collect()
}

pub fn arrays(tensors: Tensors) -> Arrays {
    tensors.into_iter().map(|(name, tensor)| (name, Array(tensor))).collect()
}

impl<'py> FromPyObject<'_, 'py> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let numpy = object.py().import("numpy")?;
        let array = numpy.call_method1("asarray", (object,))?;
        let name: String = array.getattr("dtype")?.getattr("name")?.extract()?;
        let Some(&(dtype, _)) = SHARED.iter().find(|(_, known)| *known == name) else {
            return Err(PyTypeError::new_err(format!("expected an array of numbers, found one of {name}")));
        };
        let shape: Vec<usize> = array.getattr("shape")?.extract()?;
        // Naming the type also puts the bytes in the machine's order.
        let flat = numpy.call_method1("ascontiguousarray", (array, name))?.call_method0("ravel")?;
        let bytes = PyBuffer::<u8>::get(&flat.call_method1("view", ("uint8",))?)?.to_vec(object.py())?;
        Tensor::from_bytes(dtype, &shape, bytes.into()).map(Self).or_raise()
    }
}

impl<'py> IntoPyObject<'py> for Array {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    /// A type that numpy lacks becomes the next wider one.
    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let tensor = match self.0.dtype() {
            DType::BF16 => self.0.cast(DType::F32).or_raise()?,
            DType::I2 | DType::I4 => self.0.cast(DType::I8).or_raise()?,
            DType::U2 | DType::U4 => self.0.cast(DType::U8).or_raise()?,
            _ => self.0,
        };
        let Some((_, name)) = SHARED.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
            return Err(PyTypeError::new_err(format!("numpy has no array of {}", tensor.dtype())));
        };
        let flat =
            py.import("numpy")?.call_method1("frombuffer", (PyByteArray::new(py, tensor.bytes()), name))?;
        flat.call_method1("reshape", (tensor.shape().to_vec(),))
    }
}
