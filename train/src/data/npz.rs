//! NumPy's format for several arrays: a zip archive of `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use regraft_graph::{DType, Tensor, file};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::array::{Array, Arrays};
use super::deferring::Deferring;
use super::error::{DataError, Result, invalid};
use super::stored::{Origin, Stored};
use super::{Tensors, npy};

type Archive = Arc<Mutex<ZipArchive<BufReader<File>>>>;

pub(super) fn open(path: &Path) -> io::Result<Arrays> {
    let archive = ZipArchive::new(BufReader::new(File::open(path)?))
        .map_err(|error| invalid(format!("the .npz archive is truncated or corrupt: {error}")))?;
    let names = (0..archive.len()).filter_map(|index| {
        Some((index, archive.name_for_index(index)?.ok()?.strip_suffix(".npy")?.to_owned()))
    });
    let names: Vec<_> = names.collect();
    if names.is_empty() && !archive.is_empty() {
        return Err(invalid("it is a zip archive without .npy files, so it is no .npz file"));
    }
    let (archive, file) = (Arc::new(Mutex::new(archive)), Arc::new(File::open(path)?));
    let open = |index| member(&archive, index, &file).map_err(|error| error.to_string());
    Ok(names.into_iter().map(|(index, name)| (name, open(index))).collect())
}

fn member(archive: &Archive, index: usize, file: &Arc<File>) -> io::Result<Arc<dyn Array>> {
    let mut guard = archive.lock().unwrap_or_else(PoisonError::into_inner);
    let mut member = guard.by_index(index)?;
    let layout = npy::read_header(&mut member)?;
    let origin = match (member.compression(), member.data_start()) {
        (CompressionMethod::Stored, Some(start)) => {
            let len = member.compressed_size().min(file.metadata()?.len().saturating_sub(start));
            Origin::Plain { file: file.clone(), start, len }
        }
        _ => {
            let archive = archive.clone();
            Origin::Packed(Box::new(move |most, into| {
                let mut archive = archive.lock().unwrap_or_else(PoisonError::into_inner);
                io::copy(&mut archive.by_index(index)?.take(most), into)
            }))
        }
    };
    Ok(Arc::new(Stored::new(layout, origin)?))
}

/// Writes tensors as an `.npz` file, which is complete or untouched.
///
/// Types that NumPy lacks are widened: bf16 to f32, and integers below 8 bits to 8 bits. Strings, and floats
/// below 16 bits, are refused.
pub fn save_npz(path: impl AsRef<Path>, tensors: &Tensors) -> Result<()> {
    let path = path.as_ref();
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) {
        return Err(DataError::io(path)(invalid("the extension must be .npz")));
    }
    file::write(path, |out| {
        let mut archive = ZipWriter::new(Deferring::new(out));
        for (name, tensor) in tensors {
            let refusal = || invalid(DataError::array(name, format!("NumPy cannot hold {tensor:?}")));
            let tensor = widen(tensor).map_err(|_| refusal())?;
            let header = npy::header(tensor.dtype(), tensor.shape()).ok_or_else(refusal)?;
            let large = header.len() + tensor.bytes().len() >= u32::MAX as usize;
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), options.large_file(large))?;
            archive.write_all(&header)?;
            archive.write_all(tensor.bytes())?;
        }
        archive.finish()?.finish()
    })
    .map_err(DataError::io(path))
}

fn widen(tensor: &Tensor) -> regraft_graph::Result<Tensor> {
    tensor.cast(match tensor.dtype() {
        DType::BF16 => DType::F32,
        DType::I2 | DType::I4 => DType::I8,
        DType::U2 | DType::U4 => DType::U8,
        dtype => dtype,
    })
}
