//! Whether training was worth it.

use crate::Fidelity;

/// A warning if training did harm, by more than the figures vary.
pub(super) fn setback(without: Fidelity, with: Fidelity) -> Option<String> {
    let start = match without.top1.zip(with.top1) {
        Some((before, after)) => (after < before - 0.5).then(|| format!("a top-1 of {before:.2}%")),
        None => {
            (with.sqnr_db < without.sqnr_db - 1.0).then(|| format!("an SQNR of {:.1} dB", without.sqnr_db))
        }
    };
    start.map(|start| {
        format!("Warning: without training, the model had {start}. Try no epochs, or a lower rate.")
    })
}
