//! Warnings about data that goes unused.

use regraft_train::data::Omission;

use crate::{Data, Note, NoteKind};

pub(crate) fn warnings(data: &Data, omissions: &[Omission]) -> Vec<Note> {
    let source = data.path().map_or("the data".into(), |path| path.to_string_lossy());
    let warning = |omission: &Omission| {
        let (kind, subject) = match omission {
            Omission::Array(name) | Omission::Labels(name, _) => (NoteKind::UnusedData, name.as_str()),
            Omission::Files(..) | Omission::Unlabelled(_) => (NoteKind::UnusedData, &*source),
            Omission::EmptyFolder(..) | Omission::ClassCount { .. } => (NoteKind::ClassFolders, &*source),
        };
        kind.warns(format!("in {source}, {omission}.")).about(subject)
    };
    omissions.iter().map(warning).collect()
}
