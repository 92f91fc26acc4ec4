//! Changing the element type without changing a value.

use regraft_graph::{DType, Tensor};

/// Why a tensor is refused.
pub struct Fault {
    /// The position of the first element that is to blame, if one is.
    pub at: Option<usize>,
    pub cause: String,
}

/// The same values in `dtype`. From f64 to f32 they may be rounded, since NumPy makes f64 unasked.
pub fn exactly(tensor: &Tensor, dtype: DType) -> Result<Tensor, Fault> {
    let from = tensor.dtype();
    let refuse =
        |_| Fault { at: None, cause: format!("{from} cannot be converted to the input's type, {dtype}") };
    if let (Ok(pixels), DType::F32) = (tensor.as_slice::<u8>(), dtype) {
        return Tensor::new(tensor.shape(), pixels.iter().map(|&x| f32::from(x)).collect()).map_err(refuse);
    }
    let converted = tensor.cast(dtype).map_err(refuse)?;
    if from == dtype || (from, dtype) == (DType::F64, DType::F32) {
        return Ok(converted);
    }
    match first_change(tensor, &converted).map_err(refuse)? {
        None => Ok(converted),
        Some((at, value)) => Err(Fault {
            at: Some(at),
            cause: format!("the {from} value {value} does not fit the input's type, {dtype}"),
        }),
    }
}

/// The tensor, unless it holds a NaN or an infinity, which would spoil every range and gradient.
pub fn finite(tensor: Tensor) -> Result<Tensor, Fault> {
    // Without an early exit the common case vectorizes.
    let is_finite = |values: &[f32]| values.iter().fold(true, |all, x| all & x.is_finite());
    if !tensor.dtype().is_float() || tensor.as_slice().is_ok_and(is_finite) {
        return Ok(tensor);
    }
    match tensor.to_floats().into_iter().flatten().enumerate().find(|(_, x)| !x.is_finite()) {
        None => Ok(tensor),
        Some((at, x)) => {
            let what = if x.is_nan() { "NaN" } else { "infinity" };
            Err(Fault { at: Some(at), cause: format!("it holds {what}") })
        }
    }
}

/// The position and the old value of the first element that differs.
fn first_change(old: &Tensor, new: &Tensor) -> regraft_graph::Result<Option<(usize, String)>> {
    fn find<T: ToString>(old: Vec<T>, new: Vec<T>, same: impl Fn(&T, &T) -> bool) -> Option<(usize, String)> {
        let at = old.iter().zip(&new).position(|(old, new)| !same(old, new))?;
        Some((at, old[at].to_string()))
    }
    Ok(if old.dtype().is_float() {
        find(old.to_floats()?, new.to_floats()?, |old, new| old == new || (old.is_nan() && new.is_nan()))
    } else {
        find(old.to_ints()?, new.to_ints()?, i128::eq)
    })
}
