//! MNIST's format: a file of images, and one of labels beside it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use regraft_graph::DType;

use super::LABELS;
use super::array::{Array, Arrays};
use super::error::invalid;
use super::stored::{Layout, Origin, Stored};

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// What the two files' names have where they differ.
const NAMES: [(&str, &str); 2] = [("images-idx3", "labels-idx1"), ("images.idx3", "labels.idx1")];

pub fn open(path: &Path) -> io::Result<Arrays> {
    let mut arrays = Arrays::from([("images".to_owned(), Ok(array(path)?))]);
    if let Some(path) = labels_beside(path) {
        let labels = array(&path).map_err(|error| format!("{}: {error}", path.display()));
        arrays.insert(LABELS.to_owned(), labels);
    }
    Ok(arrays)
}

/// The labels file, which may be gzipped whether or not the images are.
pub fn labels_beside(images: &Path) -> Option<PathBuf> {
    let name = images.file_name()?.to_str()?;
    let (from, to) = NAMES.into_iter().find(|(from, _)| name.contains(from))?;
    let name = name.trim_end_matches(".gz").replace(from, to);
    let candidates = ["", ".gz"].map(|end| images.with_file_name(format!("{name}{end}")));
    candidates.into_iter().find(|path| path.is_file())
}

fn array(path: &Path) -> io::Result<Arc<dyn Array>> {
    let (layout, origin) = if super::magic(path)?.starts_with(GZIP_MAGIC) {
        let path = std::path::absolute(path)?;
        let decoder = move || File::open(&path).map(|file| MultiGzDecoder::new(BufReader::new(file)));
        let layout = read_header(&mut decoder()?)?;
        (layout, Origin::Packed(Box::new(move |most, into| io::copy(&mut decoder()?.take(most), into))))
    } else {
        let mut file = File::open(path)?;
        let (layout, len) = (read_header(&mut file)?, file.metadata()?.len());
        (layout, Origin::Plain { file: file.into(), start: 0, len })
    };
    Ok(Arc::new(Stored::new(layout, origin)?))
}

fn read_header(from: &mut impl Read) -> io::Result<Layout> {
    let mut word = || {
        let mut word = [0; 4];
        let read = from.read_exact(&mut word);
        read.map(|()| word).map_err(|error| invalid(format!("its IDX header cannot be read: {error}")))
    };
    let magic = word()?;
    let dtype = match magic {
        [0, 0, 0x08, _] => DType::U8,
        [0, 0, 0x09, _] => DType::I8,
        [0, 0, 0x0b, _] => DType::I16,
        [0, 0, 0x0c, _] => DType::I32,
        [0, 0, 0x0d, _] => DType::F32,
        [0, 0, 0x0e, _] => DType::F64,
        _ => return Err(invalid("it does not hold an IDX file")),
    };
    let rank = magic[3];
    let shape = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<io::Result<_>>()?;
    Ok(Layout { header_bytes: 4 + 4 * u64::from(rank), dtype, shape, big_endian: true, fortran: false })
}
