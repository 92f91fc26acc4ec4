//! The sizes and the scale that images are brought to.

use std::io;

use super::error::invalid;

/// Beyond this, an image is a mistake that would exhaust the memory.
pub(super) const MOST_PIXELS: f64 = 1e8;

/// How images become a model's input.
///
/// By default an image is scaled to cover the input's height and width and cropped to their centre, or keeps
/// its size if those are open. Its pixels stay between 0 and 255. The input decides between grey and RGB, and
/// between channels first and last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Preprocess {
    resize: Option<Resize>,
    /// The side of the square that is cropped if the input's size is open.
    crop: Option<u32>,
    mean: Option<[f32; 3]>,
    std: Option<[f32; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resize {
    ShorterSide(u32),
    Stretch([u32; 2]),
}

impl Preprocess {
    /// ImageNet's: the centre of an image that is 256/224 of the input's size, with its mean and deviation.
    pub fn imagenet() -> Self {
        Self { crop: Some(224), ..Self::default() }.mean([0.485, 0.456, 0.406]).std([0.229, 0.224, 0.225])
    }

    /// Scales the shorter side to this, before the centre is cropped.
    pub fn resize(self, shorter_side: u32) -> Self {
        Self { resize: Some(Resize::ShorterSide(shorter_side)), ..self }
    }

    /// Scales the image to this size, whatever its proportions.
    pub fn stretch(self, height: u32, width: u32) -> Self {
        Self { resize: Some(Resize::Stretch([height, width])), ..self }
    }

    /// Subtracts this from red, green and blue, which then go from 0 to 1.
    /// If a mean or a deviation is above 1, they go to 255 instead.
    pub fn mean(self, mean: [f32; 3]) -> Self {
        Self { mean: Some(mean), ..self }
    }

    /// Then divides by this.
    pub fn std(self, std: [f32; 3]) -> Self {
        Self { std: Some(std), ..self }
    }

    /// The height and width to scale an image of `own` size to, and those to crop it to.
    pub(super) fn sizes(&self, own: [u32; 2], input: Option<[u32; 2]>) -> io::Result<[[u32; 2]; 2]> {
        let [height, width] = own.map(f64::from);
        let scaled = |by: f64| [height, width].map(|side| (side * by).round() as u32);
        let fixed = input.or(self.crop.map(|side| [side; 2]));
        let (resized, cropped) = match (self.resize, fixed) {
            (Some(Resize::Stretch(size)), _) => (size, input.unwrap_or(size)),
            (Some(Resize::ShorterSide(side)), _) => {
                (scaled(f64::from(side) / height.min(width)), fixed.unwrap_or([side; 2]))
            }
            (None, Some(size)) => {
                let margin = if self.crop.is_some() { 256.0 / 224.0 } else { 1.0 };
                (scaled(margin * f64::max(f64::from(size[0]) / height, f64::from(size[1]) / width)), size)
            }
            (None, None) => (own, own),
        };
        let pixels = f64::from(resized[0]) * f64::from(resized[1]);
        if pixels > MOST_PIXELS || (0..2).any(|axis| !(1..=resized[axis]).contains(&cropped[axis])) {
            return Err(invalid(format!(
                "it cannot be resized to {resized:?} and then cropped to {cropped:?}"
            )));
        }
        Ok([resized, cropped])
    }

    pub(super) fn normalize(&self, channel: usize, pixel: u8) -> f32 {
        let mut given = self.mean.iter().chain(&self.std).flatten().peekable();
        let unit = if given.peek().is_none() || given.any(|&x| x > 1.0) { 1.0 } else { 255.0 };
        (f32::from(pixel) / unit - self.mean.map_or(0.0, |mean| mean[channel]))
            / self.std.map_or(1.0, |std| std[channel])
    }
}
