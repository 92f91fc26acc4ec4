//! Holding nodes to the table of ops: their attributes, their slots, and the opsets that have them.

use std::collections::BTreeSet;
use std::ops::Range;

use super::row::Row;
use super::{Attr, AttrType, Call, Op, OpKind};
use crate::{Graph, OpError};

/// Older opsets have attributes that the table does not list.
const OLDEST_LISTED: i64 = 7;

/// One way in which a node departs from the table.
struct Departure<'a> {
    /// The name of the op or the attribute.
    subject: &'a str,
    message: String,
}

/// The names of the ops and attributes with which a graph departed from the table when it was read.
///
/// That is not a program's doing, and rewrites pass attributes on from node to node. So these go unchecked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Oddities(BTreeSet<String>);

impl Oddities {
    pub fn of(graph: &Graph) -> Self {
        let mut names = BTreeSet::new();
        for node in graph.nodes() {
            let call = node.call();
            let departures = [wrong_attributes(call.op, call.opset), outside_opset(&call), wrong_form(&call)];
            names.extend(departures.iter().flatten().map(|departure| departure.subject.to_owned()));
        }
        Self(names)
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Checks the names and the types of an op's attributes.
    pub fn check_attributes(&self, op: &Op, opset: i64) -> Result<(), OpError> {
        self.refuse_new(wrong_attributes(op, opset))
    }

    /// Checks that the call's opset has its op, in that form.
    pub fn check_opset(&self, call: &Call) -> Result<(), OpError> {
        self.refuse_new(outside_opset(call))?;
        self.refuse_new(wrong_form(call))
    }

    fn refuse_new(&self, departures: Vec<Departure>) -> Result<(), OpError> {
        match departures.into_iter().find(|departure| !self.0.contains(departure.subject)) {
            Some(departure) => Err(OpError::Invalid(departure.message)),
            None => Ok(()),
        }
    }
}

/// The first opset that has the op and all its attributes.
pub(crate) fn first_opset(op: &Op) -> i64 {
    let Some(row) = op.kind().row() else { return 1 };
    let attributes = op.attrs().filter_map(|(name, _)| row.attribute(name));
    attributes.map(|attribute| attribute.opsets.start).fold(row.opsets.start, i64::max)
}

fn wrong_attributes(op: &Op, opset: i64) -> Vec<Departure<'_>> {
    // A Grad carries the attributes of the op that it differentiates.
    let is_listed = opset >= OLDEST_LISTED && *op.kind() != OpKind::Grad;
    let Some(row) = op.kind().row().filter(|_| is_listed) else { return Vec::new() };
    let mut departures = Vec::new();
    for (name, value) in op.attrs() {
        let message = match row.attribute(name) {
            None => format!("it has no attribute `{name}`; it takes {}", attribute_names(row, opset)),
            Some(listed) if type_of(value) == Some(listed.value_type) => continue,
            Some(listed) => format!("its attribute `{name}` must be {}", in_words(listed.value_type)),
        };
        departures.push(Departure { subject: name, message });
    }
    departures
}

fn outside_opset<'a>(call: &Call<'a>) -> Vec<Departure<'a>> {
    let Some(row) = call.op.kind().row() else { return Vec::new() };
    let mut departures = Vec::new();
    let mut require = |subject, what: &dyn Fn() -> String, opsets: &Range<i64>| {
        let needed = match call.opset {
            opset if opset < opsets.start => format!("opset {} or later", opsets.start),
            opset if opset >= opsets.end && opsets.end < i64::MAX => format!("an opset below {}", opsets.end),
            _ => return,
        };
        let message = format!("{} needs {needed}, and the graph has opset {}", what(), call.opset);
        departures.push(Departure { subject, message });
    };
    require(row.name, &|| "this op".to_owned(), &row.opsets);
    for attribute in row.attributes {
        let name = attribute.name;
        if call.op.attr(name).is_some() {
            require(name, &|| format!("`{name}` as an attribute"), &attribute.opsets);
        }
        if let Some(input) = attribute.input.filter(|input| call.optional(input.slot).is_some()) {
            require(name, &|| format!("`{name}` as an input"), &(input.since..i64::MAX));
        }
    }
    departures
}

/// What ONNX forbids although a shape rule could do with it.
fn wrong_form<'a>(call: &Call<'a>) -> Vec<Departure<'a>> {
    let Some(row) = call.op.kind().row() else { return Vec::new() };
    let mut messages = Vec::new();
    if call.inputs.len() > row.most_inputs {
        messages.push(format!("it has {} inputs, and takes at most {}", call.inputs.len(), row.most_inputs));
    }
    let needed = row.attributes.iter().filter(|attribute| call.opset >= attribute.needed_since);
    let missing = needed.filter(|attribute| call.op.attr(attribute.name).is_none());
    messages.extend(missing.map(|attribute| format!("it needs the attribute `{}`", attribute.name)));
    messages.into_iter().map(|message| Departure { subject: row.name, message }).collect()
}

fn attribute_names(row: &Row, opset: i64) -> String {
    let current = row.attributes.iter().filter(|attribute| attribute.opsets.contains(&opset));
    let names: Vec<_> = current.map(|attribute| format!("`{}`", attribute.name)).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn type_of(value: &Attr) -> Option<AttrType> {
    match value {
        Attr::Int(_) => Some(AttrType::Int),
        Attr::Ints(_) => Some(AttrType::Ints),
        Attr::Float(_) => Some(AttrType::Float),
        Attr::Floats(_) => Some(AttrType::Floats),
        Attr::String(_) => Some(AttrType::String),
        Attr::Strings(_) => Some(AttrType::Strings),
        Attr::Tensor(_) => Some(AttrType::Tensor),
        Attr::Graph(_) => Some(AttrType::Graph),
        Attr::Graphs(_) | Attr::Opaque(_) => None,
    }
}

fn in_words(value_type: AttrType) -> &'static str {
    match value_type {
        AttrType::Int => "an integer",
        AttrType::Ints => "a list of integers",
        AttrType::Float => "a float",
        AttrType::Floats => "a list of floats",
        AttrType::String => "a string",
        AttrType::Strings => "a list of strings",
        AttrType::Tensor => "a tensor",
        AttrType::Graph => "a subgraph",
    }
}
