//! Einstein summation.

use std::collections::BTreeMap;

use super::elementwise::broadcast;
use super::{Call, Result, View};
use crate::{Dim, Fact, OpError, require};

/// The equation of an Einsum, with a label for every axis.
///
/// A letter is its own label. The axes of an ellipsis get the labels just below 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Einsum {
    /// The labels of each input.
    pub inputs: Vec<Vec<i64>>,
    /// The labels of the output.
    pub output: Vec<i64>,
    /// The size of each label. An axis of size 1 broadcasts to it.
    pub sizes: BTreeMap<i64, Dim>,
}

impl View for Einsum {
    fn of(call: &Call) -> Result<Self> {
        let equation = call.op.string("equation").unwrap_or_default().replace(' ', "");
        let (left, right) = equation.split_once("->").map_or((&*equation, None), |(a, b)| (a, Some(b)));
        let terms: Vec<_> = left.split(',').collect();
        require!(terms.len() == call.inputs.len(), "`{equation}` is not for {} inputs", call.inputs.len());

        let (mut inputs, mut sizes) = (Vec::new(), BTreeMap::new());
        for (slot, term) in terms.into_iter().enumerate() {
            let dims = call.shape(slot)?;
            let labels = labels(term, dims.len().saturating_sub(term.replace("...", "").len()))?;
            require!(labels.len() == dims.len(), "`{term}` does not fit rank {}", dims.len());
            for (&label, dim) in labels.iter().zip(dims) {
                let size = sizes.entry(label).or_insert(Dim::Fixed(1));
                *size = broadcast(std::slice::from_ref(size), std::slice::from_ref(dim))?.remove(0);
            }
            inputs.push(labels);
        }
        let count = |list: &[i64], label| list.iter().filter(|&&other| other == label).count();
        let is_kept = |&label: &i64| label < 0 || count(&inputs.concat(), label) == 1;
        let output = match right {
            Some(term) => labels(term, sizes.range(..0).count())?,
            None => sizes.keys().copied().filter(is_kept).collect(),
        };
        let valid = output.iter().all(|&label| sizes.contains_key(&label) && count(&output, label) == 1);
        require!(valid, "the result of `{equation}` has a new or repeated label");
        Ok(Self { inputs, output, sizes })
    }
}

/// The labels of a term, in which an ellipsis stands for `hidden` axes.
fn labels(term: &str, hidden: usize) -> Result<Vec<i64>> {
    let (front, hidden, back) = term.split_once("...").map_or((term, 0, ""), |(a, b)| (a, hidden as i64, b));
    if !front.bytes().chain(back.bytes()).all(|letter| letter.is_ascii_alphabetic()) {
        return Err(OpError::Invalid(format!("`{term}` is not a list of letters")));
    }
    Ok(front.bytes().map(i64::from).chain(-hidden..0).chain(back.bytes().map(i64::from)).collect())
}

pub(super) fn einsum(call: &Call) -> Result<Fact> {
    call.same_type(0..call.inputs.len())?;
    let Einsum { output, sizes, .. } = Einsum::of(call)?;
    Ok(call.result(output.iter().map(|label| sizes[label].clone()).collect::<Vec<_>>()))
}
