//! Results that the user should not take on trust.

use regraft_train::POOR_DB;

use crate::{Fidelity, Graph, LayerReport, Log, Note, NoteKind, Recipe};

/// How many layers a warning names.
const MOST_BLAMED: usize = 3;

/// A classifier that loses more points of top-1 than this, and two standard errors, is poor.
const HARMLESS_DROP: f64 = 1.0;

/// Scores that agree this often are not poor, whatever their noise.
const GOOD_AGREEMENT: f64 = 90.0;

/// Training did harm if it lost more than this: points of top-1, or without labels decibels.
const SETBACK_POINTS: f64 = 0.5;
const SETBACK_DB: f64 = 1.0;

/// A warning if training did harm, by more than the figures vary.
pub(super) fn setback(without: Fidelity, with: Fidelity) -> Option<Note> {
    let start = match without.top1.zip(with.top1) {
        Some((before, after)) if after < before - SETBACK_POINTS => format!("a top-1 of {before:.2}%"),
        None if with.sqnr_db < without.sqnr_db - SETBACK_DB => {
            format!("an SQNR of {:.1} dB", without.sqnr_db)
        }
        _ => return None,
    };
    Some(
        NoteKind::Setback
            .warns(format!("without training, the model had {start}. Try no epochs, or a lower rate.")),
    )
}

/// A note for each thing that was asked for and found no layer to be done to.
pub(super) fn untouched(recipe: &Recipe, log: &Log) -> impl Iterator<Item = Note> {
    let asked = [
        (recipe.mask_pruning().is_some(), "insert-mask", "pruned"),
        (recipe.channel_pruning().is_some(), "remove-channels", "made narrower"),
        (recipe.scheme.is_some(), "insert-fake-quant", "quantized"),
    ];
    let undone = asked.into_iter().filter(|&(asked, rule, _)| asked && !log.applied.contains_key(rule));
    undone.map(|(.., done)| NoteKind::NoEffect.warns(format!("no layer could be {done}.")))
}

/// A warning for a setting that training overrules.
pub(super) fn overruled(recipe: &Recipe) -> Option<Note> {
    let message = "the choice of ranges had no effect, since training sets them.";
    (recipe.ranges.is_some() && recipe.training.is_some())
        .then(|| NoteKind::NoEffect.warns(message).about("ranges"))
}

/// A warning if the original gets less than a tenth of the way from guessing to being right.
pub(super) fn guessing(model: &Graph, fidelity: &Fidelity) -> Option<Note> {
    let sizes = model.outputs().next()?.value.fact().shape()?.iter().skip(1).filter_map(|dim| dim.size());
    let (chance, top1) = (100.0 / sizes.max()? as f64, fidelity.top1_before?);
    (top1 < chance + (100.0 - chance) / 10.0).then(|| {
        let message =
            format!("the original's top-1 is only {top1:.2}%. Check the preprocessing and the labels.");
        NoteKind::NearChance.warns(message)
    })
}

pub(super) fn is_poor(fidelity: &Fidelity) -> bool {
    let allowed = HARMLESS_DROP + 2.0 * fidelity.drop_standard_error.unwrap_or_default();
    fidelity.top1_before.zip(fidelity.top1).is_some_and(|(before, after)| before - after > allowed)
        || (fidelity.sqnr_db < POOR_DB && fidelity.agreement.is_none_or(|share| share < GOOD_AGREEMENT))
}

/// The warning for a poor result, with what did most of it.
pub(super) fn poor_result(fidelity: &Fidelity, layers: &[LayerReport], recipe: &Recipe) -> Note {
    let noise = |sqnr_db: f64| 10f64.powf(-sqnr_db / 10.0);
    let by_quantizing: f64 = layers.iter().filter_map(|layer| layer.sqnr_db).map(noise).sum();
    let quantized = layers.iter().filter(|layer| layer.weight_bits < 32);
    let mut worst: Vec<_> = quantized.filter_map(|layer| Some((layer.damage?, &layer.name))).collect();
    worst.sort_by(|a, b| b.0.total_cmp(&a.0));
    let named = worst.iter().take(MOST_BLAMED).map(|(share, name)| format!("{name} ({:.0}%)", 100.0 * share));
    let advice = match named.collect::<Vec<_>>().join(", ") {
        _ if recipe.pruning.is_some() && by_quantizing < noise(fidelity.sqnr_db) / 2.0 => {
            let cure = if recipe.training.is_some() { "fine-tune for more epochs" } else { "fine-tune" };
            format!(" Pruning does most of the damage. Prune less, or {cure}.")
        }
        named if named.is_empty() => named,
        named => format!(
            " Quantizing does most damage in {named}. Set a budget, keep those in float, or fine-tune."
        ),
    };
    NoteKind::PoorResult
        .warns(format!("the result is poor, with an SQNR of {:.1} dB.{advice}", fidelity.sqnr_db))
}
