//! Tensors in a few coarse figures, which do not depend on their last bits.

use foldhash::HashSet;

use crate::Tensor;

/// Beyond the levels of 8 bits, the exact number would turn on chance.
const MOST_LEVELS: usize = 256;

/// The share of zeros, the range and the number of distinct levels; none if the tensor has no numbers.
pub(super) fn of(tensor: &Tensor) -> Option<String> {
    let elements = tensor.to_floats().ok().filter(|elements| !elements.is_empty())?;
    let zeros = 100.0 * tensor.count_zeros().ok()? as f64 / elements.len() as f64;
    let [least, most] = [f64::min, f64::max].map(|pick| elements.iter().copied().fold(f64::NAN, pick));
    let [least, most] =
        [least, most].map(|end| if tensor.dtype().is_float() { two_digits(end) } else { end });

    let mut levels = HashSet::default();
    // Adding 0 makes 0 of -0.
    let are_few = elements
        .iter()
        .all(|element| !levels.insert((element + 0.0).to_bits()) || levels.len() <= MOST_LEVELS);
    let levels = match levels.len() {
        1 => "1 level".to_owned(),
        count if are_few => format!("{count} levels"),
        _ => format!("over {MOST_LEVELS} levels"),
    };
    let nan = if elements.iter().any(|element| element.is_nan()) { ", with NaN" } else { "" };
    Some(format!("{zeros:.0}% zeros, {} to {}, {levels}{nan}", short(least), short(most)))
}

/// How the elements of two tensors differ.
pub(super) fn change(before: &Tensor, after: &Tensor) -> String {
    let floats = before.to_floats().ok().zip(after.to_floats().ok());
    let Some((before, after)) = floats.filter(|_| before.shape() == after.shape()) else {
        return "its elements differ".into();
    };
    let differing = before.iter().zip(&after).filter(|(a, b)| a.to_bits() != b.to_bits());
    let errors: Vec<f64> = differing.map(|(a, b)| (a - b).abs()).collect();
    let largest = errors.iter().copied().max_by(f64::total_cmp).unwrap_or_default();
    format!("{} of {} elements differ, by up to {}", errors.len(), before.len(), short(two_digits(largest)))
}

fn two_digits(number: f64) -> f64 {
    format!("{number:.1e}").parse::<f64>().unwrap_or(number) + 0.0
}

fn short(number: f64) -> String {
    format!("{number:?}").trim_end_matches(".0").to_owned()
}
