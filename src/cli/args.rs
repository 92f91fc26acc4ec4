//! The commands and their arguments.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::images::ImageArgs;
use super::options::{Common, DataArgs};
use super::passes::Pass;
use super::pruning::PruningArgs;
use super::quantizing::{QuantizingArgs, SchemeArgs};

/// Fold, prune and quantize ONNX models, and check each result by running it.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

const AFTER_HELP: &str = "\
Example:
  regraft compress model.onnx --data images.npz --sparsity 0.3 -o small.onnx

Exit status: 0 done, 1 a check failed, 2 bad input or usage.";

#[derive(Subcommand)]
pub enum Command {
    /// Prune and quantize in one run, and show the model before and after
    #[command(mut_arg("data", |data| data.required_unless_present("recipe")))]
    Compress {
        #[command(flatten)]
        job: JobArgs,
        /// Take the settings from this file; flags override it
        #[arg(long, value_name = "R.ron")]
        recipe: Option<PathBuf>,
        #[command(flatten)]
        pruning: PruningArgs,
        #[command(flatten)]
        quantizing: QuantizingArgs,
        #[command(flatten)]
        data: DataArgs,
    },
    /// Make only exact rewrites, and check that the outputs stay equal
    Optimize {
        #[command(flatten)]
        job: JobArgs,
        /// The inputs to check on [default: seeded random ones]
        #[arg(long, value_name = "X")]
        inputs: Option<PathBuf>,
        /// Do not run the model
        #[arg(long)]
        no_verify: bool,
        /// Raise the model to at least this opset
        #[arg(long, value_name = "N")]
        opset: Option<i64>,
        /// Turn this rule off (repeatable)
        #[arg(long = "skip-rule", value_name = "RULE")]
        skip_rules: Vec<String>,
    },
    /// Set the smallest weights to zero or remove whole channels, at once or with fine-tuning
    #[command(mut_group("amount", |amount| amount.required(true)))]
    Prune {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        pruning: PruningArgs,
        #[command(flatten)]
        data: DataArgs,
    },
    /// Optimize, calibrate, and write a model with integer weights and activations
    #[command(mut_arg("data", |data| data.required(true)))]
    Quantize {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        quantizing: QuantizingArgs,
        #[command(flatten)]
        data: DataArgs,
    },
    /// Apply single passes in order, to look at the result or to keep it as .ron
    Rewrite {
        #[command(flatten)]
        files: Files,
        /// The passes
        #[arg(long = "pass", value_name = "NAME", required = true, num_args = 1.., value_delimiter = ',')]
        passes: Vec<Pass>,
        /// Where insert-fake-quant puts its nodes
        #[arg(long, default_value = "onnxruntime")]
        scheme: SchemeName,
        /// Have insert-masks prune gradually, in a training loop of this many steps
        #[arg(long, value_name = "N")]
        steps: Option<u64>,
        #[command(flatten)]
        pruning: PruningArgs,
        #[command(flatten)]
        quantizing: SchemeArgs,
    },
    /// Write a model in another format, unchanged
    Convert {
        /// An .onnx or .ron file
        model: PathBuf,
        /// Where to write the result: .onnx, .ron, .dot or .txt
        #[arg(short, long = "out", value_name = "OUT")]
        out: PathBuf,
    },
    /// Show a model's inputs, outputs, ops, size and weights
    Inspect {
        /// An .onnx or .ron file
        model: PathBuf,
        /// Also list every node
        #[arg(long)]
        listing: bool,
    },
    /// Run a model once, and save its outputs
    Run {
        /// An .onnx or .ron file
        model: PathBuf,
        /// An .npz file with arrays named after the inputs, or an .npy file
        #[arg(long, value_name = "X")]
        inputs: PathBuf,
        /// The .npz file to write
        #[arg(short, long = "out", value_name = "Y.npz")]
        out: PathBuf,
        /// Save this value in place of the outputs (repeatable)
        #[arg(long = "output", value_name = "NAME")]
        outputs: Vec<String>,
        /// Also save NAME.grad, the gradient of Σ output·seed; an output's seed is the array OUTPUT.grad in X, or ones (repeatable)
        #[arg(long = "grad", value_name = "NAME")]
        grads: Vec<String>,
    },
    /// Run two models on the same inputs, and show where they part
    Compare {
        /// The reference
        a: PathBuf,
        /// The model to hold against it
        b: PathBuf,
        /// The inputs [default: seeded random ones]
        #[arg(long, value_name = "X")]
        inputs: Option<PathBuf>,
        /// Also compare the inputs' gradients; an output's seed is the array OUTPUT.grad in X, or random
        #[arg(long)]
        grad: bool,
        /// The absolute error allowed
        #[arg(long, default_value_t = 1e-4, value_parser = tolerance)]
        atol: f64,
        /// The error allowed on top of that, as a share of A's value
        #[arg(long, default_value_t = 1e-3, value_parser = tolerance)]
        rtol: f64,
    },
    /// Measure a classifier's top-1 accuracy
    Eval {
        /// An .onnx or .ron file
        model: PathBuf,
        /// Samples with labels: arrays, IDX images with their labels file beside them, or CLASS/*.jpg
        #[arg(long, value_name = "D")]
        data: PathBuf,
        #[command(flatten)]
        images: ImageArgs,
    },
    /// Time a model, in all and by op
    Bench {
        /// An .onnx or .ron file
        model: PathBuf,
        /// The inputs [default: seeded random ones, with an open batch of --batch-size]
        #[arg(long, value_name = "X")]
        inputs: Option<PathBuf>,
        /// Time a whole training step
        #[arg(long)]
        train: bool,
        /// Time a quantization-aware training step
        #[arg(long)]
        qat: bool,
        /// The size of an open batch [default: 1, or 128 for training]
        #[arg(long, value_name = "N", conflicts_with = "inputs")]
        batch_size: Option<NonZeroUsize>,
    },
}

