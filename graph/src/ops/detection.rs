//! The ops that detectors end in.

use super::{Call, Result, View};
use crate::{Dim, Fact};

/// The settings of a RoiAlign, whose inputs are the images, the boxes, and the image that each box lies in.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RoiAlign {
    /// How many rows and columns of bins a box is cut into.
    pub bins: [usize; 2],
    /// How many samples a bin takes along each axis. Without a number, it takes one for each pixel.
    pub samples: Option<usize>,
    /// Whether a bin gives the mean of its samples, or the largest of their weighted pixels.
    pub averages: bool,
    /// The factor from the boxes' coordinates to pixels.
    pub scale: f32,
    /// Whether a pixel's centre lies at a half coordinate. If not, a box spans at least one pixel.
    pub half_pixel: bool,
}

impl View for RoiAlign {
    fn of(call: &Call) -> Result<Self> {
        let bins = |name| if call.op.attr(name).is_some() { call.positive(name) } else { Ok(1) };
        let mappings = [("half_pixel", true), ("output_half_pixel", false)];
        Ok(Self {
            bins: [bins("output_height")?, bins("output_width")?],
            samples: call.positive("sampling_ratio").ok(),
            averages: call.choice("mode", &[("avg", true), ("max", false)])?,
            scale: call.op.float("spatial_scale").unwrap_or(1.0),
            half_pixel: call.opset >= 16 && call.choice("coordinate_transformation_mode", &mappings)?,
        })
    }
}

pub(super) fn roi_align(call: &Call) -> Result<Fact> {
    let [rows, columns] = RoiAlign::of(call)?.bins;
    call.input(2)?;
    call.expect(0, vec![Dim::Unknown; 4])?;
    call.expect(1, [Dim::Unknown, 4.into()])?;
    let boxes = call.input(1)?.shape().map_or(Dim::Unknown, |dims| dims[0].clone());
    call.expect(2, [boxes.clone()])?;
    Ok(call.result([boxes, call.channels()?.clone(), rows.into(), columns.into()]))
}

pub(super) fn non_max_suppression(call: &Call) -> Result<Fact> {
    call.expect(0, [Dim::Unknown, Dim::Unknown, 4.into()])?;
    call.input(1)?;
    if let Some([batch, boxes, _]) = call.input(0)?.shape() {
        call.expect(1, [batch.clone(), Dim::Unknown, boxes.clone()])?;
    }
    (2..5).try_for_each(|slot| call.expect_single(slot))?;
    Ok(call.result([Dim::Unknown, 3.into()]))
}
