//! Which files of a folder are samples, and of which class.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::error::invalid;
use super::image;

const ARRAY_EXTENSIONS: &[&str] = &["npz", "npy", "safetensors"];

/// The files of one kind, sorted by name, each with its folder's class.
pub struct Listing {
    pub files: Vec<(PathBuf, Option<usize>)>,
    pub images: bool,
}

impl Listing {
    /// Takes the most numerous of array files, images, and images in class folders. The rest is stray.
    pub fn of(folder: &Path) -> io::Result<Self> {
        let entries = entries(folder)?;
        let unlabelled = |extensions| files(&entries, extensions).map(|path| (path, None)).collect();
        let kinds = [
            Self { files: unlabelled(image::EXTENSIONS), images: true },
            Self { files: classified(&entries)?, images: true },
            Self { files: unlabelled(ARRAY_EXTENSIONS), images: false },
        ];
        let found =
            kinds.into_iter().max_by_key(|kind| kind.files.len()).filter(|kind| !kind.files.is_empty());
        found.ok_or_else(|| invalid("the folder holds no images, and no .npz, .npy or .safetensors files"))
    }
}

/// A folder's entries, sorted, without the hidden ones.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

fn files(entries: &[PathBuf], extensions: &[&str]) -> impl Iterator<Item = PathBuf> {
    let fits = |path: &Path| {
        path.extension().is_some_and(|own| extensions.iter().any(|x| own.eq_ignore_ascii_case(x)))
    };
    entries.iter().filter(move |path| fits(path) && path.is_file()).cloned()
}

/// Folders whose names are all numbers have those as their classes. Others count in sorted order.
fn classified(entries: &[PathBuf]) -> io::Result<Vec<(PathBuf, Option<usize>)>> {
    let mut classes = Vec::new();
    for folder in entries.iter().filter(|path| path.is_dir()) {
        let images: Vec<_> = files(&self::entries(folder)?, image::EXTENSIONS).collect();
        let number = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
        if !images.is_empty() {
            classes.push((number, images));
        }
    }
    let numbered = classes.iter().all(|(number, _)| number.is_some());
    let labelled = classes.into_iter().enumerate().flat_map(|(place, (number, images))| {
        images.into_iter().map(move |path| (path, if numbered { number } else { Some(place) }))
    });
    Ok(labelled.collect())
}
