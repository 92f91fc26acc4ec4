//! Where the samples lie in an input's array. Not every input has a batch on its first axis.

use regraft_graph::Dim;

use super::feed::{Feed, agree};

/// How an array holds what its input takes in each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Along axis 0, which is the input's batch.
    Rows,
    /// Along a leading axis that the input does not have. Each is all that one run takes.
    Runs,
    /// Along this later axis, which is the input's batch.
    Along(usize),
    /// One value serves all samples, in a batch of any size.
    Setting,
    /// One value serves all samples, but may hold a batch of its own, as a first state does.
    Once,
}

impl Layout {
    /// The layout of each feed.
    ///
    /// An input whose first axis has a fixed size may have its batch there, elsewhere or nowhere. The number of samples
    /// that the other inputs have decides.
    pub fn of_all(feeds: &[Feed]) -> Vec<Self> {
        let evident: Vec<_> = feeds.iter().map(Self::evident).collect();
        let candidates = (0..feeds.len()).filter(|&at| evident[at] != Some(Self::Setting));
        let leader = candidates.min_by_key(|&at| {
            let is_single = first_size(&feeds[at]) == Some(1);
            (
                evident[at].is_none(),
                !is_single,
                if is_single { usize::MAX - feeds[at].array.shape()[0] } else { 0 },
            )
        });
        let of = |(at, feed): (usize, &Feed)| match (evident[at], leader) {
            (Some(Self::Along(axis)), Some(leader)) if leader != at && feed.array.shape()[axis] == 1 => {
                Self::Once
            }
            (Some(layout), _) => layout,
            (None, Some(leader)) if leader != at => {
                let axis = if let Some(Self::Along(axis)) = evident[leader] { axis } else { 0 };
                Self::beside(feed, feeds[leader].array.shape()[axis], first_size(&feeds[leader]))
            }
            (None, _) => Self::Rows,
        };
        feeds.iter().enumerate().map(of).collect()
    }

    /// Whether the model then runs on one sample at a time.
    pub fn is_run_by_run(self) -> bool {
        !matches!(self, Self::Rows | Self::Setting)
    }

    /// What a feed shows by itself.
    fn evident(feed: &Feed) -> Option<Self> {
        let shape = feed.array.shape();
        if feed.is_setting {
            return Some(Self::Setting);
        }
        let Some(dims) = feed.fact.shape() else { return Some(Self::Rows) };
        let batch = dims
            .iter()
            .position(|dim| dim.size().is_none() && dim.to_string().to_lowercase().contains("batch"));
        match batch {
            _ if agree(dims, &shape[1..]) => Some(Self::Runs),
            Some(axis @ 1..) if agree(dims, shape) => Some(Self::Along(axis)),
            _ if first_size(feed).is_none() => Some(Self::Rows),
            _ => None,
        }
    }

    /// The layout of a feed beside one that has `count` samples, and perhaps a fixed `batch`.
    fn beside(feed: &Feed, count: usize, batch: Option<usize>) -> Self {
        let (dims, shape) = (feed.fact.shape().unwrap_or_default(), feed.array.shape());
        let has_batch = first_size(feed) == batch.or(Some(1));
        let holds_samples = |&axis: &usize| {
            shape.get(axis) == Some(&count)
                && agree(dims, &[&shape[..axis], &[1], &shape[axis + 1..]].concat())
        };
        match (1..dims.len()).find(holds_samples) {
            _ if has_batch && shape[0] == count => Self::Rows,
            Some(axis) => Self::Along(axis),
            // As many numbers as there are samples are still settings, if they are all that the input takes.
            None if agree(dims, shape) && (shape[0] != count || dims.len() == 1) => Self::Once,
            None if shape[0] == count && with_batch_of_one(dims, &shape[1..]).is_some() => Self::Runs,
            None => Self::Rows,
        }
    }
}

fn first_size(feed: &Feed) -> Option<usize> {
    feed.fact.shape()?.first()?.size()
}

/// `shape` if it agrees with `dims`, or else with a batch of 1 on a later axis than the first.
pub fn with_batch_of_one(dims: &[Dim], shape: &[usize]) -> Option<Vec<usize>> {
    let widened = (1..=shape.len()).map(|axis| [&shape[..axis], &[1], &shape[axis..]].concat());
    std::iter::once(shape.to_vec()).chain(widened).find(|shape| agree(dims, shape))
}
