//! Mixed precision: the layers that keep more bits than their scheme gives them.

use std::collections::BTreeMap;

/// What one layer keeps, whatever the scheme's widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// At least 8 bits.
    Eight,
    /// It is not quantized.
    Float,
}

/// A layer's label, and the precision to give it.
pub type Promotion = (String, Precision);

/// The highest precision that each layer was promoted to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Promotions(BTreeMap<String, Precision>);

impl Promotions {
    /// The precision of the layer with this label, if it was promoted.
    pub fn of(&self, label: &str) -> Option<Precision> {
        self.0.get(label).copied()
    }

    /// The labels of the promoted layers, sorted.
    pub fn layers(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }
}

impl FromIterator<Promotion> for Promotions {
    fn from_iter<I: IntoIterator<Item = Promotion>>(promotions: I) -> Self {
        let mut highest = BTreeMap::new();
        for (label, precision) in promotions {
            let kept = highest.entry(label).or_insert(precision);
            *kept = precision.max(*kept);
        }
        Self(highest)
    }
}
