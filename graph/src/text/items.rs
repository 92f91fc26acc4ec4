//! A graph as a flat list of named lines, for a diff to match up.

use super::{listing, statistics};
use crate::def::{ByScope, FunctionDef};
use crate::{Attr, Graph, Node, OpKind, ScopeId, Source, Tensor, Value};

pub(super) struct Item<'g> {
    /// Things of different sorts may share a name.
    sort: Sort,
    pub name: String,
    pub line: String,
    hidden: Hidden<'g>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sort {
    Opset,
    Value,
    Output,
    Update,
    Collection,
    Function,
}

/// What a line does not show in full.
#[derive(Default)]
struct Hidden<'g> {
    tensor: Option<&'g Tensor>,
    attrs: Vec<(&'g str, &'g Attr)>,
    function: Option<&'g FunctionDef>,
    /// The names of the inputs or outputs that it is one of, in order, and its own place there.
    among: Option<(Vec<&'g str>, usize)>,
}

impl Item<'_> {
    fn new(sort: Sort, name: String, line: String) -> Self {
        Self { sort, name, line, hidden: Hidden::default() }
    }

    pub fn key(&self) -> (Sort, &str) {
        (self.sort, &self.name)
    }

    /// How `new` differs in what neither line shows.
    pub fn hidden_change(&self, new: &Self) -> Option<String> {
        let (old, new, has_same_line) = (&self.hidden, &new.hidden, self.line == new.line);
        if let Some((a, b)) = old.tensor.zip(new.tensor).filter(|(a, b)| a != b) {
            return has_same_line.then(|| statistics::change(a, b));
        }
        if let Some(((a, from), (b, to))) = old.among.as_ref().zip(new.among.as_ref()) {
            // One that only moves up as others come and go has kept its order.
            let rank =
                |own: &[&str], others: &[&str]| own.iter().filter(|name| others.contains(name)).count();
            let has_moved = from != to && rank(&a[..*from], b) != rank(&b[..*to], a);
            return has_moved.then(|| format!("it moved from place {from} to {to}"));
        }
        let other_attr = old.attrs.iter().zip(&new.attrs).find(|(a, b)| has_same_line && a != b);
        match other_attr {
            Some(((_, Attr::Tensor(a)), (_, Attr::Tensor(b)))) => Some(statistics::change(a, b)),
            Some(((name, _), _)) => Some(format!("its attribute `{name}` differs")),
            None => (old.function != new.function).then(|| "its body differs".into()),
        }
    }
}

pub(super) fn items(graph: &Graph) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for (domain, version) in &graph.opsets {
        let domain = if crate::graph::is_standard(domain) { "ai.onnx" } else { domain };
        items.push(Item::new(Sort::Opset, domain.into(), format!("opset  {domain} {version}")));
    }
    scope(&ByScope::of(graph), ScopeId::MAIN, "", &mut items);
    for update in graph.updates() {
        let name = format!("{}/{}", update.group, update.variable.name());
        items.push(Item::new(Sort::Update, name, listing::update(update)));
    }
    for name in graph.collections() {
        items.push(Item::new(Sort::Collection, name.into(), listing::collection(graph, name)));
    }
    for (index, function) in graph.functions.iter().enumerate() {
        let name = OpKind::parse(&function.domain, &function.name).to_string();
        let overloads = graph.functions[..index].iter().filter(|other| other.key() == function.key()).count();
        let item =
            Item::new(Sort::Function, name.clone() + &"'".repeat(overloads), format!("function {name}"));
        items.push(Item { hidden: Hidden { function: Some(function), ..Hidden::default() }, ..item });
    }
    items
}

fn scope<'g>(scopes: &ByScope<'g>, id: ScopeId, path: &str, items: &mut Vec<Item<'g>>) {
    let item = |sort, name: &str, line: String, hidden| Item {
        hidden,
        ..Item::new(sort, format!("{path}{name}"), format!("{path}{line}"))
    };
    let fed = scopes.graph.inputs_of(id).filter(|input| input.stored().is_none());
    let inputs: Vec<_> = fed.map(Value::name).collect();
    let stored = scopes.stored(id).filter(|value| value.source() != Source::Input);
    for value in scopes.graph.inputs_of(id).chain(stored) {
        let among = inputs.iter().position(|&name| name == value.name()).map(|place| (inputs.clone(), place));
        let hidden = Hidden { tensor: value.stored(), among, ..Hidden::default() };
        items.push(item(Sort::Value, value.name(), listing::definition(value), hidden));
    }
    for node in scopes.nodes(id) {
        let name = node.outputs().flatten().next().map_or(node.label(), Value::name);
        items.push(item(
            Sort::Value,
            name,
            line(node),
            Hidden { attrs: unlisted(node), ..Hidden::default() },
        ));
        for (attribute, attr) in node.op().attrs() {
            for (index, &inner) in attr.subgraphs().iter().enumerate() {
                scope(scopes, inner, &format!("{path}{name}.{attribute}{}: ", "'".repeat(index)), items);
            }
        }
    }
    let outputs: Vec<_> = scopes.graph.outputs_of(id).map(|output| output.name).collect();
    for (place, output) in scopes.graph.outputs_of(id).enumerate() {
        let hidden = Hidden { among: Some((outputs.clone(), place)), ..Hidden::default() };
        items.push(item(
            Sort::Output,
            output.name,
            format!("output {}: {}", output.name, output.declared),
            hidden,
        ));
    }
}

fn line(node: Node) -> String {
    let mut attrs: Vec<_> = listing::attrs(node).collect();
    attrs.sort();
    format!("{} = {}", listing::results(node), listing::call_with(node, attrs))
}

/// The attributes that a line may not spell out.
fn unlisted(node: Node<'_>) -> Vec<(&str, &Attr)> {
    let mut attrs = Vec::from_iter(
        node.op().attrs().filter(|(_, attr)| matches!(attr, Attr::Tensor(_) | Attr::Opaque(_))),
    );
    attrs.sort_by_key(|&(name, _)| name);
    attrs
}
