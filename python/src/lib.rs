//! The native half of the Python package. It converts and forwards; the `regraft` crate does the work.

mod background;
mod command;
mod error;
mod graph;
mod kernel;
mod keywords;
mod parts;
mod rules;
mod tensor;
mod terms;
mod training;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::command::{Job, accuracy, compare, diff, edit, help, inspect, main, rewrite, run};
    #[pymodule_export]
    use super::error::CheckError;
    #[pymodule_export]
    use super::graph::{Graph, from_bytes, load, save, to_bytes};
    #[pymodule_export]
    use super::kernel::{evaluate, resize_taps, window};
    #[pymodule_export]
    use super::parts::{Node, Value};
    #[pymodule_export]
    use super::rules::check;
    #[pymodule_export]
    use super::terms::build;
    #[pymodule_export]
    use super::training::{Interpreter, both_modes, calibrate, create_graph, gradients};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
