//! What was added, removed and changed between two graphs.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::Serialize;

use super::Plain;
use super::items::{Item, items};
use crate::Graph;

/// The result of [`diff`]. It displays as the lines of the two listings that differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The changes, in the order of the listings.
    pub changes: Vec<Change>,
}

/// One input, tensor, node, output or other line that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name; a node's is that of its first output. In a subgraph, the way there comes first.
    pub name: String,
    /// Its line in the first graph; none if it was added.
    pub before: Option<String>,
    /// Its line in the second graph; none if it was removed.
    pub after: Option<String>,
    /// How it differs in what the line does not show, such as a weight's elements.
    pub detail: Option<String>,
}

/// Compares any two graphs: their opsets, inputs, weights, nodes, attributes, shapes, outputs and state.
///
/// Things correspond by the names of their values. The names of nodes, the order of nodes and of attributes, and a
/// file's metadata do not count.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact, diff};
/// let b = Builder::new();
/// b.output("y", b.input("x", Fact::new(DType::F32, [2])) * b.constant([1f32, 2.0]).named("scale"));
/// let before = b.finish()?;
///
/// let mut after = before.copy();
/// after.set_constant("scale", [1f32, 2.5])?;
/// assert_eq!(diff(&before, &after).to_string(), "~ const  scale: f32[2]  # 1 of 2 elements differ, by up to 0.5\n");
/// # Ok::<(), regraft_graph::Error>(())
/// ```
pub fn diff(before: &Graph, after: &Graph) -> Diff {
    // Saving gives each output's name to its value, which is no change.
    let graphs = [before, after].map(|graph| graph.with_named_outputs().unwrap_or(Cow::Borrowed(graph)));
    let [old, new] = graphs.each_ref().map(|graph| items(graph));
    let places: HashMap<_, _> = old.iter().map(Item::key).zip(0..).collect();
    let partners: Vec<Option<usize>> = new.iter().map(|item| places.get(&item.key()).copied()).collect();

    let mut stays = vec![false; old.len()];
    partners.iter().flatten().for_each(|&place| stays[place] = true);
    let mut removed = old.iter().enumerate().filter(|&(place, _)| !stays[place]).peekable();
    let (mut changes, mut added) = (Vec::new(), Vec::new());
    for (item, partner) in new.iter().zip(partners) {
        let Some(partner) = partner else {
            added.extend(Change::between(None, Some(item)));
            continue;
        };
        while let Some((_, gone)) = removed.next_if(|&(place, _)| place < partner) {
            changes.extend(Change::between(Some(gone), None));
        }
        changes.append(&mut added);
        changes.extend(Change::between(Some(&old[partner]), Some(item)));
    }
    changes.extend(removed.filter_map(|(_, gone)| Change::between(Some(gone), None)).chain(added));
    Diff { changes }
}

impl Diff {
    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }
}

impl Change {
    fn between(old: Option<&Item>, new: Option<&Item>) -> Option<Self> {
        let detail = old.zip(new).and_then(|(old, new)| old.hidden_change(new));
        let [before, after] = [old, new].map(|item| Some(item?.line.clone()));
        let name = new.or(old)?.name.clone();
        (before != after || detail.is_some()).then_some(Self { name, before, after, detail })
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.iter().try_for_each(|change| change.fmt(f))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = self.detail.as_ref().map(|detail| format!("  # {detail}")).unwrap_or_default();
        let has_same_line = self.before == self.after;
        if let Some(before) = self.before.as_ref().filter(|_| !has_same_line) {
            writeln!(f, "- {}", Plain(before))?;
        }
        if let Some(after) = &self.after {
            writeln!(f, "{} {}{}", if has_same_line { '~' } else { '+' }, Plain(after), Plain(&detail))?;
        }
        Ok(())
    }
}
