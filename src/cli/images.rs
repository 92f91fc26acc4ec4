//! The flags that say how a folder's images are prepared.

use std::path::Path;

use super::Host;
use crate::{Data, Preprocess, Result};
use clap::{Args, ValueEnum};

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Image folders")]
pub struct ImageArgs {
    /// A usual way to prepare images [default: cover the input's size, and keep pixels from 0 to 255]
    #[arg(long, value_name = "NAME")]
    preprocess: Option<Preset>,
    /// Scale the shorter side to N and crop the centre, or stretch to HxW
    #[arg(long, value_name = "N|HxW", value_parser = size)]
    resize: Option<(u32, Option<u32>)>,
    /// Subtract this from pixels that go from 0 to 1, or to 255 if a figure is above 1
    #[arg(long, value_name = "X|R,G,B", value_parser = by_channel)]
    mean: Option<[f32; 3]>,
    /// Then divide by this
    #[arg(long, value_name = "X|R,G,B", value_parser = divisors)]
    std: Option<[f32; 3]>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Preset {
    /// Shorter side 256, centre 224, and ImageNet's mean and deviation
    Imagenet,
}

impl ImageArgs {
    /// Applies the flags, if any are given. Data without images is then refused.
    pub fn prepare(&self, data: Data) -> Result<Data> {
        if *self == Self::default() {
            return Ok(data);
        }
        let base =
            self.preprocess.map_or_else(Preprocess::default, |Preset::Imagenet| Preprocess::imagenet());
        let sized = match self.resize {
            Some((height, Some(width))) => base.stretch(height, width),
            Some((side, None)) => base.resize(side),
            None => base,
        };
        let centred = self.mean.into_iter().fold(sized, Preprocess::mean);
        Ok(data.preprocess(self.std.into_iter().fold(centred, Preprocess::std))?)
    }

    /// Opens two data sets, of which one with images is enough for the flags.
    pub fn open(&self, host: &impl Host, paths: [Option<&Path>; 2]) -> Result<[Option<Data>; 2]> {
        let [first, second] = paths.map(|path| path.map(|path| host.open(path)).transpose());
        let opened = [first?, second?];
        match opened.clone().map(|data| data.map(|data| self.prepare(data))) {
            [Some(Err(error)), None | Some(Err(_))] | [None, Some(Err(error))] => Err(error),
            [first, second] => {
                let [plain_first, plain_second] = opened;
                Ok([first.and_then(Result::ok).or(plain_first), second.and_then(Result::ok).or(plain_second)])
            }
        }
    }
}

fn size(text: &str) -> Result<(u32, Option<u32>), &'static str> {
    let side = |text: &str| text.parse().ok().filter(|&side| side > 0).ok_or("expected 256 or 224x224");
    match text.split_once(['x', ',']) {
        Some((height, width)) => Ok((side(height)?, Some(side(width)?))),
        None => Ok((side(text)?, None)),
    }
}

fn by_channel(text: &str) -> Result<[f32; 3], &'static str> {
    let numbers: Option<Vec<f32>> =
        text.split(',').map(|x| x.trim().parse().ok().filter(|x: &f32| x.is_finite())).collect();
    match numbers.as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[red, green, blue]) => Ok([red, green, blue]),
        _ => Err("expected one number, or three with commas between them"),
    }
}

fn divisors(text: &str) -> Result<[f32; 3], &'static str> {
    Some(by_channel(text)?).filter(|all| all.iter().all(|&x| x > 0.0)).ok_or("a deviation must be positive")
}
