//! An image file as one sample of a model's input.

use std::io;
use std::path::{Path, PathBuf};

use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader};
use regraft_graph::{DType, Dim, Fact, Tensor};

use super::array::{Array, with_rows};
use super::error::invalid;
use super::preprocess::{MOST_PIXELS, Preprocess};

pub const EXTENSIONS: &[&str] = &["jpg", "jpeg", "jpe", "jfif", "png", "bmp", "tif", "tiff", "webp"];

/// An array of one row, which is decoded only when it is read.
pub struct Image {
    path: PathBuf,
    preprocess: Preprocess,
    resized: [u32; 2],
    cropped: [u32; 2],
    channels: usize,
    channels_last: bool,
    shape: Vec<usize>,
}

impl Image {
    /// Reads the header, and lays the image out as `input` wants it.
    pub fn open(path: &Path, preprocess: Preprocess, input: &Fact) -> io::Result<Self> {
        let dims: Vec<_> = input.shape().map_or(vec![None; 4], |dims| dims.iter().map(Dim::size).collect());
        let (channels, channels_last, height, width) = match *dims {
            [_, Some(channels @ (1 | 3)), height, width] => (channels, false, height, width),
            [_, height, width, Some(channels @ (1 | 3))] => (channels, true, height, width),
            [_, None, height, width] => (3, false, height, width),
            [_, height, width] => (1, false, height, width),
            _ => return Err(invalid(format!("the model takes {input}, which is no batch of images"))),
        };
        let (decoder, orientation) = decoder(path)?;
        let (own_width, own_height) = decoder.dimensions();
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let sideways = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        let own = if sideways { [own_width, own_height] } else { [own_height, own_width] };
        let side = |size: Option<usize>| u32::try_from(size?).ok();
        let [resized, cropped] = preprocess.sizes(own, side(height).zip(side(width)).map(Into::into))?;
        let [height, width] = cropped.map(|side| side as usize);
        let shape = match dims.len() {
            3 => vec![1, height, width],
            _ if channels_last => vec![1, height, width, channels],
            _ => vec![1, channels, height, width],
        };
        Ok(Self { path: path.to_owned(), preprocess, resized, cropped, channels, channels_last, shape })
    }

    /// The bytes of each pixel in turn.
    fn pixels(&self) -> io::Result<Vec<u8>> {
        let (decoder, orientation) = decoder(&self.path)?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
        image.apply_orientation(orientation);
        let ([height, width], [rows, columns]) = (self.resized, self.cropped);
        let image = DynamicImage::from(image.into_rgb8()).resize_exact(width, height, FilterType::CatmullRom);
        let rgb = image.crop_imm((width - columns) / 2, (height - rows) / 2, columns, rows).into_bytes();
        // The weights of BT.601, which Pillow and OpenCV use too.
        let grey = |rgb: &[u8]| {
            (0.299 * f32::from(rgb[0]) + 0.587 * f32::from(rgb[1]) + 0.114 * f32::from(rgb[2])).round() as u8
        };
        Ok(if self.channels == 1 { rgb.chunks(3).map(grey).collect() } else { rgb })
    }
}

/// Tells the format by the contents, since extensions lie.
fn decoder(path: &Path) -> io::Result<(impl ImageDecoder, Orientation)> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder().map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    if !(1.0..=MOST_PIXELS).contains(&(f64::from(width) * f64::from(height))) {
        return Err(invalid(format!("it is an image of {width} by {height} pixels")));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((decoder, orientation))
}

fn unreadable(error: image::ImageError) -> io::Error {
    invalid(format!("it is no readable image: {}", error.to_string().trim()))
}

impl Array for Image {
    fn dtype(&self) -> DType {
        DType::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn whole(&self) -> io::Result<Tensor> {
        let (pixels, channels) = (self.pixels()?, self.channels);
        let tables = [0, 1, 2]
            .map(|channel| (0..=255).map(|x| self.preprocess.normalize(channel, x)).collect::<Vec<_>>());
        let area = pixels.len() / channels;
        Ok(Tensor::from_fn(&self.shape, |i| {
            let (pixel, channel) =
                if self.channels_last { (i / channels, i % channels) } else { (i % area, i / area) };
            tables[channel][usize::from(pixels[pixel * channels + channel])]
        }))
    }

    fn rows(&self, rows: &[usize]) -> io::Result<Tensor> {
        if rows.is_empty() {
            return Ok(Tensor::from_fn(&with_rows(&self.shape, 0), |_| 0f32));
        }
        self.whole()?.rows(rows)
    }
}
