//! The safetensors format: the length of a JSON header, that header, and then the elements.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use regraft_graph::DType;
use serde::Deserialize;

use super::array::{Array, Arrays};
use super::error::invalid;
use super::stored::{Layout, Origin, Stored};

/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

pub fn open(path: &Path) -> io::Result<Arrays> {
    let (mut file, mut len) = (File::open(path)?, [0; 8]);
    file.read_exact(&mut len)?;
    let (header_bytes, mut header) = (u64::from_le_bytes(len).min(MOST_HEADER_BYTES), Vec::new());
    (&file).take(header_bytes).read_to_end(&mut header)?;
    let mut entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(&header)
        .map_err(|error| invalid(format!("its safetensors header is malformed: {error}")))?;
    entries.remove("__metadata__");

    let (first, file_bytes, file) = (8 + header_bytes, file.metadata()?.len(), Arc::new(file));
    let array = |entry| -> io::Result<Arc<dyn Array>> {
        let Entry { dtype: name, shape, data_offsets } = serde_json::from_value(entry).map_err(invalid)?;
        let [start, end] = data_offsets.map(|offset| first.saturating_add(offset).min(file_bytes));
        let layout =
            Layout { header_bytes: 0, dtype: dtype(&name)?, shape, big_endian: false, fortran: false };
        let origin = Origin::Plain { file: file.clone(), start, len: end.saturating_sub(start) };
        Ok(Arc::new(Stored::new(layout, origin)?))
    };
    let open = |(name, entry)| (name, array(entry).map_err(|error| error.to_string()));
    Ok(entries.into_iter().map(open).collect())
}

fn dtype(name: &str) -> io::Result<DType> {
    use DType::*;
    let known = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64];
    let found = known.into_iter().find(|dtype| dtype.to_string().eq_ignore_ascii_case(name));
    found.ok_or_else(|| invalid(format!("its element type {name:?} is not supported")))
}
