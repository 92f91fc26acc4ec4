//! The class of each sample.

use super::LABELS;
use super::array::Array;
use super::error::{DataError, Result, invalid};

/// How many elements are read at a time, since one-hot labels can be large.
const CHUNK: usize = 1 << 16;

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
