//! Choosing the layers whose inputs get their range in each run.
//!
//! A calibrated range must hold every sample, and wastes levels on each. It is still the first choice, since with it a
//! sample's result does not depend on the rest of its batch.

use regraft_graph::OpKind;
use regraft_passes::{Layer, Precision, Promotions};

use super::{Damage, Probe, Quantizer};
use crate::{Observer, Result};

/// With less noise than this, which is 25 dB, calibrated ranges are good enough.
const TOLERABLE_NOISE: f64 = 3e-3;

/// Dynamic ranges must leave at most this share of the model's noise.
const MOST_LEFT: f64 = 0.8;

/// A layer keeps its calibrated range if that has at most this share of a dynamic one's noise. The probe flatters it,
/// since it was calibrated on the probe's samples too.
const CLEARLY_BETTER: f64 = 0.9;

impl Quantizer {
    /// Gives dynamic ranges to the layers that gain by them, and returns their labels. `damages` follow.
    pub fn choose_dynamic(
        &mut self,
        damages: &mut [Damage],
        probe: &Probe,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let (products, others): (Vec<_>, Vec<_>) =
            Layer::all(&self.float).map(|layer| layer.node).partition(|node| *node.kind() == OpKind::MatMul);
        let labels = Vec::from_iter(products.iter().map(|node| node.label().to_owned()));
        if labels.is_empty() || !self.scheme.allows_dynamic_ranges() {
            return Ok(Vec::new());
        }
        // The noise of the other layers would hide the gain, and a repair may yet remove it.
        let mut tried =
            Promotions::from_iter(others.iter().map(|node| (node.label().into(), Precision::Float)));
        let dynamic = |label: &String| (label.clone(), Precision::Dynamic);
        let before = self.noise(&tried, probe)?;
        tried.extend(labels.iter().map(dynamic));
        if before < TOLERABLE_NOISE || self.noise(&tried, probe)? > MOST_LEFT * before {
            return Ok(Vec::new());
        }
        let settled = self.settled.len();
        self.settled.extend(labels.iter().map(dynamic));
        let with_dynamic = self.damage(probe, observer);
        self.settled.truncate(settled);

        let mut chosen = Vec::new();
        for (damage, other) in damages.iter_mut().zip(with_dynamic?) {
            if labels.contains(&damage.layer) && damage.noise > CLEARLY_BETTER * other.noise {
                chosen.push(damage.layer.clone());
                *damage = other;
            }
        }
        self.settled.extend(chosen.iter().map(dynamic));
        Ok(chosen)
    }
}
