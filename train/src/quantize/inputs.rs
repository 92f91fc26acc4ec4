//! The means and the Hessian of a layer's inputs, which tell what an error in its weight does.

use std::ops::Range;

use rayon::prelude::*;
use regraft_graph::{Graph, OpKind};
use regraft_kernels::WORD;
use regraft_passes::{Layer, behind};
use regraft_runtime::Watched;

use crate::linear::{Hessian, Product, STRIP, lifted, pieces, scattered};

/// The Hessian is kept in diagonal blocks of at most this many features, since factoring one takes cubic time.
const WIDEST: usize = 4608;

/// Blocks get narrower until the Hessians of all layers fit in this many bytes.
const MOST_BYTES: usize = 384 << 20;

/// About how many places are summed over. More take time, and change little.
const PLACES: usize = 8192;

/// With more in one batch, a sum of their products might not fit 32 bits.
const MOST_AT_ONCE: usize = 1 << 15;

pub(super) struct InputStatistics<'g> {
    pub layer: Layer<'g>,
    pub product: Product,
    /// The name of the layer's input in the float graph.
    pub input: &'g str,
    pub blocks: Vec<Block>,
    sums: Vec<f64>,
    /// The columns of the latest batches, which are not in the sums yet.
    waiting: Vec<Vec<f32>>,
    places: usize,
    places_per_sample: f64,
}

/// Some features of one group, counted across groups.
pub(super) struct Block {
    pub features: Range<usize>,
    pub hessian: Hessian,
}

impl<'g> InputStatistics<'g> {
    /// Empty statistics for each layer that has a quantized constant to itself as its weight.
    pub fn of_layers(graph: &'g Graph, samples: usize) -> Vec<Self> {
        let is_own = |layer: &Layer| {
            let weight =
                layer.weight.producer().filter(|node| *node.kind() == OpKind::FakeQuant)?.input(0)?;
            weight.constant().filter(|_| weight.uses() == 1 && layer.weight.uses() == 1).map(drop)
        };
        let layers = Layer::all(graph).filter(|layer| is_own(layer).is_some());
        let layers: Vec<_> = layers.filter_map(|layer| Some((Product::of(&layer)?, layer))).collect();
        let bytes = |widest: usize| -> usize {
            layers.iter().map(|(each, _)| 2 * each.groups * each.features * each.features.min(widest)).sum()
        };
        let widest = (0..6).map(|halvings| WIDEST >> halvings).find(|&widest| bytes(widest) <= MOST_BYTES);
        let new = |(product, layer)| Self::new(layer, product, widest.unwrap_or(WIDEST >> 6), samples);
        layers.into_iter().map(new).collect()
    }

    fn new(layer: Layer<'g>, product: Product, widest: usize, samples: usize) -> Self {
        let Product { groups, features, .. } = product;
        let width = features.div_ceil(features.div_ceil(widest));
        let blocks = (0..groups).flat_map(|group| pieces(group * features..(group + 1) * features, width));
        let block = |features: Range<usize>| Block { hessian: Hessian::new(features.len(), STRIP), features };
        Self {
            input: behind(layer.input, |kind| *kind == OpKind::FakeQuant).name(),
            layer,
            product,
            blocks: blocks.map(block).collect(),
            sums: vec![0.0; groups * features],
            waiting: Vec::new(),
            places: 0,
            places_per_sample: PLACES.max(4 * width) as f64 / samples as f64,
        }
    }

    pub fn add(&mut self, input: Watched) {
        let wanted = (self.places_per_sample
            * input.unordered.shape().first().map_or(1.0, |&rows| rows as f64))
        .ceil();
        let choose = |places| scattered(places, (wanted as usize).min(MOST_AT_ONCE), self.places);
        let Some(columns) = self.product.columns(&self.layer, input, choose).filter(|x| !x.is_empty()) else {
            return;
        };
        self.places += columns.len() / self.sums.len();
        self.waiting.push(columns);
        // Each sum takes a whole Hessian through the cache, which needs enough places to pay.
        if self.waiting_places() >= self.blocks[0].features.len() / 8 {
            self.settle();
        }
    }

    fn waiting_places(&self) -> usize {
        self.waiting.iter().map(Vec::len).sum::<usize>() / self.sums.len()
    }

    /// Adds the places that wait to the sums.
    pub fn settle(&mut self) {
        let (features, width @ 1..) = (self.sums.len(), self.waiting_places().div_ceil(WORD)) else { return };
        let (waiting, mut words) = (std::mem::take(&mut self.waiting), vec![0.0; features * width]);
        let rows = words.par_chunks_mut(width).zip(&mut self.sums).enumerate().with_min_len(STRIP);
        let scales = rows.map_init(Vec::new, |row, (feature, (words, sum))| {
            row.clear();
            for columns in &waiting {
                let places = columns.len() / features;
                row.extend_from_slice(&columns[feature * places..][..places]);
            }
            row.resize(WORD * width, 0.0);
            round(row, words, sum)
        });
        let scales: Vec<_> = scales.collect();
        for Block { features, hessian } in &mut self.blocks {
            hessian
                .add_words(&words[features.start * width..features.end * width], &scales[features.clone()]);
        }
    }

    /// How many places have been seen.
    pub fn places(&self) -> usize {
        self.places
    }

    /// The mean of a feature, counted across groups.
    pub fn mean(&self, feature: usize) -> f32 {
        (self.sums[feature] / self.places as f64) as f32
    }
}

/// Writes the levels of a feature and returns their scale. Its noise is far below the damping of a Hessian.
///
/// `sum` takes in the rounded values, or a covariance would not be positive.
fn round(row: &[f32], words: &mut [f32], sum: &mut f64) -> f32 {
    let (least, greatest) = regraft_kernels::min_max(row);
    let scale = greatest.max(-least) / 127.0;
    let grid = lifted(if scale == 0.0 { 1.0 } else { scale });
    grid.quantize(WORD, row, words);
    let levels = words.iter().flat_map(|word| word.to_ne_bytes());
    *sum += f64::from(levels.map(|level| i32::from(level) - i32::from(grid.zero_point)).sum::<i32>())
        * f64::from(scale);
    scale
}
