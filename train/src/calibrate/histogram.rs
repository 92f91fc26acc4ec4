//! An activation's histogram, and the range that suits it.

use serde::{Deserialize, Serialize};

/// A bin is a float's sign, exponent and first six bits, so bins are 1.6% wide at any scale and never move.
const DROPPED_BITS: u32 = 17;
const BINS: usize = 1 << (32 - DROPPED_BITS);

/// The share of the elements that [`Ranges::Percentile`] cuts off at each end.
const TAIL: f64 = 1e-5;

/// After so many elements, the bulk has settled, and only one in `STEP` of it is counted.
const SETTLED: usize = 1 << 20;
const STEP: usize = 11;
/// The bulk lies within this share of each side's reach.
const BULK: f32 = 0.25;

/// Attention masks are -1e4 or lower, and so far from the other values that those would all round to 0.
const MASK: f32 = 9e3;
const MASK_GAP: f32 = 256.0;
/// [`Ranges::LeastError`] tries so many ends, each this share of the one before.
const CANDIDATES: i32 = 96;
const SHRINK: f32 = 0.96;

/// How an activation's range is chosen from the values that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ranges {
    /// From the least to the greatest.
    MinMax,
    /// Without the outermost 0.001% at each end.
    Percentile,
    /// With the least squared error from rounding and cutting off together.
    LeastError,
}

/// A histogram whose size does not depend on what it counts.
pub(crate) struct ActivationHistogram {
    counts: Vec<u64>,
    seen: usize,
    /// How far the elements reach below and above 0.
    reach: [f32; 2],
    has_nan: bool,
}

/// The elements on one side of 0: the outer edge and the count of each bin, from 0 outwards.
struct Side(Vec<(f32, f64)>);

impl ActivationHistogram {
    pub fn new() -> Self {
        Self { counts: vec![0; BINS], seen: 0, reach: [0.0; 2], has_nan: false }
    }

    pub fn add(&mut self, elements: &[f32]) {
        let (least, greatest) = regraft_kernels::min_max(elements);
        self.has_nan |= least.is_nan();
        self.reach = [self.reach[0].max(-least), self.reach[1].max(greatest)];
        let mut count =
            |x: f32, times: usize| self.counts[(x.to_bits() >> DROPPED_BITS) as usize] += times as u64;
        // Behind masks, the least element that counts could be any.
        if self.seen < SETTLED || self.reach[0] >= MASK {
            elements.iter().for_each(|&x| count(x, 1));
        } else {
            let [below, above] = self.reach.map(|reach| BULK * reach);
            let is_far = |x: f32| (x < -below) | (x > above);
            for run in elements.chunks(32).filter(|run| run.iter().fold(false, |any, &x| any | is_far(x))) {
                run.iter().filter(|&&x| is_far(x)).for_each(|&x| count(x, 1));
            }
            // The phase moves on, or with some numbers of channels only a few of those would be seen.
            for (run, phase) in elements.chunks(97 * STEP).zip((0..STEP).cycle()) {
                run.iter().skip(phase).step_by(STEP).filter(|&&x| !is_far(x)).for_each(|&x| count(x, STEP));
            }
        }
        self.seen += elements.len();
    }

    /// The range for a grid of `bits`, which includes 0. None if the elements have no finite one.
    ///
    /// Elements below `floor` count as `floor`, since their readers cannot tell them apart.
    pub fn range(&self, method: Ranges, bits: u32, floor: f32) -> Option<(f32, f32)> {
        let (positive, negative) = self.counts.split_at(BINS / 2);
        let mut sides = [Side::new(negative, self.reach[0]), Side::new(positive, self.reach[1])];
        let above = sides[1].reach();
        sides[0].drop_masks(above);
        if self.has_nan || !(sides[0].reach() + above).is_finite() {
            return None;
        }
        sides[0].0.iter_mut().for_each(|(edge, _)| *edge = edge.min(-floor));
        let total = self.counts.iter().sum::<u64>() as f64;
        let [below, above] = match method {
            Ranges::MinMax => sides.each_ref().map(Side::reach),
            Ranges::Percentile => sides.each_ref().map(|side| side.without(TAIL * total)),
            Ranges::LeastError => least_error(&sides, bits),
        };
        Some((0.0 - below, above))
    }
}

