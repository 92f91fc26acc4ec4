//! The listing: one line for each node, for people and for snapshots.

use std::fmt;

use super::Plain;
use crate::def::ByScope;
use crate::{Attr, Graph, Node, ScopeId, Source, Tensor, Value};

/// Lines are aligned at their `=`, except those whose left side is longer than this.
const MOST_INDENT: usize = 48;

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = scope(&ByScope::of(self), ScopeId::MAIN);
        for update in self.updates() {
            let condition = update.condition.map(|value| format!(" if {}", value.name())).unwrap_or_default();
            let (variable, value) = (update.variable.name(), update.value.name());
            lines.push(format!("update {variable} <- {value}{condition} in {}", update.group));
        }
        for name in self.collections() {
            lines.push(format!("collection {name}: {}", join(self.collection(name).map(Value::name))));
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", Plain(line)))
    }
}

fn scope(scopes: &ByScope, id: ScopeId) -> Vec<String> {
    let mut lines = Vec::new();
    for input in scopes.graph.inputs_of(id) {
        let optional = if input.stored().is_some() { ", optional" } else { "" };
        lines.push(format!("input  {}{optional}", typed(input)));
    }
    for (keyword, source) in [("const ", Source::Constant), ("var   ", Source::Variable)] {
        for value in scopes.stored(id).filter(|value| value.source() == source) {
            let elements =
                value.stored().and_then(brief).map(|text| format!(" = {text}")).unwrap_or_default();
            lines.push(format!("{keyword} {}{elements}", typed(value)));
        }
    }

    let results = |node: Node| join(node.outputs().map(|output| output.map_or("_".into(), typed)));
    let widths = scopes.nodes(id).map(|node| results(node).chars().count());
    let width = widths.filter(|&width| width <= MOST_INDENT).max().unwrap_or(0);
    for node in scopes.nodes(id) {
        lines.push(format!("{:width$} = {}", results(node), call(node)));
        for (name, attr) in node.op().attrs() {
            for &inner in attr.subgraphs() {
                lines.push(format!("  {name}:"));
                lines.extend(scope(scopes, inner).into_iter().map(|line| format!("    {line}")));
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

fn call(node: Node) -> String {
    let inputs = join(node.inputs().map(|input| input.map_or("_", Value::name)));
    let attrs: String = attrs(node).map(|attr| format!(" {attr}")).collect();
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
