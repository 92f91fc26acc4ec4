//! The flags of pruning.

use std::str::FromStr;

use crate::{Pooling, Pruning, Recipe, Result};
use clap::{ArgGroup, Args, ValueEnum};

use super::options::refuse_unused;

#[derive(Args)]
#[command(next_help_heading = "Pruning", groups = [ArgGroup::new("masks"), ArgGroup::new("amount").multiple(true)])]
pub struct PruningArgs {
    /// The share of each weight to set to zero, such as 0.3; gradually with --epochs
    #[arg(long, value_name = "S", groups = ["masks", "amount"], value_parser = share)]
    sparsity: Option<f64>,
    /// The share of each layer's channels to remove, which makes the model smaller and faster
    #[arg(long, value_name = "F", group = "amount", value_parser = share)]
    channels: Option<f64>,
    /// Use one threshold for all weights, so that only their total has the sparsity
    #[arg(long)]
    global: bool,
    /// Prune whole blocks of inputs by outputs; -1 is the whole axis
    #[arg(long, value_name = "4x4", allow_hyphen_values = true, value_parser = block)]
    block: Option<(i64, i64)>,
    /// How a block is scored [default: avg]
    #[arg(long)]
    pool: Option<PoolName>,
    /// Set M of every N neighbouring inputs to zero, such as 2:4
    #[arg(long, value_name = "M:N", groups = ["masks", "amount"], conflicts_with_all = ["global", "block", "pool"], value_parser = m_by_n)]
    m_by_n: Option<(u32, u32)>,
    /// Prune as TensorFlow's contrib.model_pruning does with these hparams
    #[arg(long, value_name = "STRING", groups = ["masks", "amount"], conflicts_with_all = ["block", "pool"])]
    hparams: Option<String>,
    /// Leave alone the layers whose node or weight name holds this pattern (repeatable)
    #[arg(long, value_name = "REGEX")]
    skip: Vec<String>,
    /// Select the masks that tensorflow-model-optimization would: ties stay, and blocks are scored off-centre
    #[arg(long)]
    like_tensorflow: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum PoolName {
    Avg,
    Max,
}

impl PruningArgs {
    /// `base` with what the flags say; none if neither asks to prune.
    pub fn pruning(&self, base: Option<&Pruning>) -> Result<Option<Pruning>> {
        if base.is_none() && self.sparsity.is_none() && self.m_by_n.is_none() && self.hparams.is_none() {
            let flags = [
                ("--global", self.global),
                ("--block", self.block.is_some()),
                ("--pool", self.pool.is_some()),
                ("--skip", !self.skip.is_empty() && self.channels.is_none()),
                ("--like-tensorflow", self.like_tensorflow),
            ];
            refuse_unused(&flags, "used with --sparsity, --m-by-n or --hparams")?;
            if self.channels.is_none() {
                return Ok(None);
            }
        }
        let pool = self.pool.map(|name| match name {
            PoolName::Avg => Pooling::Avg,
            PoolName::Max => Pooling::Max,
        });
        let mut pruning =
            self.sparsity.into_iter().fold(base.cloned().unwrap_or_default(), Pruning::sparsity);
        pruning = self.channels.into_iter().fold(pruning, Pruning::channels);
        pruning = self.m_by_n.into_iter().fold(pruning, |pruning, (m, n)| pruning.m_by_n(m, n));
        pruning = self.hparams.as_deref().into_iter().fold(pruning, Pruning::hparams);
        pruning =
            self.block.into_iter().fold(pruning, |pruning, (inputs, outputs)| pruning.block(inputs, outputs));
        pruning = pool.into_iter().fold(pruning, Pruning::pool);
        pruning = if self.global { pruning.global(true) } else { pruning };
        pruning = if self.like_tensorflow { pruning.like_tensorflow(true) } else { pruning };
        Ok(Some(self.skip.iter().fold(pruning, |pruning, pattern| pruning.skip(pattern))))
    }

    pub fn add_to(&self, recipe: Recipe) -> Result<Recipe> {
        Ok(self.pruning(recipe.pruning())?.into_iter().fold(recipe, Recipe::prune))
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("expected a number from 0 to below 1, such as 0.3")
}

fn block(text: &str) -> Result<(i64, i64), &'static str> {
    pair(text, 'x').ok_or("expected inputs by outputs, such as 4x4")
}

fn m_by_n(text: &str) -> Result<(u32, u32), &'static str> {
    pair(text, ':').filter(|(m, n)| m < n).ok_or("expected M zeros in every N, with M below N, such as 2:4")
}

fn pair<T: FromStr>(text: &str, separator: char) -> Option<(T, T)> {
    let (first, second) = text.split_once([separator, ','])?;
    first.trim().parse().ok().zip(second.trim().parse().ok())
}
