//! What a command runs in: the terminal, or another program.

use std::path::Path;

use serde::Serialize;

use crate::job::Metric;
use crate::{Data, Graph, Note, Observer, Result, Tensors};

/// Where a command's models and data come from, and where its results go. By default those are files.
pub trait Host: Observer {
    /// Takes what the command was asked for.
    fn answer(&self, json: &impl Serialize, text: impl FnOnce() -> String);

    /// Takes what the command did to the result that it has `written`.
    fn summary(&self, written: &Path, json: &impl Serialize, text: impl FnOnce() -> String);

    /// Takes a warning that no summary shows.
    fn warn(&self, _warning: &Note) {}

    /// What `--max-drop` limits the drop of, if that is not top-1 or agreement.
    fn metric(&self) -> Option<&Metric<'_>> {
        None
    }

    /// The model that an argument names.
    fn load(&self, path: &Path) -> Result<Graph> {
        crate::load(path)
    }

    /// The data that an argument names.
    fn open(&self, path: &Path) -> Result<Data> {
        Ok(Data::open(path)?)
    }

    /// Checks, before long work, that its result can be saved.
    fn check_destination(&self, path: &Path) -> Result<()> {
        super::destination::check_destination(path)
    }

    /// Takes the model that the command made.
    fn save(&self, graph: &Graph, path: &Path) -> Result<()> {
        crate::save(graph, path)
    }

    /// Takes the arrays that the command computed.
    fn save_arrays(&self, arrays: &Tensors, path: &Path) -> Result<()> {
        Ok(crate::save_npz(path, arrays)?)
    }
}