/// The files of a command that runs steps.
#[derive(Args)]
pub struct Files {
    /// An .onnx or .ron file
    pub model: PathBuf,
    /// Where to write the result: .onnx, .ron, .dot or .txt
    #[arg(short, long = "out", value_name = "OUT", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// Print the steps and what each promises, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Also write a page with the layers, their masks and sensitivity, and the training curves
    #[arg(long = "report", value_name = "R.html")]
    pub page: Option<PathBuf>,
}

impl Files {
    /// Where the result goes; nowhere in a dry run.
    pub fn out(&self) -> Option<&Path> {
        self.out.as_deref().filter(|_| !self.dry_run)
    }
}

#[derive(Args)]
pub struct JobArgs {
    #[command(flatten)]
    pub files: Files,
    /// Print the run's recipe in place of its summary; `compress --recipe` repeats the run from it
    #[arg(long)]
    pub print_recipe: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemeName {
    /// The layout that onnxruntime runs in integers
    Onnxruntime,
    /// TensorFlow's contrib.quantize
    Contrib,
}

impl Command {
    /// The file or files that an error is about, unless it says otherwise.
    pub fn subject(&self) -> String {
        match self {
            Self::Compress { job, .. }
            | Self::Optimize { job, .. }
            | Self::Prune { job, .. }
            | Self::Quantize { job, .. } => job.files.model.display().to_string(),
            Self::Rewrite { files, .. } => files.model.display().to_string(),
            Self::Convert { model, .. }
            | Self::Inspect { model, .. }
            | Self::Run { model, .. }
            | Self::Bench { model, .. } => model.display().to_string(),
            Self::Eval { model, data, .. } => format!("{} on {}", model.display(), data.display()),
            Self::Compare { a, b, .. } => format!("{} against {}", a.display(), b.display()),
        }
    }
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&tolerance| tolerance >= 0.0).ok_or("expected a number that is not negative")
}
