//! The groups of flags that several commands share, and the library's settings that they stand for.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, value_parser};
use regraft::{Data, Graph, Job, Optimizer, Pruning, Recipe, Result, Scheme, Training};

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
    /// The seed of every random choice
    #[arg(long, global = true, display_order = 100, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Fix the shape of an input (repeatable)
    #[arg(long = "shape", global = true, display_order = 100, value_name = "NAME=1x3x224x224", value_parser = named_shape)]
    shapes: Vec<(String, Vec<usize>)>,
}

impl Common {
    pub fn load(&self, path: &Path) -> Result<Graph> {
        let mut graph = regraft::load(path)?;
        self.shapes.iter().try_for_each(|(name, shape)| graph.set_input_shape(name, shape))?;
        Ok(graph)
    }

    pub fn recipe(&self) -> Recipe {
        Recipe::default().seed(self.seed)
    }
}

fn named_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = text.rsplit_once('=').ok_or("expected NAME=1x3x224x224")?;
    let sizes = sizes
        .split_terminator(['x', ','])
        .map(|size| size.trim().parse().map_err(|_| format!("`{size}` is not a size")));
    Ok((name.to_owned(), sizes.collect::<Result<_, _>>()?))
}

#[derive(Args)]
#[command(next_help_heading = "Pruning")]
pub struct PruningArgs {
    /// The share of each weight to set to zero, such as 0.3
    #[arg(long, value_name = "S", value_parser = share)]
    sparsity: Option<f32>,
    /// Leave alone the layers whose node or weight name holds this pattern (repeatable)
    #[arg(long, value_name = "REGEX", requires = "sparsity")]
    skip: Vec<String>,
}

impl PruningArgs {
    pub fn pruning(&self) -> Option<Pruning> {
        let pruning = Pruning::default().sparsity(self.sparsity?);
        Some(self.skip.iter().fold(pruning, |pruning, pattern| pruning.skip(pattern)))
    }

    pub fn add_to(&self, recipe: Recipe) -> Recipe {
        self.pruning().into_iter().fold(recipe, Recipe::prune)
    }
}

fn share(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("expected a number from 0 to below 1, such as 0.3")
}

#[derive(Args)]
#[command(next_help_heading = "Quantizing")]
pub struct QuantizingArgs {
    /// The bits of weights; below 8, the first and last layers keep 8
    #[arg(long, value_name = "BITS", default_value_t = 8, value_parser = value_parser!(u32).range(2..=16))]
    weight_bits: u32,
    /// The bits of activations
    #[arg(long, value_name = "BITS", default_value_t = 8, value_parser = value_parser!(u32).range(2..=16))]
    activation_bits: u32,
    /// Leave in float the layers whose node or weight name holds this pattern (repeatable)
    #[arg(long, value_name = "REGEX")]
    keep_float: Vec<String>,
    /// Take plain min/max ranges and round to nearest, which is also the default
    #[arg(long)]
    fast: bool,
}

impl QuantizingArgs {
    pub fn scheme(&self, base: Scheme) -> Scheme {
        let scheme = base.weight_bits(self.weight_bits).activation_bits(self.activation_bits);
        self.keep_float.iter().fold(scheme, |scheme, pattern| scheme.keep_float(pattern))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Data and training")]
pub struct DataArgs {
    /// Samples along axis 0: an .npz file (arrays named after the inputs, and perhaps `labels`), an .npy
    /// file, or IDX images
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
    /// The samples in a training step
    #[arg(long, value_name = "N", default_value = "128", requires = "epochs")]
    batch_size: NonZeroUsize,
    /// The peak learning rate [default: from the size of the weights and the amount of data]
    #[arg(long, value_name = "X", requires = "epochs")]
    lr: Option<f32>,
    /// The optimizer
    #[arg(long, default_value = "adamw", requires = "epochs")]
    optimizer: OptimizerName,
    /// Save progress in this folder, and resume from it
    #[arg(long, value_name = "DIR", requires = "epochs")]
    checkpoint: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum OptimizerName {
    Adamw,
    Sgd,
}

impl DataArgs {
    fn training(&self) -> Option<Training> {
        let optimizer = match self.optimizer {
            OptimizerName::Adamw => Optimizer::AdamW,
            OptimizerName::Sgd => Optimizer::Sgd,
        };
        let epochs = self.epochs.filter(|&epochs| epochs > 0)?;
        let training =
            Training::default().epochs(epochs).batch_size(self.batch_size.get()).optimizer(optimizer);
        let training = self.lr.into_iter().fold(training, Training::learning_rate);
        Some(self.checkpoint.iter().fold(training, Training::checkpoint))
    }

    pub fn job(&self, recipe: Recipe) -> Result<Job<'static>> {
        let mut job = Job::new(self.training().into_iter().fold(recipe, Recipe::train));
        if let Some(data) = self.data.as_ref().map(Data::open).transpose()? {
            job = job.data(if self.no_labels { data.without_labels() } else { data });
        }
        if let Some(path) = &self.validate {
            job = job.validate(Data::open(path)?);
        }
        Ok(job)
    }
}
