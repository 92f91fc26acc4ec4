//! Matching a pattern. Only a wrong op ends a try: other faults are noted, to explain a near match.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use super::{Form, Pattern};
use crate::ops::Property;
use crate::{DType, Node, OpKind, Outcome, Reader, Skip, Value};

/// The values that a pattern captured. `found["x"]` panics if it has captured no `x`.
#[derive(Clone, Debug)]
pub struct Match<'g> {
    root: Node<'g>,
    output: Value<'g>,
    captures: Vec<(&'static str, Value<'g>)>,
    /// Each matched node, and whether others may read its outputs.
    nodes: Vec<(Node<'g>, bool)>,
    faults: Vec<Mismatch<'g>>,
}

#[derive(Clone, Debug)]
enum Mismatch<'g> {
    Number(Value<'g>, f64),
    Condition(Value<'g>, Arc<str>),
    Differs(&'static str, [Value<'g>; 2]),
    Escapes(Value<'g>, Reader<'g>),
}

/// A value to match, and how it was reached.
#[derive(Clone, Copy)]
struct Place<'g> {
    value: Value<'g>,
    reader: Node<'g>,
    shared: bool,
}

impl Pattern {
    /// Matches the first output of `node`.
    pub fn matches<'g>(&self, node: Node<'g>) -> Outcome<Match<'g>> {
        let output = node.output(0).filter(|_| self.admits(node.kind())).ok_or(Skip::NoMatch)?;
        let start = Match { root: node, output, captures: Vec::new(), nodes: Vec::new(), faults: Vec::new() };
        let mut tries = self.extend(start, Place { value: output, reader: node, shared: false });
        tries.iter_mut().for_each(|found| found.faults.extend(found.escape()));
        let best = tries.into_iter().min_by_key(|found| found.faults.len()).ok_or(Skip::NoMatch)?;
        match best.faults.first() {
            Some(fault) => Err(Skip::Because(fault.to_string())),
            None => Ok(best),
        }
    }

    /// A quick first test, since most patterns are tried on every node.
    fn admits(&self, root: &OpKind) -> bool {
        match &*self.0 {
            Form::Any | Form::Number(_) => true,
            Form::Op { kind, .. } => is_same(kind, root),
            Form::Either(a, b) => a.admits(root) || b.admits(root),
            Form::Named(inner, _) | Form::When(inner, _) | Form::Shared(inner) => inner.admits(root),
        }
    }

    /// Every way to go on from `found` by matching this pattern at `place`.
    fn extend<'g>(&self, mut found: Match<'g>, place: Place<'g>) -> Vec<Match<'g>> {
        let value = place.value;
        let each = |inner: &Self, found, check: &dyn Fn(&mut Match<'g>)| {
            let mut tries = inner.extend(found, place);
            tries.iter_mut().for_each(check);
            tries
        };
        match &*self.0 {
            Form::Any => vec![found],
            Form::Number(number) => {
                found.faults.extend((!is_number(place, *number)).then_some(Mismatch::Number(value, *number)));
                vec![found]
            }
            Form::Either(a, b) => [a.extend(found.clone(), place), b.extend(found, place)].concat(),
            Form::Shared(inner) => inner.extend(found, Place { shared: true, ..place }),
            Form::Named(inner, name) => each(inner, found, &|found| found.capture(name, value)),
            Form::When(inner, condition) => each(inner, found, &|found| {
                if !(condition.holds)(value) {
                    found.faults.push(Mismatch::Condition(value, condition.what.clone()));
                }
            }),
            Form::Op { kind, inputs, allows_more } => {
                let Some(node) = value.producer() else { return Vec::new() };
                let fits = is_same(kind, node.kind())
                    && node.output(0) == Some(value)
                    && (*allows_more || node.inputs().skip(inputs.len()).all(|more| more.is_none()));
                if fits { match_inputs(inputs, found, node, place.shared) } else { Vec::new() }
            }
        }
    }
}

