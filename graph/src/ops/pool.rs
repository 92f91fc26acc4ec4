//! Pooling.

use super::window::{Axis, Window, numbers};
use super::{Call, Result, View};
use crate::{DType, Dim, Fact, OpError};

/// The settings of a MaxPool or an AveragePool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pool {
    /// How it slides.
    pub window: Window,
    /// Whether the number of places is rounded up.
    pub ceil: bool,
    /// Whether an average counts the padding.
    pub count_padding: bool,
}

impl View for Pool {
    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        let kernel = numbers(op, "kernel_shape", op.ints("kernel_shape").map_or(0, <[i64]>::len), 1)?;
        Ok(Self {
            window: Window::new(op, &kernel)?,
            ceil: op.flag("ceil_mode"),
            count_padding: op.flag("count_include_pad"),
        })
    }
}

impl Pool {
    /// The spatial axes, for an input of this shape.
    #[doc(hidden)]
    pub fn axes(&self, input: &[usize]) -> Result<Vec<Axis>> {
        let axes = input[2..].iter().enumerate().map(|(i, &size)| self.window.slide(i, size, self.ceil));
        let axes = axes.collect::<Result<Vec<_>>>()?;
        let overhangs = |axis: &Axis| {
            axis.output.saturating_sub(1) * axis.stride + axis.extent()
                > axis.input + axis.pads[0] + axis.pads[1]
        };
        // The standard's tests count the overhang here and onnxruntime does not, so either answer may be wrong.
        if self.count_padding && axes.iter().any(|axis| axis.dilation > 1 && overhangs(axis)) {
            return Err(OpError::Unsupported(
                "counting padding in a dilated window that overhangs it".into(),
            ));
        }
        Ok(axes)
    }

    /// What an average divides by at each place of the window, in row-major order.
    #[doc(hidden)]
    pub fn divisors(&self, axes: &[Axis]) -> Vec<usize> {
        let mut counts = vec![1];
        for &axis in axes {
            let padded = Axis { input: axis.input + axis.pads[0] + axis.pads[1], pads: [0; 2], ..axis };
            let axis = if self.count_padding { padded } else { axis };
            let taps = move |place| (0..axis.kernel).filter_map(|tap| axis.source(place, tap)).count();
            let each = |count| (0..axis.output).map(move |place| count * taps(place));
            counts = counts.into_iter().flat_map(each).collect();
        }
        counts
    }
}

pub(super) fn pool(call: &Call) -> Result<Vec<Fact>> {
    let Pool { window, ceil, .. } = Pool::of(call)?;
    let channels = call.shape(0)?.get(1).cloned().unwrap_or_default();
    let values = window.result(call, channels, |i, size| Ok(window.slide(i, size, ceil)?.output))?;
    let indices = Fact::shaped(DType::I64, values.shape().map(<[Dim]>::to_vec));
    Ok(vec![values, indices])
}
