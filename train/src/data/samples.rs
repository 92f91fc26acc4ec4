//! The samples that one model takes, a batch at a time.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use regraft_graph::Graph;

use super::error::{DataError, Result};
use super::feed::{self, Feed};
use super::{Data, LABELS, Tensors, labels};

/// The largest fixed batch that is filled up by repeating samples. A model can declare any size.
const MOST_FILLED_BYTES: usize = 1 << 30;

/// Samples that fit a model, in some order. A clone shares them.
#[derive(Clone)]
pub struct Samples {
    set: Arc<Set>,
    /// The positions in the set; none for all of them in order.
    selection: Option<Arc<[usize]>>,
    labelled: bool,
}

/// The inputs of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// A tensor for each input.
    pub inputs: Tensors,
    /// The class of each row of the inputs, repeated rows included.
    pub labels: Option<Vec<usize>>,
    /// How many of the rows are real. Any others repeat them, to fill a fixed batch.
    pub len: usize,
}

struct Set {
    path: Option<Arc<Path>>,
    /// Each with the shape of all its samples.
    feeds: Vec<(Feed, Vec<usize>)>,
    settings: Tensors,
    labels: Option<Vec<usize>>,
    len: usize,
    fixed_batch: Option<usize>,
    sample_bytes: usize,
}

impl Samples {
    pub(super) fn new(data: &Data, graph: &Graph) -> Result<Self> {
        let (mut feeds, mut settings) = (Vec::new(), Tensors::new());
        for feed in feed::assign(data, graph)? {
            if feed.is_setting {
                settings.insert(feed.input.clone(), feed.whole()?);
            } else {
                let shape = feed.samples_shape()?;
                feeds.push((feed, shape));
            }
        }
        let is_input = graph.inputs().any(|input| input.name() == LABELS);
        let labels = if is_input { None } else { data.get(LABELS)? };

        let counts = feeds.iter().map(|(feed, shape)| (&*feed.name, shape[0]));
        let len =
            common_count(counts.chain(labels.and_then(|labels| Some((LABELS, *labels.shape().first()?)))))?;
        let bytes = |(feed, shape): &(Feed, Vec<usize>)| {
            shape[1..].iter().product::<usize>() * feed.dtype().bits().div_ceil(8).max(1)
        };
        let sample_bytes = feeds.iter().map(bytes).fold(0, usize::saturating_add);
        if len == 0 || sample_bytes == 0 {
            return Err(DataError::Empty);
        }
        // A compressed array is only now unpacked, and so shown to have as many samples as it declares.
        feeds.iter().try_for_each(|(feed, shape)| feed.rows(shape, &[]).map(drop))?;

        let fixed_batch = fixed_batch(feeds.iter().map(|(feed, _)| feed))?;
        if let Some(size) = fixed_batch
            && size > len.max(MOST_FILLED_BYTES / sample_bytes.max(size_of::<usize>()))
        {
            return Err(DataError::Batching(format!("it takes {size} samples at once, and there are {len}")));
        }
        let labels = labels.map(|labels| labels::read(&**labels)).transpose()?;
        let set = Set { path: data.path.clone(), feeds, settings, labels, len, fixed_batch, sample_bytes };
        Ok(Self { labelled: set.labels.is_some(), set: Arc::new(set), selection: None })
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.selection.as_ref().map_or(self.set.len, |selection| selection.len())
    }

    /// Whether there are none, which only a selection can bring about.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether each has a class.
    pub fn has_labels(&self) -> bool {
        self.labelled
    }

    /// The same samples without their classes.
    #[must_use]
    pub fn without_labels(self) -> Self {
        Self { labelled: false, ..self }
    }

    /// The only batch size that the model takes, if it has one.
    pub fn fixed_batch(&self) -> Option<usize> {
        self.set.fixed_batch
    }

    /// How many bytes one sample adds to a batch's inputs.
    pub fn sample_bytes(&self) -> usize {
        self.set.sample_bytes
    }

    /// The samples at these indices, in that order: a subset or a shuffle.
    ///
    /// # Panics
    ///
    /// If an index is out of range.
    #[must_use]
    pub fn select(&self, indices: &[usize]) -> Self {
        assert!(indices.iter().all(|&index| index < self.len()), "a sample's index is out of range");
        Self { selection: Some(indices.iter().map(|&index| self.position(index)).collect()), ..self.clone() }
    }

    /// All samples in order, in batches of `size` or else of the [fixed](Self::fixed_batch) size.
    ///
    /// A batch with a NaN, an infinity or a value that the input's type cannot hold is an error.
    pub fn batches(&self, size: usize) -> impl ExactSizeIterator<Item = Result<Batch>> + use<> {
        let (samples, size) = (self.clone(), self.fixed_batch().unwrap_or(size.max(1)));
        (0..self.len()).step_by(size).map(move |first| {
            let len = size.min(samples.len() - first);
            let rows = (first..first + len).map(|index| samples.position(index));
            let rows: Vec<usize> = rows.cycle().take(samples.fixed_batch().unwrap_or(len)).collect();
            let batch =
                samples.set.batch(&rows, len).map_err(|error| error.at(samples.set.path.as_deref()))?;
            Ok(Batch { labels: batch.labels.filter(|_| samples.labelled), ..batch })
        })
    }

    fn position(&self, index: usize) -> usize {
        self.selection.as_ref().map_or(index, |selection| selection[index])
    }
}

impl Set {
    fn batch(&self, rows: &[usize], len: usize) -> Result<Batch> {
        let mut inputs = self.settings.clone();
        for (feed, shape) in &self.feeds {
            inputs.insert(feed.input.clone(), feed.rows(shape, rows)?);
        }
        let labels = self.labels.as_ref().map(|labels| rows.iter().map(|&row| labels[row]).collect());
        Ok(Batch { inputs, labels, len })
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Samples")
            .field("path", &self.set.path)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

/// The number of samples that all these arrays have.
fn common_count<'a>(mut counts: impl Iterator<Item = (&'a str, usize)>) -> Result<usize> {
    let Some((first, count)) = counts.next() else { return Ok(0) };
    match counts.find(|&(_, other)| other != count) {
        None => Ok(count),
        Some((second, other)) => {
            Err(DataError::Counts { arrays: [first.into(), second.into()], counts: [count, other] })
        }
    }
}

fn fixed_batch<'a>(feeds: impl Iterator<Item = &'a Feed>) -> Result<Option<usize>> {
    let mut fixed =
        feeds.filter_map(|feed| Some((feed, feed.fact.shape()?.first()?.size().filter(|&size| size > 0)?)));
    let Some((first, size)) = fixed.next() else { return Ok(None) };
    match fixed.find(|&(_, other)| other != size) {
        None => Ok(Some(size)),
        Some((second, other)) => Err(DataError::Batching(format!(
            "axis 0 is {size} for the input `{}`, but {other} for `{}`",
            first.input, second.input
        ))),
    }
}