/// An op from a file is the same as the user's definition of it.
fn is_same(wanted: &OpKind, found: &OpKind) -> bool {
    wanted == found
        || (wanted.is_foreign() && (wanted.domain(), wanted.name()) == (found.domain(), found.name()))
}

fn match_inputs<'g>(
    inputs: &[Pattern],
    mut found: Match<'g>,
    node: Node<'g>,
    shared: bool,
) -> Vec<Match<'g>> {
    if found.nodes.iter().all(|&(other, _)| other != node) {
        found.nodes.push((node, shared));
    }
    let in_order = |swapped: bool| {
        let mut tries = vec![found.clone()];
        for (slot, pattern) in inputs.iter().enumerate() {
            let Some(value) = node.input(slot ^ usize::from(swapped)) else { return Vec::new() };
            let place = Place { value, reader: node, shared };
            tries = tries.into_iter().flat_map(|found| pattern.extend(found, place)).collect();
        }
        tries
    };
    let commutes = inputs.len() == 2 && node.kind().has(Property::Commutes);
    if commutes { [in_order(false), in_order(true)].concat() } else { in_order(false) }
}

/// A constant of a higher rank than its fellow operands would change the result's shape, and is no mere number.
fn is_number(Place { value, reader, .. }: Place, number: f64) -> bool {
    let Some(tensor) = value.constant().filter(|tensor| tensor.len() == 1) else { return false };
    let precision = match tensor.dtype() {
        DType::BF16 => 4e-3,
        DType::F16 => 5e-4,
        DType::F32 => 3e-7,
        _ => 1e-15,
    };
    let covers = |other: Value| other != value && other.fact().rank() >= Some(tensor.rank());
    (tensor.rank() == 0 || reader.inputs().flatten().any(covers))
        && tensor.item().is_ok_and(|item| item == number || (item / number - 1.0).abs() <= precision)
}

impl<'g> Match<'g> {
    /// The node that was matched.
    pub fn node(&self) -> Node<'g> {
        self.root
    }

    /// Its output, which is what the pattern describes.
    pub fn output(&self) -> Value<'g> {
        self.output
    }

    /// A capture, unless it lies on the side of an [`or`](Pattern::or) that was not taken.
    pub fn get(&self, name: &str) -> Option<Value<'g>> {
        self.find(name).copied()
    }

    /// The node that computes a capture.
    pub fn producer(&self, name: &str) -> Outcome<Node<'g>> {
        self.get(name).and_then(Value::producer).ok_or(Skip::NoMatch)
    }

    fn find(&self, name: &str) -> Option<&Value<'g>> {
        self.captures.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    fn capture(&mut self, name: &'static str, value: Value<'g>) {
        match self.get(name) {
            None => self.captures.push((name, value)),
            Some(first) if first != value => self.faults.push(Mismatch::Differs(name, [first, value])),
            Some(_) => {}
        }
    }

    /// An inner value that something outside the match reads.
    fn escape(&self) -> Option<Mismatch<'g>> {
        let is_inside = |reader: &Reader| matches!(reader, Reader::Node(node, _) if self.nodes.iter().any(|(inner, _)| inner == node));
        let private = self.nodes.iter().filter(|&&(node, shared)| !shared && node != self.root);
        let mut values = private.flat_map(|(node, _)| node.outputs().flatten());
        values.find_map(|value| {
            Some(Mismatch::Escapes(value, value.readers().find(|reader| !is_inside(reader))?))
        })
    }
}

impl<'g> Index<&str> for Match<'g> {
    type Output = Value<'g>;

    fn index(&self, name: &str) -> &Value<'g> {
        self.find(name).unwrap_or_else(|| panic!("the pattern has captured no `{name}`"))
    }
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(value, number) => write!(f, "`{}` is not the constant {number}", value.name()),
            Self::Condition(value, what) => write!(f, "`{}` is not {what}", value.name()),
            Self::Differs(name, [a, b]) => {
                write!(f, "{name} would be both `{}` and `{}`", a.name(), b.name())
            }
            Self::Escapes(value, reader) => write!(f, "`{}` is also read by {reader}", value.name()),
        }
    }
}
