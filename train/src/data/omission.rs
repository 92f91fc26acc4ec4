//! What of the data goes unused, or may be misread.

use std::fmt;
use std::path::PathBuf;

/// Something about data that fits a model, which its user should still hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Omission {
    /// An array that no input takes.
    Array(String),
    /// An array with a name of labels that cannot serve as such, and why.
    Labels(String, String),
    /// How many entries of a folder are no samples, and the first of them.
    Files(usize, PathBuf),
    /// A folder without images, and whether it was counted as a class.
    EmptyFolder(String, bool),
    /// The class folders are not as many as the model's classes.
    ClassCount {
        /// The number of class folders.
        folders: usize,
        /// The number of the model's scores.
        classes: usize,
    },
    /// A file without labels, for whose sake those of the others are dropped.
    Unlabelled(PathBuf),
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(name) => write!(f, "the array `{name}` is not used"),
            Self::Labels(name, cause) => write!(f, "the array `{name}` is not used as labels: {cause}"),
            Self::Files(1, file) => write!(f, "1 file was skipped: {}", file.display()),
            Self::Files(count, first) => write!(f, "{count} files were skipped, such as {}", first.display()),
            Self::EmptyFolder(name, true) => write!(f, "the class folder `{name}` has no images"),
            Self::EmptyFolder(name, false) => {
                write!(f, "the folder `{name}` has no images, and counts as no class")
            }
            Self::ClassCount { folders, classes } => write!(
                f,
                "there are {folders} class folders, but the model has {classes} classes, so the labels may be \
                 shifted. Give each class a folder, even an empty one, or name the folders by number"
            ),
            Self::Unlabelled(file) => write!(f, "no labels are used, since {} has none", file.display()),
        }
    }
}
