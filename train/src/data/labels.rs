//! The class of each sample.

use regraft_graph::{Dim, Graph};

use super::array::Array;
use super::error::{DataError, Result, invalid};
use super::{Bundle, LABELS};

/// What labels may be named, in any letter case, with the likeliest first.
const NAMES: [&str; 5] = [LABELS, "label", "y", "targets", "target"];

/// How many elements are read at a time, since one-hot labels can be large.
const CHUNK: usize = 1 << 16;

/// The place of `name` among the names of labels, if it is one.
pub fn preference(name: &str) -> Option<usize> {
    NAMES.iter().position(|known| name.eq_ignore_ascii_case(known))
}

/// The axis of the first output that has a score for each class. It is unknown if the output's rank is.
pub fn class_axis(graph: &Graph) -> Option<Dim> {
    let fact = graph.outputs().next()?.value.fact();
    let Some(dims) = fact.shape() else { return Some(Dim::Unknown) };
    let mut wide = dims.iter().skip(1).filter(|dim| dim.size() != Some(1));
    wide.next().filter(|_| wide.next().is_none()).cloned()
}

/// The labels in an array that is not named `labels`, or why it holds none. It may well be something else.
pub fn try_read(data: &Bundle, name: &str, samples: usize, graph: &Graph) -> Result<Vec<usize>, String> {
    let classes = class_axis(graph).ok_or("the model's first output is no class scores")?.size();
    let array = data.arrays[name].clone()?;
    let count = array.shape().first().copied().unwrap_or(1);
    if count != samples {
        return Err(format!("it has {count} rows, and there are {samples} samples"));
    }
    let labels = read(&*array).map_err(|error| match error {
        DataError::Array { cause, .. } | DataError::Sample { cause, .. } => cause,
        other => other.to_string(),
    })?;
    match labels.iter().max().zip(classes) {
        Some((label, classes)) if *label >= classes => {
            Err(format!("it holds {label}, and the model has {classes} classes"))
        }
        _ => Ok(labels),
    }
}

/// Reads one whole number, a vector or a column of them, or a matrix of one-hot rows.
pub fn read(array: &dyn Array) -> Result<Vec<usize>> {
    let (count, width) = match *array.shape() {
        [] => {
            let label = array.whole().and_then(|label| label.reshape(&[1]).map_err(invalid));
            return read(&label.map_err(|error| DataError::array(LABELS, error))?);
        }
        [count] => (count, 1),
        [count, width] if width > 0 => (count, width),
        ref shape => {
            let cause = format!("its shape is {shape:?}, but labels are a vector, a column or one-hot rows");
            return Err(DataError::array(LABELS, cause));
        }
    };
    let mut labels = Vec::new();
    while labels.len() < count {
        let rows: Vec<usize> = (labels.len()..count).take(CHUNK.div_ceil(width)).collect();
        let tensor = array.rows(&rows).map_err(|error| DataError::array(LABELS, error))?;
        for row in tensor.to_floats().map_err(|error| DataError::array(LABELS, error))?.chunks(width) {
            let fault = |cause| DataError::Sample { array: LABELS.to_owned(), sample: labels.len(), cause };
            labels.push(class(row).map_err(fault)?);
        }
    }
    Ok(labels)
}

fn class(row: &[f64]) -> Result<usize, String> {
    match *row {
        [label] if label >= 0.0 && label.fract() == 0.0 => Ok(label as usize),
        [label] => Err(format!("{label} is no class; classes are whole numbers from 0")),
        _ => {
            let mut hot = row.iter().enumerate().filter(|(_, x)| **x != 0.0);
            match (hot.next(), hot.next()) {
                (Some((class, 1.0)), None) => Ok(class),
                _ => Err("the row is not one-hot".to_owned()),
            }
        }
    }
}
