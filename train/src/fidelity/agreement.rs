//! How often two models decide alike.

use std::collections::BTreeMap;

/// A class with this share of the original's decisions is background, which would hide all the others.
const BACKGROUND: f64 = 0.8;

/// Fewer decisions for the other classes than this are too few to go by.
const FEWEST_FOREGROUND: usize = 10;

/// For each sample, how often the original chose the first class of a pair and the new model the second.
#[derive(Default)]
pub(super) struct Decisions(Vec<BTreeMap<(usize, usize), usize>>);

#[derive(Clone, Copy)]
pub(super) struct Agreement {
    pub percent: f64,
    pub standard_error: f64,
    /// False if the original nearly always decides the same, which a ruined model may well do too.
    pub is_telling: bool,
}

impl Decisions {
    /// Takes those of one sample.
    pub fn add(&mut self, pairs: impl Iterator<Item = (usize, usize)>) {
        let mut counts = BTreeMap::new();
        for pair in pairs {
            *counts.entry(pair).or_default() += 1;
        }
        self.0.push(counts);
    }

    /// None if there were no decisions.
    pub fn agreement(&self) -> Option<Agreement> {
        let mut by_class = BTreeMap::<usize, usize>::new();
        for (&(class, _), count) in self.0.iter().flatten() {
            *by_class.entry(class).or_default() += count;
        }
        let all: usize = by_class.values().sum();
        let (&commonest, &most) = by_class.iter().max_by_key(|&(_, count)| count)?;
        let dominates = most as f64 >= BACKGROUND * all as f64;
        let background =
            Some((commonest, commonest)).filter(|_| dominates && all - most >= FEWEST_FOREGROUND);

        let (mut counted, mut missed) = (Vec::new(), Vec::new());
        for sample in &self.0 {
            let pairs = || sample.iter().filter(|&(&pair, _)| Some(pair) != background);
            counted.push(pairs().map(|(_, &count)| count as f64).sum::<f64>());
            missed.push(
                pairs().filter(|((was, is), _)| was != is).map(|(_, &count)| count as f64).sum::<f64>(),
            );
        }
        let total: f64 = counted.iter().sum();
        let share = missed.iter().sum::<f64>() / total;
        // Samples are independent, and their rows are not. One more miss is counted, since seeing none proves little.
        let deviations =
            missed.iter().zip(&counted).map(|(missed, counted)| (missed - share * counted).powi(2));
        Some(Agreement {
            percent: 100.0 - 100.0 * share,
            standard_error: 100.0 * (deviations.sum::<f64>() + 1.0).sqrt() / total,
            is_telling: !dominates || background.is_some(),
        })
    }
}
