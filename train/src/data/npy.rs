//! NumPy's format for one array: a Python dict as the header, and then the elements.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use regraft_graph::DType;

use super::error::invalid;
use super::stored::{Layout, Origin, Stored};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Far more than an array of numbers needs.
const MOST_HEADER_BYTES: u32 = 1 << 16;

/// The types that NumPy and ONNX share, each with its code without the byte order.
const TYPES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

pub fn open(path: &Path) -> io::Result<Stored> {
    let mut file = File::open(path)?;
    let (layout, len) = (read_header(&mut file)?, file.metadata()?.len());
    Stored::new(layout, Origin::Plain { file: file.into(), start: 0, len })
}

pub fn read_header(from: &mut impl Read) -> io::Result<Layout> {
    let mut read = |into: &mut [u8]| {
        from.read_exact(into).map_err(|error| invalid(format!("its .npy header cannot be read: {error}")))
    };
    let (mut start, mut len) = ([0; 8], [0; 4]);
    read(&mut start)?;
    let len_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => return Err(invalid("it is not in version 1, 2 or 3 of the .npy format")),
    };
    read(&mut len[..len_bytes])?;
    let len = Some(u32::from_le_bytes(len)).filter(|&len| len <= MOST_HEADER_BYTES).ok_or_else(malformed)?;
    let mut dict = vec![0; len as usize];
    read(&mut dict)?;
    parse(&String::from_utf8_lossy(&dict).replace('"', "'"), (start.len() + len_bytes + dict.len()) as u64)
}

fn parse(dict: &str, header_bytes: u64) -> io::Result<Layout> {
    let value = |key: &str| Some(dict.split_once(key)?.1.trim_start().strip_prefix(':')?.trim_start());
    let between = |key, open, close| Some(value(key)?.strip_prefix(open)?.split_once(close)?.0);
    if value("'descr'").is_some_and(|descr| descr.starts_with('[')) {
        return Err(invalid("it holds records, not numbers"));
    }
    let descr = between("'descr'", '\'', '\'').ok_or_else(malformed)?;
    let sizes = between("'shape'", '(', ')').ok_or_else(malformed)?.split(',').map(str::trim);
    // Python 2 wrote `3L`.
    let sizes = sizes.filter(|size| !size.is_empty()).map(|size| size.trim_end_matches('L').parse());
    Ok(Layout {
        header_bytes,
        dtype: dtype(descr.trim_start_matches(['<', '>', '|', '=']))?,
        shape: sizes.collect::<Result<_, _>>().map_err(|_| malformed())?,
        big_endian: descr.starts_with('>'),
        fortran: value("'fortran_order'").ok_or_else(malformed)?.starts_with("True"),
    })
}

fn dtype(code: &str) -> io::Result<DType> {
    let known = TYPES.iter().find(|(known, _)| *known == code);
    known.map(|&(_, dtype)| dtype).ok_or_else(|| match code.chars().next() {
        Some('O') => invalid("it holds pickled Python objects, not numbers"),
        Some('U' | 'S') => invalid("it holds strings, not numbers"),
        _ => invalid(format!("its element type {code:?} is not supported")),
    })
}

fn malformed() -> io::Error {
    invalid("its .npy header is malformed")
}

/// What precedes the elements of an array in row-major order; none if NumPy cannot hold it.
pub fn header(dtype: DType, shape: &[usize]) -> Option<Vec<u8>> {
    let (code, _) = TYPES.iter().find(|(_, known)| *known == dtype)?;
    let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
    let dict = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The format pads the dict, so that the elements start at a multiple of 64 bytes.
    let prefix = MAGIC.len() + 4;
    let len = u16::try_from((prefix + dict.len() + 1).next_multiple_of(64) - prefix).ok()?;
    let dict = format!("{dict:width$}\n", width = usize::from(len) - 1);
    Some([MAGIC, &[1, 0], &len.to_le_bytes(), dict.as_bytes()].concat())
}
