//! The groups of flags that several commands share, and the library's settings that they stand for.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::Host;
use crate::{Graph, Job, Optimizer, PassError, Recipe, Result, Training};
use clap::{Args, ValueEnum, value_parser};

use super::images::ImageArgs;

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Common {
    /// Print one JSON object
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Print no progress, and no summary of a file that is written
    #[arg(short, long, global = true, display_order = 100)]
    pub quiet: bool,
    /// The number of threads [default: one for each core]
    #[arg(long, global = true, display_order = 100, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The seed of every random choice [default: 0]
    #[arg(long, global = true, display_order = 100, value_name = "N")]
    seed: Option<u64>,
    /// Fix the shape of an input (repeatable)
    #[arg(long = "shape", global = true, display_order = 100, value_name = "NAME=1x3x224x224", value_parser = named_shape)]
    shapes: Vec<(String, Vec<usize>)>,
}

impl Common {
    pub fn shaped(&self, mut graph: Graph) -> Result<Graph> {
        self.shapes.iter().try_for_each(|(name, shape)| graph.set_input_shape(name, shape))?;
        Ok(graph)
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or_default()
    }

    pub fn add_to(&self, recipe: Recipe) -> Recipe {
        let recipe = self.shapes.iter().fold(recipe, |recipe, (name, shape)| recipe.shape(name, shape));
        self.seed.into_iter().fold(recipe, Recipe::seed)
    }
}

fn named_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = text.rsplit_once('=').ok_or("expected NAME=1x3x224x224")?;
    let sizes = sizes
        .split_terminator(['x', ','])
        .map(|size| size.trim().parse().map_err(|_| format!("`{size}` is not a size")));
    Ok((name.to_owned(), sizes.collect::<Result<_, _>>()?))
}

/// Refuses a flag that would have no effect, for want of another. `flags` says which were given.
pub fn refuse_unused(flags: &[(&'static str, bool)], expected: &'static str) -> Result<()> {
    match flags.iter().find(|(_, given)| *given) {
        Some(&(setting, _)) => Err(PassError::Setting { setting, value: "given".into(), expected }.into()),
        None => Ok(()),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Data and training")]
pub struct DataArgs {
    /// Samples along axis 0: an .npz or .safetensors file (arrays named after the inputs, and perhaps
    /// `labels`), an .npy file, a folder of such files, IDX images, or a folder of images
    #[arg(long, value_name = "D")]
    data: Option<PathBuf>,
    /// The samples to measure the result on [default: a part of --data that is held out]
    #[arg(long, value_name = "D")]
    validate: Option<PathBuf>,
    /// Train without the labels, to match the original model's outputs
    #[arg(long)]
    no_labels: bool,
    /// Fine-tune for this many passes over the data
    #[arg(long, value_name = "N", requires = "data")]
    epochs: Option<usize>,
    /// The samples in a training step [default: 128]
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
    #[command(flatten)]
    images: ImageArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum OptimizerName {
    Adamw,
    Sgd,
}

impl DataArgs {
    /// `base` with what the flags say of training.
    fn training(&self, base: Option<&Training>) -> Result<Option<Training>> {
        let mut training = match (self.epochs, base.cloned()) {
            (Some(0), _) => return Ok(None),
            (Some(epochs), base) => base.unwrap_or_default().epochs(epochs),
            (None, Some(base)) => base,
            (None, None) => {
                let flags = [
                    ("--batch-size", self.batch_size.is_some()),
                    ("--lr", self.lr.is_some()),
                    ("--optimizer", self.optimizer.is_some()),
                    ("--checkpoint", self.checkpoint.is_some()),
                    ("--logdir", self.logdir.is_some()),
                    ("--print-summaries", self.print_summaries.is_some()),
                ];
                return refuse_unused(&flags, "used with --epochs").map(|()| None);
            }
        };
        let optimizer = self.optimizer.map(|name| match name {
            OptimizerName::Adamw => Optimizer::AdamW,
            OptimizerName::Sgd => Optimizer::Sgd,
        });
        training = optimizer.into_iter().fold(training, Training::optimizer);
        training = self.batch_size.map(usize::from).into_iter().fold(training, Training::batch_size);
        training = self.lr.into_iter().fold(training, Training::learning_rate);
        training = self.checkpoint.iter().fold(training, Training::checkpoint);
        training = self.logdir.iter().fold(training, Training::logdir);
        Ok(Some(self.print_summaries.map(usize::from).into_iter().fold(training, Training::show_summaries)))
    }

    pub fn add_to(&self, recipe: Recipe) -> Result<Recipe> {
        let training = self.training(recipe.training())?;
        Ok(if self.no_labels { recipe.labels(false) } else { recipe }.train(training))
    }

    pub fn feed<'a>(&self, job: Job<'a>, host: &impl Host) -> Result<Job<'a>> {
        let [data, validation] = self.images.open(host, [self.data.as_deref(), self.validate.as_deref()])?;
        Ok(validation.into_iter().fold(data.into_iter().fold(job, Job::data), Job::validation))
    }
}
