//! The messages of ONNX 1.24 (IR version 14), with every field.
//!
//! A string or a message that regraft never looks into is declared as bytes. That is the same on the
//! wire, and keeps it exactly: doc strings that are no UTF-8, and fields that a later ONNX adds to it.

mod model;
mod value;
mod walk;

use prost::Message;
use regraft_graph::def::Residue;

pub use model::*;
pub use value::*;

use crate::{Error, Result};

/// What is left of a message once the fields that the graph models are taken out.
pub fn to_residue(rest: &impl Message) -> Residue {
    rest.encode_to_vec().into()
}

/// The message to put the modelled fields back into.
pub fn from_residue<M: Message + Default>(residue: &Residue) -> Result<M> {
    M::decode(residue.bytes()).map_err(|_| Error::Residue)
}

/// Takes a string out of its field. An empty one stays, since that differs from none.
pub fn take_text(field: &mut Option<String>) -> String {
    field.take_if(|text| !text.is_empty()).unwrap_or_default()
}

/// The inverse of [`take_text`].
pub fn put_text(field: &mut Option<String>, text: String) {
    if !text.is_empty() {
        *field = Some(text);
    }
}
