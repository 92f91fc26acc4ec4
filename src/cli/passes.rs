//! Single passes by name, for the `rewrite` command of the command line and of Python.

use clap::ValueEnum;
use regraft_passes::{Pipeline, Unchecked};

use crate::Promise::{Exact, Lossy, SameRounding};
use crate::{Pruning, Scheme, passes};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Pass {
    /// Compute constants; remove identities and dead code
    Simplify,
    /// Make weights variables, and put batch norms on batch statistics
    TrainMode,
    /// Remove the share of the channels that --channels gives
    RemoveChannels,
    /// Put a mask on each weight
    InsertMasks,
    /// Fold batch norms into the layers before them
    FoldBatchNorms,
    /// Put FakeQuant nodes on weights and activations, without calibrating
    InsertFakeQuant,
    /// Bake masks and variables in, and turn FakeQuant into QuantizeLinear and DequantizeLinear
    Finalize,
}

/// These passes in order.
pub fn pipeline<'a>(chosen: &[Pass], pruning: &'a Pruning, scheme: &'a Scheme) -> Pipeline<'a, Unchecked> {
    let mut steps = Pipeline::default();
    for pass in chosen {
        match pass {
            Pass::Simplify => steps.pass("simplify", Exact, passes::simplify),
            Pass::TrainMode => steps.pass("train-mode", Lossy, passes::train_mode),
            Pass::RemoveChannels => {
                steps.pass("remove-channels", Lossy, |graph| passes::remove_channels(graph, pruning))
            }
            Pass::InsertMasks => {
                steps.pass("insert-masks", Lossy, |graph| passes::insert_masks(graph, pruning))
            }
            Pass::FoldBatchNorms => steps.pass("fold-batch-norms", Exact, passes::fold_batch_norms),
            Pass::InsertFakeQuant => {
                steps.pass("insert-fake-quant", Lossy, |graph| passes::insert_fake_quant(graph, scheme))
            }
            Pass::Finalize => steps.pass("finalize", SameRounding, passes::finalize),
        }
    }
    steps
}
