//! Writing a message piece by piece, so that tensors go straight from where they lie to the file.
//!
//! Protobuf's fields may come in any order. A large message is written as its small fields, followed by
//! those that can hold tensors.

use std::io::{self, Write};
use std::mem::take;

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use regraft_graph::file;

use crate::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto};

/// A message below this size is encoded whole.
const SMALL: usize = 1 << 16;

pub fn model(model: ModelProto, out: &mut impl Write) -> io::Result<()> {
    body(model.encoded_len(), model, out)
}

trait Streamed: Message + Sized {
    fn write_in_pieces(self, out: &mut impl Write) -> io::Result<()>;
}

impl Streamed for ModelProto {
    fn write_in_pieces(mut self, out: &mut impl Write) -> io::Result<()> {
        // The opsets come last, so that a file which is cut between two fields lacks them.
        let (graph, opset_import) = (self.graph.take(), take(&mut self.opset_import));
        out.write_all(&self.encode_to_vec())?;
        field(7, graph, out)?;
        out.write_all(&Self { opset_import, ..Self::default() }.encode_to_vec())
    }
}

impl Streamed for GraphProto {
    fn write_in_pieces(mut self, out: &mut impl Write) -> io::Result<()> {
        field(1, take(&mut self.node), out)?;
        field(5, take(&mut self.initializer), out)?;
        out.write_all(&self.encode_to_vec())
    }
}

impl Streamed for NodeProto {
    fn write_in_pieces(mut self, out: &mut impl Write) -> io::Result<()> {
        let attributes = take(&mut self.attribute);
        out.write_all(&self.encode_to_vec())?;
        field(5, attributes, out)
    }
}

impl Streamed for AttributeProto {
    fn write_in_pieces(mut self, out: &mut impl Write) -> io::Result<()> {
        let (tensor, graph, graphs) = (self.t.take(), self.g.take(), take(&mut self.graphs));
        out.write_all(&self.encode_to_vec())?;
        field(5, tensor.map(|tensor| *tensor), out)?;
        field(6, graph.map(|graph| *graph), out)?;
        field(11, graphs, out)
    }
}

impl Streamed for TensorProto {
    fn write_in_pieces(mut self, out: &mut impl Write) -> io::Result<()> {
        let raw = self.raw_data.take();
        out.write_all(&self.encode_to_vec())?;
        let Some(raw) = raw else { return Ok(()) };
        header(9, raw.len(), out)?;
        file::pieces(&raw).try_for_each(|piece| out.write_all(piece))
    }
}

fn field(tag: u32, messages: impl IntoIterator<Item: Streamed>, out: &mut impl Write) -> io::Result<()> {
    messages.into_iter().try_for_each(|message| {
        let len = message.encoded_len();
        header(tag, len, out)?;
        body(len, message, out)
    })
}

fn header(tag: u32, len: usize, out: &mut impl Write) -> io::Result<()> {
    let mut header = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut header);
    encode_varint(len as u64, &mut header);
    out.write_all(&header)
}

fn body(len: usize, message: impl Streamed, out: &mut impl Write) -> io::Result<()> {
    if len < SMALL { out.write_all(&message.encode_to_vec()) } else { message.write_in_pieces(out) }
}
