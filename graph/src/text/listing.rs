//! The listing: one line for each node, for people and for snapshots.

use std::fmt;

use super::{Plain, statistics};
use crate::def::ByScope;
use crate::{Attr, Graph, Node, ScopeId, Source, Tensor, Update, Value};

/// Lines are aligned at their `=`, except those whose left side is longer than this.
const MOST_INDENT: usize = 48;

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Listing { scopes: ByScope::of(self), has_statistics: false }.fmt(f)
    }
}

impl Graph {
    /// The listing, with each stored tensor's share of zeros, its range and its number of distinct levels.
    ///
    /// The figures have two digits, so that a snapshot holds on CPUs whose last bits differ.
    pub fn listing_with_weights(&self) -> String {
        Listing { scopes: ByScope::of(self), has_statistics: true }.to_string()
    }
}

struct Listing<'g> {
    scopes: ByScope<'g>,
    has_statistics: bool,
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.scopes.graph;
        let mut lines = self.scope(ScopeId::MAIN);
        lines.extend(graph.updates().map(update));
        lines.extend(graph.collections().map(|name| collection(graph, name)));
        lines.iter().try_for_each(|line| writeln!(f, "{}", Plain(line)))
    }
}

impl Listing<'_> {
    fn scope(&self, id: ScopeId) -> Vec<String> {
        let (scopes, mut lines) = (&self.scopes, Vec::new());
        let stored = |source| scopes.stored(id).filter(move |value| value.source() == source);
        for value in
            scopes.graph.inputs_of(id).chain(stored(Source::Constant)).chain(stored(Source::Variable))
        {
            lines.push(definition(value) + &self.statistics(value.stored()));
        }

        let widths = scopes.nodes(id).map(|node| results(node).chars().count());
        let width = widths.filter(|&width| width <= MOST_INDENT).max().unwrap_or(0);
        for node in scopes.nodes(id) {
            let statistics = self.statistics(node.op().tensor("value"));
            lines.push(format!("{:width$} = {}{statistics}", results(node), call(node)));
            for (name, attr) in node.op().attrs() {
                for &inner in attr.subgraphs() {
                    lines.push(format!("  {name}:"));
                    lines.extend(self.scope(inner).into_iter().map(|line| format!("    {line}")));
                }
            }
        }

        for output in scopes.graph.outputs_of(id) {
            match output.value.name() {
                value if value == output.name => lines.push(format!("output {value}")),
                value => lines.push(format!("output {} = {value}", output.name)),
            }
        }
        lines
    }

    fn statistics(&self, tensor: Option<&Tensor>) -> String {
        let hidden = tensor.filter(|tensor| self.has_statistics && brief(tensor).is_none());
        hidden.and_then(statistics::of).map(|text| format!("  # {text}")).unwrap_or_default()
    }
}

/// The line of an input, a constant or a variable.
pub(super) fn definition(value: Value) -> String {
    let elements = || value.stored().and_then(brief).map(|text| format!(" = {text}")).unwrap_or_default();
    match value.source() {
        Source::Input if value.stored().is_some() => format!("input  {}, optional", typed(value)),
        Source::Input => format!("input  {}", typed(value)),
        Source::Variable => format!("var    {}{}", typed(value), elements()),
        _ => format!("const  {}{}", typed(value), elements()),
    }
}

pub(super) fn update(Update { group, variable, value, condition }: Update) -> String {
    let condition = condition.map(|value| format!(" if {}", value.name())).unwrap_or_default();
    format!("update {} <- {}{condition} in {group}", variable.name(), value.name())
}

pub(super) fn collection(graph: &Graph, name: &str) -> String {
    format!("collection {name}: {}", join(graph.collection(name).map(Value::name)))
}

pub(super) fn results(node: Node) -> String {
    join(node.outputs().map(|output| output.map_or("_".into(), typed)))
}

fn call(node: Node) -> String {
    call_with(node, attrs(node))
}

pub(super) fn call_with(node: Node, attrs: impl IntoIterator<Item = String>) -> String {
    let inputs = join(node.inputs().map(|input| input.map_or("_", Value::name)));
    let attrs: String = attrs.into_iter().map(|attr| format!(" {attr}")).collect();
    let device = node.device().map(|device| format!(" @{device}")).unwrap_or_default();
    format!("{}({inputs}){attrs}{device}", node.kind())
}

/// Each attribute but the subgraphs, as `name=value`.
pub(super) fn attrs(node: Node) -> impl Iterator<Item = String> {
    node.op().attrs().filter_map(|(name, attr)| {
        let value = match attr {
            Attr::Int(x) => format!("{x}"),
            Attr::Ints(x) => format!("{x:?}"),
            Attr::Float(x) => format!("{x:?}"),
            Attr::Floats(x) => format!("{x:?}"),
            Attr::String(x) => format!("{x:?}"),
            Attr::Strings(x) => format!("{x:?}"),
            Attr::Tensor(x) => brief(x).unwrap_or_else(|| format!("{}{:?}", x.dtype(), x.shape())),
            Attr::Opaque(_) => "..".into(),
            Attr::Graph(_) | Attr::Graphs(_) => return None,
        };
        Some(format!("{name}={value}"))
    })
}

/// Shows shapes, axes and scalars, but no weights: their last digits would make snapshots brittle.
fn brief(tensor: &Tensor) -> Option<String> {
    tensor.preview(if tensor.dtype().bits() >= 32 && !tensor.dtype().is_float() { 8 } else { 1 })
}

fn typed(value: Value) -> String {
    format!("{}: {}", value.name(), value.fact())
}

fn join(parts: impl Iterator<Item = impl ToString>) -> String {
    parts.map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}
