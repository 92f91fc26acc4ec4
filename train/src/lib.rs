//! The parts of regraft that need data: data sets, calibration, evaluation and training.

mod calibrate;
mod channels;
mod checkpoint;
mod computable;
pub mod data;
mod error;
mod evaluate;
mod fidelity;
mod linear;
mod loss;
mod observer;
mod optimizer;
mod quantize;
mod rate;
mod sampling;
mod settings;
mod statistics;
mod summaries;
mod tally;
mod trainer;
mod training;

pub use calibrate::{Ranges, calibrate, without_outliers, without_quantizers};
pub use channels::{channel_scores, refit};
pub use computable::Computable;
pub use error::{Error, Result};
pub use evaluate::{Accuracy, evaluate, without_filling};
pub use fidelity::{Fidelity, Measurement, OutputFidelity, fidelity, measure};
pub use observer::{Observer, Progress, Silent};
pub use quantize::{Damage, POOR_DB, Probe, Quantizer, equalize, ranked_promotions};
pub use sampling::{for_each_batch, shuffled, split};
pub use settings::{Goal, Optimizer, Training};
pub use statistics::refresh_batch_norms;
pub use summaries::{EventFile, Histogram, Summaries};
pub use trainer::Trainer;
pub use training::{Epoch, train, train_for};
