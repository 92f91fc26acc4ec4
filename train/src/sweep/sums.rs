//! The means and the Hessian of one input, as they are summed.

use std::ops::Range;

use regraft_graph::Tensor;

use super::Input;
use crate::linear::{Compensation, Hessian, STRIP, pieces};

/// A Hessian is kept in diagonal blocks of at most this many features, since factoring one takes cubic time.
const WIDEST: usize = 8192;

pub(super) struct Sums {
    features: Vec<f32>,
    blocks: Vec<(Range<usize>, Hessian)>,
    places: usize,
}

impl Sums {
    pub fn new(features: usize) -> Self {
        let blocks = pieces(0..features, features.div_ceil(features.div_ceil(WIDEST)));
        let blocks = blocks.map(|block| (block.clone(), Hessian::new(block.len(), STRIP)));
        Self { features: vec![0.0; features], blocks: blocks.collect(), places: 0 }
    }

    /// Returns how many places it has seen.
    pub fn add(&mut self, input: &Tensor) -> usize {
        let (Ok(rows @ [_, ..]), width) = (input.as_slice::<f32>(), self.features.len()) else {
            return self.places;
        };
        for row in rows.chunks(width) {
            self.features.iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
        }
        for (block, hessian) in &mut self.blocks {
            hessian.add_rows(&rows[block.start..], width);
        }
        self.places += rows.len() / width;
        self.places
    }

    /// None if the features have no covariance.
    pub fn finish(self) -> Option<Input> {
        let mean = |sum: f32| sum / self.places as f32;
        let blocks = self
            .blocks
            .into_iter()
            .map(|(block, hessian)| Compensation::new(&vec![0.0; block.len()], self.places, &hessian));
        Some(Input {
            blocks: blocks.collect::<Option<_>>()?,
            means: self.features.into_iter().map(mean).collect(),
        })
    }
}
