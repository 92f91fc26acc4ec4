//! Arrays in files, read by position.
//!
//! The file is not mapped, since pages that have been read would count towards the process's memory.
//! An array that is compressed or in Fortran order is rewritten into a temporary file on first use.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use regraft_graph::{DType, Tensor};

use super::array::{Array, with_rows};
use super::error::invalid;

/// A small archive could otherwise fill the temporary folder.
const MOST_UNPACKED_BYTES: u64 = 1 << 38;

/// How much of an array in Fortran order is reordered at a time.
const BLOCK_BYTES: usize = 16 << 20;

/// How the elements of an array follow its header.
pub struct Layout {
    pub header_bytes: u64,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub big_endian: bool,
    pub fortran: bool,
}

/// Where a header and its elements lie.
pub enum Origin {
    Plain { file: Arc<File>, start: u64, len: u64 },
    Packed(Box<Unpack>),
}

/// Decompresses at most this many bytes into a file, and returns how many there were.
type Unpack = dyn Fn(u64, &mut File) -> io::Result<u64> + Send + Sync;

pub struct Stored {
    layout: Layout,
    origin: Origin,
    elements: OnceLock<io::Result<Elements>>,
}

/// Bytes in a file that are known to be there.
struct Elements {
    file: Arc<File>,
    start: u64,
}

impl Stored {
    pub fn new(layout: Layout, origin: Origin) -> io::Result<Self> {
        Tensor::count(&layout.shape).map_err(invalid)?;
        if let Origin::Plain { len, .. } = origin {
            layout.check_backed(len)?;
        }
        Ok(Self { layout, origin, elements: OnceLock::new() })
    }

    /// The elements in row-major order.
    fn elements(&self) -> io::Result<&Elements> {
        let elements = self.elements.get_or_init(|| {
            let elements = self.unpack()?;
            let reordered = self.layout.fortran && self.layout.shape.len() > 1 && self.layout.bytes() > 0;
            if reordered { self.layout.to_row_major(&elements) } else { Ok(elements) }
        });
        elements.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }

    fn unpack(&self) -> io::Result<Elements> {
        let header = self.layout.header_bytes;
        match &self.origin {
            Origin::Plain { file, start, .. } => Ok(Elements { file: file.clone(), start: start + header }),
            Origin::Packed(_) if self.layout.bytes() as u64 > MOST_UNPACKED_BYTES => {
                Err(invalid("it would unpack to more than 256 GiB; store it uncompressed"))
            }
            Origin::Packed(unpack) => {
                let mut file = temporary()?;
                // Asking for one byte more takes the decoder to its checksum.
                let len = unpack(header + self.layout.bytes() as u64 + 1, &mut file);
                self.layout
                    .check_backed(len.map_err(|error| invalid(format!("unpacking failed: {error}")))?)?;
                Ok(Elements { file: file.into(), start: header })
            }
        }
    }

    fn tensor(&self, shape: &[usize], mut bytes: Vec<u8>) -> io::Result<Tensor> {
        let dtype = self.layout.dtype;
        if self.layout.big_endian {
            let parts = if matches!(dtype, DType::Complex64 | DType::Complex128) { 2 } else { 1 };
            bytes.chunks_exact_mut(self.layout.width() / parts).for_each(<[u8]>::reverse);
        }
        Tensor::from_bytes(dtype, shape, bytes.into()).map_err(invalid)
    }
}

impl Array for Stored {
    fn dtype(&self) -> DType {
        self.layout.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    fn whole(&self) -> io::Result<Tensor> {
        let elements = self.elements()?;
        let mut bytes = vec![0; self.layout.bytes()];
        elements.read(0, &mut bytes)?;
        self.tensor(self.shape(), bytes)
    }

    fn rows(&self, rows: &[usize]) -> io::Result<Tensor> {
        let (elements, row_bytes) = (self.elements()?, self.layout.row_bytes());
        let mut bytes = vec![0; rows.len() * row_bytes];
        let mut done = 0;
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            let len = run.len() * row_bytes;
            elements.read(run[0] * row_bytes, &mut bytes[done..done + len])?;
            done += len;
        }
        self.tensor(&with_rows(self.shape(), rows.len()), bytes)
    }
}

impl Layout {
    fn width(&self) -> usize {
        self.dtype.bits() / 8
    }

    fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.width()
    }

    fn row_bytes(&self) -> usize {
        self.shape[1..].iter().product::<usize>() * self.width()
    }

    fn check_backed(&self, len: u64) -> io::Result<()> {
        let (needed, found) = (self.bytes() as u64, len.saturating_sub(self.header_bytes));
        if found < needed {
            let Self { dtype, shape, .. } = self;
            return Err(invalid(format!(
                "it is truncated: {dtype}{shape:?} needs {needed} bytes, but {found} are there"
            )));
        }
        Ok(())
    }

    /// In Fortran order axis 0 varies fastest, so a block of rows is one run for each place within a row.
    fn to_row_major(&self, from: &Elements) -> io::Result<Elements> {
        let (rows, width, row_bytes) = (self.shape[0], self.width(), self.row_bytes());
        let block = (BLOCK_BYTES / row_bytes).clamp(1, rows);
        let runs = fortran_positions(&self.shape[1..]);
        let mut file = temporary()?;
        for first in (0..rows).step_by(block) {
            let count = block.min(rows - first);
            let mut source = vec![0; count * row_bytes];
            let read_bytes = if count == rows { source.len() } else { count * width };
            for (run, into) in source.chunks_mut(read_bytes).enumerate() {
                from.read((run * rows + first) * width, into)?;
            }
            let mut ordered = Vec::with_capacity(source.len());
            for row in 0..count {
                runs.iter().for_each(|run| ordered.extend(&source[(run * count + row) * width..][..width]));
            }
            file.write_all(&ordered)?;
        }
        Ok(Elements { file: file.into(), start: 0 })
    }
}

/// Where each element of `shape`, taken in row-major order, lies in Fortran order.
fn fortran_positions(shape: &[usize]) -> Vec<usize> {
    shape.iter().fold(vec![0], |outer, &size| {
        let stride = outer.len();
        outer.iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect()
    })
}

fn temporary() -> io::Result<File> {
    tempfile::tempfile().map_err(|error| io::Error::other(format!("it needs a temporary file: {error}")))
}

impl Elements {
    #[cfg(unix)]
    fn read(&self, at: usize, into: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&*self.file, into, self.start + at as u64)
    }

    #[cfg(windows)]
    fn read(&self, at: usize, into: &mut [u8]) -> io::Result<()> {
        let mut done = 0;
        while done < into.len() {
            let from = self.start + (at + done) as u64;
            match std::os::windows::fs::FileExt::seek_read(&*self.file, &mut into[done..], from)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => done += len,
            }
        }
        Ok(())
    }
}
