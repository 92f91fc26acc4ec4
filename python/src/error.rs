//! regraft's errors as Python's exceptions.

use std::io;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use regraft::{DataError, Error, GraphError, Plain, onnx};

pyo3::create_exception!(
    regraft,
    CheckError,
    PyValueError,
    "The input was good, but a rewrite changed the outputs or the result missed its budget."
);

/// Lets `?` raise any of regraft's errors.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error.into()))
    }
}

fn exception(error: &Error) -> PyErr {
    let message = Plain(&error.to_string()).to_string();
    match error {
        // A fault in a file's contents is a bad value. One from the system has a class of its own.
        Error::Data(DataError::Io { cause, .. })
        | Error::Graph(GraphError::Io { cause, .. })
        | Error::Onnx(onnx::Error::Io { cause, .. })
            if cause.raw_os_error().is_some() =>
        {
            io::Error::new(cause.kind(), message).into()
        }
        Error::Refused(refusal) => PyValueError::new_err(refusal.message(str::to_owned)),
        _ if regraft::front::is_failed_check(error) => CheckError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
