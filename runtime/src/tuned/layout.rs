//! The order in which a tensor's axes lie in memory.

use super::Tuned;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    /// As its shape says.
    #[default]
    Plain,
    /// With axis 1 moved to the end.
    ChannelsLast,
}

impl Layout {
    /// One entry for each axis, reordered as the axes lie in memory.
    pub fn arrange<T: Clone>(self, axes: &[T]) -> Vec<T> {
        let mut axes = axes.to_vec();
        if self == Self::ChannelsLast && axes.len() > 2 {
            axes[1..].rotate_left(1);
        }
        axes
    }

    /// Whether the layouts of this shape differ at all.
    pub fn matters(shape: &[usize]) -> bool {
        shape.len() > 2 && shape[1] > 1 && shape[2..].iter().any(|&size| size > 1)
    }

    /// The kernel that brings a tensor of this shape from the other layout into this one.
    pub fn conversion(self, shape: &[usize]) -> Tuned {
        let (channels, pixels) = (shape[1], shape[2..].iter().product());
        let (rows, cols) = if self == Self::Plain { (pixels, channels) } else { (channels, pixels) };
        super::moves::transposing(shape[0], rows, cols)
    }
}
