//! Which files of a folder are samples, and of which class.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::error::invalid;
use super::{Omission, image};

const ARRAY_EXTENSIONS: &[&str] = &["npz", "npy", "safetensors"];

/// The files of one kind, sorted by name, each with the place of its class folder among `folders`.
pub struct Listing {
    pub files: Vec<(PathBuf, Option<usize>)>,
    pub images: bool,
    folders: Vec<ClassFolder>,
    /// The other files, and the folders that lie too deep.
    skipped: Vec<PathBuf>,
}

struct ClassFolder {
    name: String,
    has_images: bool,
}

impl Listing {
    /// Takes the most numerous of array files, images, and images in class folders. The rest is skipped.
    pub fn of(folder: &Path) -> io::Result<Self> {
        let (inner, mut all): (Vec<_>, Vec<_>) = entries(folder)?.into_iter().partition(|path| path.is_dir());
        let unlabelled = |extensions| Vec::from_iter(files(&all, extensions).map(|path| (path, None)));
        let (images, arrays) = (unlabelled(image::EXTENSIONS), unlabelled(ARRAY_EXTENSIONS));

        let (mut classified, mut folders) = (Vec::new(), Vec::new());
        for (place, folder) in inner.iter().enumerate() {
            let (own, before) = (entries(folder)?, classified.len());
            classified.extend(files(&own, image::EXTENSIONS).map(|path| (path, Some(place))));
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            folders.push(ClassFolder { name, has_images: classified.len() > before });
            all.extend(own);
        }

        let kinds = [(images, true, Vec::new()), (classified, true, folders), (arrays, false, Vec::new())];
        let (files, images, folders) = kinds
            .into_iter()
            .max_by_key(|(files, ..)| files.len())
            .filter(|(files, ..)| !files.is_empty())
            .ok_or_else(|| invalid("the folder holds no images, and no .npz, .npy or .safetensors files"))?;
        let taken: HashSet<_> = files.iter().map(|(path, _)| path).collect();
        all.retain(|path| !taken.contains(path));
        Ok(Self { files, images, folders, skipped: all })
    }

    pub fn skipped(&self) -> Option<Omission> {
        self.skipped.first().map(|first| Omission::Files(self.skipped.len(), first.clone()))
    }

    /// The label of each class folder, for a model with so many classes.
    ///
    /// Folders whose names are all numbers have those. Others count in sorted order, the empty ones too unless the
    /// model has too few classes for that.
    pub fn labels(&self, classes: Option<usize>, omissions: &mut Vec<Omission>) -> Vec<usize> {
        let number = |folder: &ClassFolder| folder.name.parse::<usize>().ok();
        let is_numbered = self.folders.iter().all(|folder| !folder.has_images || number(folder).is_some());
        let has_room = classes.is_some_and(|classes| self.folders.len() <= classes);

        let (mut labels, mut count) = (Vec::new(), 0);
        for folder in &self.folders {
            let is_class = if is_numbered { number(folder).is_some() } else { folder.has_images || has_room };
            if !folder.has_images {
                omissions.push(Omission::EmptyFolder(folder.name.clone(), is_class));
            }
            labels.push(number(folder).filter(|_| is_numbered).unwrap_or(count));
            count += usize::from(is_class);
        }
        if let Some(classes) = classes.filter(|&classes| !is_numbered && classes != count) {
            omissions.push(Omission::ClassCount { folders: count, classes });
        }
        labels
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
