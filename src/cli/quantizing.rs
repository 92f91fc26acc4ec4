//! The flags of quantizing, and the library's settings that they stand for.

use crate::{Activations, Budget, Ranges, Recipe, Scheme};
use clap::{Args, ValueEnum, value_parser};

/// The flags that say what is quantized, and to which grids.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Quantizing")]
pub struct SchemeArgs {
    /// The bits of weights; below 8, the first and last layers keep 8 [default: 8]
    #[arg(long, value_name = "BITS", value_parser = value_parser!(u32).range(2..=16))]
    weight_bits: Option<u32>,
    /// The bits of activations [default: 8]
    #[arg(long, value_name = "BITS", value_parser = value_parser!(u32).range(2..=16))]
    activation_bits: Option<u32>,
    /// Leave in float the layers whose node or weight name holds this pattern (repeatable)
    #[arg(long, value_name = "REGEX")]
    keep_float: Vec<String>,
    /// Leave activations in float
    #[arg(long, conflicts_with_all = ["dynamic", "activation_bits", "symmetric"])]
    weight_only: bool,
    /// Give a scale to each N inputs of a MatMul's or a Gemm's output
    #[arg(long, value_name = "N", conflicts_with = "per_tensor")]
    group_size: Option<usize>,
    /// Give each MatMul's input the range that it has at run time
    #[arg(long)]
    dynamic: bool,
    /// Give each weight one scale, in place of one for each output channel
    #[arg(long)]
    per_tensor: bool,
    /// Centre the ranges of activations on 0
    #[arg(long)]
    symmetric: bool,
    /// Give a zero point to the weights that no integer kernel takes
    #[arg(long)]
    asymmetric_weights: bool,
    /// Use 7 bits for all weights that could saturate on an x86 CPU without VNNI, not just the first layers'
    #[arg(long)]
    reduce_range: bool,
}

impl SchemeArgs {
    pub fn scheme(&self, base: Scheme) -> Scheme {
        type Setter = fn(Scheme) -> Scheme;
        let switches: [(bool, Setter); _] = [
            (self.weight_only, |scheme| scheme.activations(Activations::Float)),
            (self.dynamic, |scheme| scheme.activations(Activations::Dynamic)),
            (self.per_tensor, |scheme| scheme.per_channel(false)),
            (self.symmetric, |scheme| scheme.symmetric(true)),
            (self.asymmetric_weights, |scheme| scheme.symmetric_weights(false)),
            (self.reduce_range, |scheme| scheme.reduce_range(true)),
        ];
        let scheme = switches.iter().filter(|(given, _)| *given).fold(base, |scheme, (_, set)| set(scheme));
        let scheme = self.group_size.into_iter().fold(scheme, Scheme::group_size);
        let scheme = self.weight_bits.into_iter().fold(scheme, Scheme::weight_bits);
        let scheme = self.activation_bits.into_iter().fold(scheme, Scheme::activation_bits);
        self.keep_float.iter().fold(scheme, |scheme, pattern| scheme.keep_float(pattern))
    }
}

/// Those, and the flags that need data.
#[derive(Args)]
#[command(next_help_heading = "Quantizing")]
pub struct QuantizingArgs {
    #[command(flatten)]
    scheme: SchemeArgs,
    /// Take plain min/max ranges, and round to nearest
    #[arg(long)]
    fast: bool,
    /// How the ranges of activations are chosen [default: the way that suits the model]
    #[arg(long, value_name = "HOW")]
    ranges: Option<RangesName>,
    /// Leave layers at a higher precision until top-1, or agreement without labels, drops by no more than this
    #[arg(long, value_name = "POINTS")]
    max_drop: Option<f64>,
    /// Likewise, until each output has this signal-to-noise ratio
    #[arg(long, value_name = "DB", conflicts_with = "max_drop")]
    min_sqnr: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum RangesName {
    MinMax,
    Percentile,
    LeastError,
}

impl QuantizingArgs {
    /// A recipe that does not quantize goes on so, unless a flag says how to. A budget does not.
    pub fn add_to(&self, recipe: Recipe) -> Recipe {
        let given = self.scheme != SchemeArgs::default() || self.fast || self.ranges.is_some();
        let base = recipe.scheme().cloned().or_else(|| given.then(Scheme::default));
        let recipe = base.map(|base| self.scheme.scheme(base)).into_iter().fold(recipe, Recipe::quantize);
        let ranges = self.ranges.map(|name| match name {
            RangesName::MinMax => Ranges::MinMax,
            RangesName::Percentile => Ranges::Percentile,
            RangesName::LeastError => Ranges::LeastError,
        });
        let budget = self.max_drop.map(Budget::MaxDrop).or(self.min_sqnr.map(Budget::MinSqnr));
        let recipe = budget.into_iter().fold(ranges.into_iter().fold(recipe, Recipe::ranges), Recipe::budget);
        if self.fast { recipe.fast(true) } else { recipe }
    }
}
