//! GridSample, as weighted lookups of the pixels around each place.

use super::arrays::{gather_by_sample, pick, size, widened};
use super::{Operands, Result};
use crate::{DType, Dim, Expr, OpError, OpKind, Operand, require};

/// The taps of a sample multiply with each axis.
const MOST_AXES: usize = 4;

#[derive(Clone, Copy)]
enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// What lies beyond the image.
#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

/// A pixel for each place of the grid, and its share in the sample there.
#[derive(Clone, Copy)]
struct Tap<'b> {
    index: Expr<'b>,
    weight: Expr<'b>,
}

pub fn grid_sample<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    use {Filter::*, Padding::*};
    let filters = [
        ("linear", Linear),
        ("bilinear", Linear),
        ("nearest", Nearest),
        ("cubic", Cubic),
        ("bicubic", Cubic),
    ];
    let filter = x.choice("mode", &filters)?;
    let padding =
        x.choice("padding_mode", &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)])?;
    let (image, grid, rank) = (widened(x.float(0)?), widened(x.float(1)?), x.rank(0).or(x.rank(1))? as i64);
    require!(rank > 2, "its input has no spatial axis");
    if rank as usize > 2 + MOST_AXES {
        return Err(OpError::Unsupported(format!("more than {MOST_AXES} spatial axes")));
    }
    x.expect(1, (0..rank).map(|axis| if axis + 1 < rank { Dim::Unknown } else { Dim::Fixed(rank - 2) }))?;

    let aligned = x.op.flag("align_corners");
    let along = |axis: i64| {
        // The grid lists its coordinates from the last axis on, each from -1 to 1.
        let (share, pixels) =
            ((pick(grid, -1, rank - 1 - axis) + 1.0) / 2.0, size(image, axis).cast(grid.dtype()));
        let place = if aligned { share * (pixels - 1.0) } else { share * pixels - 0.5 };
        filter.taps(place).into_iter().map(|tap| padding.apply(tap, pixels, aligned)).collect::<Vec<_>>()
    };
    let mut taps = along(2);
    for axis in 3..rank {
        let (inner, stride) = (along(axis), size(image, axis));
        let nest =
            |a: Tap<'b>, b: Tap<'b>| Tap { index: a.index * stride + b.index, weight: a.weight * b.weight };
        taps = taps.iter().flat_map(|&a| inner.iter().map(move |&b| nest(a, b))).collect();
    }
    let pixels = image.reshape(&[0, 0, -1]).transpose(&[0, 2, 1]);
    let terms = taps
        .iter()
        .map(|tap| gather_by_sample(pixels, tap.index) * tap.weight.cast(image.dtype()).unsqueeze(&[-1]));
    let channels_first: Vec<_> = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    let sum = image.builder().op(OpKind::Sum, terms.collect::<Vec<_>>());
    Ok(vec![sum.transpose(&channels_first).cast(x.input(0)?.dtype())])
}

impl Filter {
    /// The taps along one axis, whose indices are still floats and may lie outside the image.
    fn taps(self, place: Expr<'_>) -> Vec<Tap<'_>> {
        let below = place.apply(OpKind::Floor);
        let (past, short) = (place - below, 1.0 - (place - below));
        let tap = |offset: f64, weight| Tap { index: below + offset, weight };
        match self {
            Self::Nearest => vec![Tap { index: place.apply(OpKind::Round), weight: 1.0.beside(place) }],
            Self::Linear => vec![tap(0.0, short), tap(1.0, past)],
            // Keys' cubic convolution, with a = -0.75.
            Self::Cubic => vec![
                tap(-1.0, past * short * short * -0.75),
                tap(0.0, (past * 1.25 - 2.25) * past * past + 1.0),
                tap(1.0, (short * 1.25 - 2.25) * short * short + 1.0),
                tap(2.0, short * past * past * -0.75),
            ],
        }
    }
}

impl Padding {
    /// The tap with an integer index that lies among so many `pixels`.
    fn apply<'b>(self, Tap { mut index, mut weight }: Tap<'b>, pixels: Expr<'b>, aligned: bool) -> Tap<'b> {
        if self == Self::Reflection {
            let period = if aligned { ((pixels - 1.0) * 2.0).max(1.0) } else { pixels * 2.0 };
            let phase = index - (index / period).apply(OpKind::Floor) * period;
            index = phase.min(if aligned { period - phase } else { period - phase - 1.0 });
        }
        let inside = index.max(0.0).min(pixels - 1.0);
        if self == Self::Zeros {
            weight = inside.equal(index).select(weight, 0.0);
        }
        Tap { index: inside.cast(DType::I64), weight }
    }
}
