//! TensorBoard's event files: `Event` messages, each framed as a TFRecord.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

use super::{Histogram, Summaries};
use crate::Result;

/// A file that `tensorboard --logdir` shows, also while it is being written.
#[derive(Debug)]
pub struct EventFile {
    path: PathBuf,
    file: File,
}

impl EventFile {
    /// Starts a new file in `folder`, which is made if need be. Files that are there stay.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).map_err(|cause| fault(folder, cause))?;
        // TensorBoard reads the files of a run in the order of their names.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let name = format!("events.out.tfevents.{}.{:09}.regraft", now.as_secs(), now.subsec_nanos());
        let path = folder.join(name);
        let file = File::create_new(&path).map_err(|cause| fault(&path, cause))?;
        let mut events = Self { path, file };
        events.record(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
        Ok(events)
    }

    /// Appends the summaries of one step.
    pub fn write(&mut self, step: u64, summaries: &Summaries) -> Result<()> {
        let tagged = |tag: &String| SummaryValue { tag: tag.clone(), ..SummaryValue::default() };
        let scalars =
            summaries.scalars.iter().map(|(tag, x)| SummaryValue { simple_value: Some(*x), ..tagged(tag) });
        let histograms = summaries.histograms.iter().map(|(tag, histogram)| {
            let Histogram { min, max, num, sum, sum_squares, bucket_limit, bucket } = histogram.clone();
            let histo = Some(HistogramProto { min, max, num, sum, sum_squares, bucket_limit, bucket });
            SummaryValue { histo, ..tagged(tag) }
        });
        let summary = Some(SummaryProto { value: scalars.chain(histograms).collect() });
        self.record(Event { step, summary, ..Event::default() })
    }

    fn record(&mut self, event: Event) -> Result<()> {
        let wall_time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let message = Event { wall_time, ..event }.encode_to_vec();
        let length = (message.len() as u64).to_le_bytes();
        let record = [&length[..], &checksum(&length), &message, &checksum(&message)].concat();
        Ok(self.file.write_all(&record).map_err(|cause| fault(&self.path, cause))?)
    }
}

fn fault(path: &Path, cause: io::Error) -> regraft_graph::Error {
    regraft_graph::Error::Io { path: path.to_owned(), cause }
}

/// CRC-32C, rotated and offset as TFRecords have it.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    const OFFSET: u32 = 0xa282_ead8;
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(OFFSET).to_le_bytes()
}

#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(uint64, tag = 2)]
    step: u64,
    #[prost(string, optional, tag = 3)]
    file_version: Option<String>,
    #[prost(message, optional, tag = 5)]
    summary: Option<SummaryProto>,
}

#[derive(Message)]
struct SummaryProto {
    #[prost(message, repeated, tag = 1)]
    value: Vec<SummaryValue>,
}

#[derive(Message)]
struct SummaryValue {
    #[prost(string, tag = 1)]
    tag: String,
    #[prost(float, optional, tag = 2)]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = 5)]
    histo: Option<HistogramProto>,
}

#[derive(Message)]
struct HistogramProto {
    #[prost(double, tag = 1)]
    min: f64,
    #[prost(double, tag = 2)]
    max: f64,
    #[prost(double, tag = 3)]
    num: f64,
    #[prost(double, tag = 4)]
    sum: f64,
    #[prost(double, tag = 5)]
    sum_squares: f64,
    #[prost(double, repeated, tag = 6)]
    bucket_limit: Vec<f64>,
    #[prost(double, repeated, tag = 7)]
    bucket: Vec<f64>,
}
