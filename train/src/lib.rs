//! The parts of regraft that need data: data sets, calibration and evaluation.

mod calibrate;
pub mod data;
mod error;
mod evaluate;
mod observer;
mod sampling;

pub use calibrate::calibrate;
pub use error::{Error, Result};
pub use evaluate::{Accuracy, Fidelity, evaluate, fidelity};
pub use observer::{Observer, Progress, Silent};
pub use sampling::{shuffled, split};
