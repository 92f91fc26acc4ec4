//! What a run logs, and the files that TensorBoard reads it from.

mod events;
mod histogram;
mod logger;

use std::fmt;

use regraft_graph::Graph;
use regraft_passes::collections;
use regraft_runtime::Tensors;

pub use events::EventFile;
pub use histogram::Histogram;
pub(crate) use logger::Logger;

use crate::{Error, Result};

/// The scalars and histograms of one step, each with its tag. `Display` prints one on each line.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summaries {
    /// The scalars.
    pub scalars: Vec<(String, f32)>,
    /// The histograms.
    pub histograms: Vec<(String, Histogram)>,
}

impl Summaries {
    /// The tags of a graph's summaries, which are the names to fetch them by.
    pub fn tags(graph: &Graph) -> Vec<&str> {
        graph.collection(collections::SUMMARIES).map(|summary| summary.name()).collect()
    }

    /// A scalar for each tensor of rank 0 and a histogram for each other one, with its name as the tag.
    pub fn of(tensors: &Tensors) -> Result<Self> {
        let mut summaries = Self::default();
        for (tag, tensor) in tensors {
            if tensor.rank() == 0 {
                summaries.scalars.push((tag.clone(), tensor.item()? as f32));
            } else if tensor.is_finite() {
                summaries.histograms.push((tag.clone(), Histogram::of(&tensor.to_floats()?)));
            } else {
                return Err(Error::NoHistogram(tag.clone()));
            }
        }
        Ok(summaries)
    }

    /// Adds a scalar.
    #[must_use]
    pub fn scalar(mut self, tag: &str, value: f32) -> Self {
        self.scalars.push((tag.to_owned(), value));
        self
    }
}

impl fmt::Display for Summaries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scalars.iter().try_for_each(|(tag, value)| writeln!(f, "{tag}: {value}"))?;
        self.histograms.iter().try_for_each(|(tag, Histogram { num, min, max, sum, .. })| match num {
            0.0 => writeln!(f, "{tag}: no values"),
            _ => writeln!(f, "{tag}: {num} values from {min:.4} to {max:.4}, mean {:.4}", sum / num),
        })
    }
}
