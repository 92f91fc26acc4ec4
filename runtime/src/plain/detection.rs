//! Kernels that choose among boxes, and that sample images within them.

use rayon::prelude::*;
use regraft_graph::ops::{Call, RoiAlign, View};
use regraft_graph::{OpError, Tensor, require};

use super::{Out, Result, floats};

/// A box far larger than any image would otherwise be sampled for ever.
const MOST_SAMPLES: f64 = 4096.0;

/// A box, as its least and greatest coordinate along each axis.
#[derive(Clone, Copy)]
struct Extent([[f32; 2]; 2]);

impl Extent {
    fn of([a, b, c, d]: [f32; 4], centered: bool) -> Self {
        Self(match centered {
            true => [[a - c / 2.0, a + c / 2.0], [b - d / 2.0, b + d / 2.0]],
            false => [[a.min(c), a.max(c)], [b.min(d), b.max(d)]],
        })
    }

    fn area(self) -> f32 {
        self.0.iter().map(|[low, high]| (high - low).max(0.0)).product()
    }

    /// The intersection over the union, in f32 as other runtimes have it. NaN if both are empty.
    fn overlap(self, other: Self) -> f32 {
        let common =
            |axis: usize| [self.0[axis][0].max(other.0[axis][0]), self.0[axis][1].min(other.0[axis][1])];
        let shared = Self([0, 1].map(common)).area();
        shared / (self.area() + other.area() - shared)
    }
}

pub(super) fn non_max_suppression(call: &Call) -> Result<Tensor> {
    let (shape, scores, centered) =
        (call.sizes(1)?, floats(call, 1)?, call.op.int("center_point_box") == Some(1));
    let (most, overlap) = (call.item_or(2, 0.0)? as usize, call.item_or(3, 0.0)? as f32);
    let least = call.item_or(4, f64::NEG_INFINITY)?;
    let corners = floats(call, 0)?;
    let boxes: Vec<_> =
        corners.as_chunks().0.iter().map(|each| Extent::of(each.map(|x| x as f32), centered)).collect();

    let mut chosen = Vec::new();
    for (row, scores) in scores.chunks(shape[2].max(1)).enumerate() {
        let (sample, class) = (row / shape[1], row % shape[1]);
        let (boxes, mut kept) = (&boxes[sample * shape[2]..], Vec::<usize>::new());
        let mut order: Vec<_> = (0..scores.len()).filter(|&index| scores[index] > least).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for index in order {
            if kept.len() < most && !kept.iter().any(|&better| boxes[better].overlap(boxes[index]) > overlap)
            {
                kept.push(index);
            }
        }
        chosen.extend(kept.into_iter().flat_map(|index| [sample, class, index].map(|x| x as i64)));
    }
    Ok(Tensor::new(&[chosen.len() / 3, 3], chosen)?)
}

/// The samples of one bin along one axis: two pixels with their weights for each.
type Samples = Vec<[(usize, f64); 2]>;

/// The samples of each bin, for a box from `start` to `end` along an axis of so many `pixels`.
fn bins(align: RoiAlign, axis: usize, [start, end]: [f64; 2], pixels: usize) -> Result<Vec<Samples>> {
    // In f32 as other runtimes do, since its rounding decides on the number of samples.
    let [start, end] =
        [start, end].map(|x| x as f32 * align.scale - if align.half_pixel { 0.5 } else { 0.0 });
    let length = if align.half_pixel { end - start } else { (end - start).max(1.0) };
    let (start, width) = (f64::from(start), f64::from(length / align.bins[axis] as f32));
    let count = align.samples.map_or(width.ceil(), |count| count as f64);
    if count > MOST_SAMPLES {
        return Err(OpError::Unsupported(format!("a bin of more than {MOST_SAMPLES} samples along an axis")));
    }
    let sample = |place: f64| {
        let inside = f64::from((-1.0..=pixels as f64).contains(&place));
        let place = place.clamp(0.0, (pixels - 1) as f64);
        let (below, past) = (place as usize, if inside > 0.0 { place.fract() } else { 0.0 });
        [(below, inside - past), ((below + 1).min(pixels - 1), past)]
    };
    let bin = |bin: usize| {
        (0..count as usize).map(|i| sample(start + width * (bin as f64 + (i as f64 + 0.5) / count))).collect()
    };
    Ok((0..align.bins[axis]).map(bin).collect())
}

pub(super) fn roi_align(call: &Call, out: &Out) -> Result<Tensor> {
    let (align, shape, images) = (RoiAlign::of(call)?, call.sizes(0)?, floats(call, 0)?);
    let (corners, owners, plane) = (floats(call, 1)?, call.tensor(2)?.to_ints()?, shape[2] * shape[3]);
    require!(plane > 0, "its images are empty");
    let pool = |pixels: &[f64], rows: &Samples, columns: &Samples| {
        let taps =
            rows.as_flattened().iter().flat_map(|row| columns.as_flattened().iter().map(move |x| (row, x)));
        let weighted = taps.map(|((y, down), (x, across))| down * across * pixels[y * shape[3] + x]);
        match align.averages {
            true => weighted.sum::<f64>() / (rows.len() * columns.len()).max(1) as f64,
            false => weighted.reduce(f64::max).unwrap_or(0.0),
        }
    };
    let boxes = corners.as_chunks().0.par_iter().zip(owners).map(|(&[left, top, right, bottom], owner)| {
        require!((0..shape[0] as i128).contains(&owner), "there is no image {owner} among {}", shape[0]);
        let (rows, columns) =
            (bins(align, 0, [top, bottom], shape[2])?, bins(align, 1, [left, right], shape[3])?);
        let mut pooled = Vec::new();
        for pixels in images.chunks(plane).skip(owner as usize * shape[1]).take(shape[1]) {
            pooled.extend(
                rows.iter().flat_map(|rows| columns.iter().map(|columns| pool(pixels, rows, columns))),
            );
        }
        Ok(pooled)
    });
    out.floats(boxes.collect::<Result<Vec<_>>>()?.into_iter().flatten())
}
