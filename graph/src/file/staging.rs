//! Writing files whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A complete file under a temporary name. Dropping it removes it.
#[must_use = "the file disappears unless it is published"]
pub struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    /// Lets `fill` write a temporary file beside `path`, with the permissions of the file that it is to replace.
    pub fn new(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<Self> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let old = fs::metadata(&path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        // Opened by hand, since tempfile's own files are private to the user.
        let file = temporary(&path, |path| File::create_new(path))?;
        if let Some(old) = old {
            // A file system without permissions refuses this, and has none to lose.
            let _ = file.as_file().set_permissions(old.permissions());
        }
        let mut writer = BufWriter::with_capacity(1 << 16, file.as_file());
        fill(&mut writer)?;
        writer.into_inner()?;
        Ok(Self { file, path })
    }

    /// Gives the file its name, in one step.
    pub fn publish(self) -> io::Result<()> {
        self.file.persist(self.path)?;
        Ok(())
    }
}

/// Writes a file that is complete or, after an error, untouched.
pub fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    Staged::new(path, fill)?.publish()
}

/// Writes the file `path`, which refers by name to its `companion`. At every moment `path` is the old file with
/// its old companion, or a new one with the new.
///
/// If there is an old companion, the new file first goes in with the new companion under a passing name.
pub fn write_pair(
    path: &Path,
    fill: impl Fn(&str, &mut BufWriter<&File>) -> io::Result<()>,
    companion: &Path,
    fill_companion: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let main = Staged::new(path, |out| fill(&name(companion), out))?;
    let data = Staged::new(companion, fill_companion)?;
    // Where a file system has no hard links, the two renames have to do.
    let link = |passing: &Path| fs::hard_link(data.file.path(), passing);
    let passing = (path.exists() && companion.exists()).then(|| temporary(companion, link).ok()).flatten();
    let Some(mut passing) = passing else { return data.publish().and_then(|()| main.publish()) };
    write(path, |out| fill(&name(passing.path()), out))?;
    passing.disable_cleanup(true);
    data.publish()?;
    main.publish()?;
    fs::remove_file(passing.path())
}

/// A file that `make` creates beside `path`, under a hidden name.
fn temporary<T>(path: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new().prefix(".regraft-").make_in(folder, make)
}
