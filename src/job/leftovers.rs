//! What a job has left as it was, or changed in a way that the figures do not show.

use std::collections::BTreeMap;

use crate::report::figures::{MOST_NAMED, bytes, some_of};
use crate::summary::loose_matrices;
use crate::{Graph, Note, NoteKind};

/// For each op, a note on the large tensors that it reads and that are still in float.
pub(super) fn unquantized(graph: &Graph) -> Vec<Note> {
    let mut by_op = BTreeMap::<_, (Vec<_>, usize)>::new();
    for (value, tensor, reader) in loose_matrices(graph) {
        let (names, size) = by_op.entry((reader.kind().to_string(), reader.kind().is_foreign())).or_default();
        names.push(value.name());
        *size += tensor.bytes().len();
    }
    let note = |((op, is_unknown), (names, size)): ((String, bool), (Vec<&str>, usize))| {
        let reason = if is_unknown {
            format!("regraft does not know what {op} does with that. Export the op as standard ones")
        } else {
            format!("{op} is no layer, so an error there would not average out")
        };
        NoteKind::Unquantized.says(format!(
            "In float, {} ({}): {reason}.",
            some_of(&names, MOST_NAMED),
            bytes(size as f64)
        ))
    };
    by_op.into_iter().map(note).collect()
}

/// A note on the inputs of `original` that `result` no longer has.
pub(super) fn unlisted(original: &Graph, result: &Graph) -> Option<Note> {
    let gone = original.inputs().map(|input| input.name()).filter(|name| result.input_named(name).is_err());
    let gone = Vec::from_iter(gone);
    (!gone.is_empty()).then(|| {
        NoteKind::Unlisted.says(format!(
            "The file listed its weights as inputs. These are constants now: {}. One that the data feeds stays an input.",
            some_of(&gone, MOST_NAMED)
        ))
    })
}
