//! From bytes to a message, or to what they are instead.

use bytes::Bytes;
use prost::Message;

use crate::proto::ModelProto;
use crate::{Error, Result};

/// Decodes a model. Its tensors' raw data are slices of `bytes`.
pub fn model(bytes: Bytes) -> Result<ModelProto> {
    let fault = match ModelProto::decode(bytes.clone()) {
        Ok(ModelProto { graph: None, .. }) => Error::NotOnnx("the message has no graph"),
        // Opsets follow the graph, so a file that is cut just there still decodes.
        Ok(model) if model.opset_import.is_empty() && model.ir_version() >= 3 => {
            Error::Corrupt("it imports no opset".into())
        }
        Ok(model) => return Ok(model),
        // prost keeps the kind of its errors private, so their text is all there is to go by.
        Err(error) if error.to_string().contains("recursion limit") => Error::TooDeep,
        Err(error) if bytes.starts_with(&[IR_VERSION_KEY]) => Error::Corrupt(error.to_string()),
        Err(_) => Error::NotOnnx("it cannot be decoded as a protobuf message"),
    };
    Err(recognize(&bytes).map_or(fault, Error::NotOnnx))
}

/// The byte that models start with, since writers put fields in order.
const IR_VERSION_KEY: u8 = 0x08;

/// Names the files that are often mistaken for a model.
fn recognize(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [] => "the file is empty",
        [b'P', b'K', 3, 4, ..] => {
            "it is a zip archive, such as an .npz file, or a PyTorch checkpoint to be exported to ONNX first"
        }
        [0x80, 2..=5, ..] => "it is a Python pickle, such as a PyTorch checkpoint; export it to ONNX first",
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it first",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "it is a safetensors file, which has weights but no graph",
        _ if bytes.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; fetch the model with `git lfs pull`"
        }
        _ if bytes.trim_ascii_start().starts_with(b"<") => {
            "it is an HTML page; download the raw file instead"
        }
        _ => return None,
    })
}
