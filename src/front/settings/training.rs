//! The settings of training.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Deserialize;

use super::refusal::{Given, keywords, refuse_unused};
use crate::{Optimizer, Result, Training};

#[derive(Args, Default, Deserialize)]
#[command(next_help_heading = "Data and training")]
pub struct TrainingSettings {
    /// Train without the labels, to match the original model's outputs
    #[arg(long)]
    pub(super) no_labels: bool,
    /// Fine-tune for this many passes over the data
    #[arg(long, value_name = "N", requires = "data")]
    epochs: Option<usize>,
    /// The samples in a training step [default: 128, or the model's fixed batch]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// The peak learning rate [default: from the size of the weights and the amount of data]
    #[arg(long, value_name = "X")]
    lr: Option<f32>,
    /// The optimizer [default: adamw]
    #[arg(long)]
    optimizer: Option<OptimizerName>,
    /// Save progress in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// Write the loss, the accuracy, sparsities and histograms to this folder, for TensorBoard
    #[arg(long, value_name = "DIR")]
    logdir: Option<PathBuf>,
    /// Print those summaries to standard error once in this many steps
    #[arg(long, value_name = "N")]
    print_summaries: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OptimizerName {
    Adamw,
    Sgd,
}

impl TrainingSettings {
    pub(super) fn given(&self) -> Vec<&'static str> {
        keywords(&self.of_epochs())
    }

    /// The settings that need epochs.
    fn of_epochs(&self) -> [Given; 6] {
        [
            ("batch_size", self.batch_size.is_some()),
            ("lr", self.lr.is_some()),
            ("optimizer", self.optimizer.is_some()),
            ("checkpoint", self.checkpoint.is_some()),
            ("logdir", self.logdir.is_some()),
            ("print_summaries", self.print_summaries.is_some()),
        ]
    }

    /// `base` with these settings; none if there are no epochs.
    pub(super) fn apply(&self, base: Option<&Training>) -> Result<Option<Training>> {
        let mut training = match (self.epochs, base.cloned()) {
            (Some(0), _) => return Ok(None),
            (Some(epochs), base) => base.unwrap_or_default().epochs(epochs),
            (None, Some(base)) => base,
            (None, None) => {
                refuse_unused(&self.of_epochs(), &["epochs"])?;
                return Ok(None);
            }
        };
        training = match self.optimizer {
            Some(OptimizerName::Adamw) => training.optimizer(Optimizer::AdamW),
            Some(OptimizerName::Sgd) => training.optimizer(Optimizer::Sgd),
            None => training,
        };
        if let Some(size) = self.batch_size {
            training = training.batch_size(size.get());
        }
        if let Some(rate) = self.lr {
            training = training.learning_rate(rate);
        }
        if let Some(folder) = &self.checkpoint {
            training = training.checkpoint(folder);
        }
        if let Some(folder) = &self.logdir {
            training = training.logdir(folder);
        }
        if let Some(every) = self.print_summaries {
            training = training.show_summaries(every.get());
        }
        Ok(Some(training))
    }
}