impl Side {
    fn new(counts: &[u64], reach: f32) -> Self {
        // The first bin holds the zeros, which every grid has exactly.
        let bins = counts.iter().zip(1u32..).skip(1).filter(|&(&count, _)| count > 0);
        Self(
            bins.map(|(&count, next)| (f32::from_bits(next << DROPPED_BITS).min(reach), count as f64))
                .collect(),
        )
    }

    fn reach(&self) -> f32 {
        self.0.last().map_or(0.0, |&(edge, _)| edge)
    }

    fn drop_masks(&mut self, other_reach: f32) {
        let mut inner = other_reach;
        let first = self.0.iter().position(|&(edge, _)| {
            let is_mask = edge.is_infinite() || (edge >= MASK && inner > 0.0 && edge >= MASK_GAP * inner);
            inner = inner.max(edge);
            is_mask
        });
        self.0.truncate(first.unwrap_or(usize::MAX));
    }

    /// The reach without the outermost `count` elements. A side that has no more keeps them all.
    fn without(&self, mut count: f64) -> f32 {
        let last = self.0.iter().rfind(|(_, own)| {
            count -= own;
            count < 0.0
        });
        last.map_or(self.reach(), |&(edge, _)| edge)
    }

    /// The squared error on a grid of this step that ends at `end`.
    fn error(&self, end: f32, step: f32) -> f64 {
        let rounding = f64::from(step).powi(2) / 12.0;
        let error = |x: f32| f64::from(x).powi(2).min(rounding) + f64::from((x - end).max(0.0)).powi(2);
        self.0.iter().map(|&(edge, count)| count * error(edge)).sum()
    }
}

/// Moves each end inwards in turn, to where the error is least.
fn least_error(sides: &[Side; 2], bits: u32) -> [f32; 2] {
    let error = |[below, above]: [f32; 2]| {
        let step = (below + above) / ((1 << bits) - 1) as f32;
        sides[0].error(below, step) + sides[1].error(above, step)
    };
    let mut best = sides.each_ref().map(Side::reach);
    for side in [1, 0, 1] {
        let candidates = (0..CANDIDATES).map(|shrinks| {
            let mut ends = best;
            ends[side] = sides[side].reach() * SHRINK.powi(shrinks);
            (error(ends), ends)
        });
        best = candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(best, |(_, ends)| ends);
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn once_it_has_settled_it_still_counts_all_that_is_far_out() {
        let ramp = Vec::from_iter((0..SETTLED).map(|at| at as f32 / SETTLED as f32));
        let mut histogram = ActivationHistogram::new();
        histogram.add(&ramp);
        histogram.add(&[0.5, -3.0, 7.0]);
        histogram.add(&Vec::from_iter(ramp.iter().map(|x| 2.0 * x)));
        assert_eq!(histogram.range(Ranges::MinMax, 8, f32::NEG_INFINITY), Some((-3.0, 7.0)));
        let (_, greatest) = histogram.range(Ranges::Percentile, 8, f32::NEG_INFINITY).unwrap();
        assert_eq!(greatest, 2.0);
    }

    #[test]
    fn a_mask_hides_no_later_extreme() {
        let mut histogram = ActivationHistogram::new();
        histogram.add(&[vec![1.0; SETTLED], vec![-1e4]].concat());
        histogram.add(&[0.5, -7.0]);
        let (least, _) = histogram.range(Ranges::MinMax, 8, f32::NEG_INFINITY).unwrap();
        assert!((-7.1..=-7.0).contains(&least), "{least}");
    }
}
