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

/// Dynamic ranges must leave at most this share of the model's noise, and of a layer's.
const MOST_LEFT_OF_MODEL: f64 = 0.7;
const MOST_LEFT_OF_LAYER: f64 = 0.9;

impl Quantizer {
    /// Gives dynamic ranges to the layers that gain by them, and returns their labels. `damages` follow.
    pub fn choose_dynamic(
        &mut self,
        damages: &mut [Damage],
        probe: &Probe,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let products = Layer::all(&self.float).filter(|layer| *layer.node.kind() == OpKind::MatMul);
        let labels = Vec::from_iter(products.map(|layer| layer.node.label().to_owned()));
        if labels.is_empty() || !self.scheme.allows_dynamic_ranges() {
            return Ok(Vec::new());
        }
        let dynamic = |label: &String| (label.clone(), Precision::Dynamic);
        let before = self.noise(&Promotions::default(), probe)?;
        if before < TOLERABLE_NOISE
            || self.noise(&labels.iter().map(dynamic).collect(), probe)? > MOST_LEFT_OF_MODEL * before
        {
            return Ok(Vec::new());
        }
        let settled = self.settled.len();
        self.settled.extend(labels.iter().map(dynamic));
        let with_dynamic = self.damage(probe, observer);
        self.settled.truncate(settled);

        let mut chosen = Vec::new();
        for (damage, lower) in damages.iter_mut().zip(with_dynamic?) {
            if labels.contains(&damage.layer) && lower.noise < MOST_LEFT_OF_LAYER * damage.noise {
                chosen.push(damage.layer.clone());
                *damage = lower;
            }
        }
        self.settled.extend(chosen.iter().map(dynamic));
        Ok(chosen)
    }
}
