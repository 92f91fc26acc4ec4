//! A picture of a graph, in Graphviz's language.

use foldhash::HashMap;

use super::{Plain, listing};
use crate::def::ByScope;
use crate::graph::At;
use crate::{Graph, ScopeId, Source, Value};

impl Graph {
    /// The graph in Graphviz's DOT. Constants are listed inside the nodes that read them.
    pub fn to_dot(&self) -> String {
        let mut dot = Dot {
            scopes: &ByScope::of(self),
            lines: Vec::new(),
            edges: Vec::new(),
            numbers: HashMap::default(),
        };
        dot.scope(ScopeId::MAIN);
        for update in self.updates() {
            let (from, to) = (dot.source(update.value), dot.source(update.variable));
            let label = label([update.group]);
            dot.edges.push(format!("n{from} -> n{to} [style=dashed, constraint=false, label={label}]"));
        }
        let body: String = dot.lines.iter().chain(&dot.edges).map(|line| format!("  {line}\n")).collect();
        format!("digraph {{\n  node [shape=box, style=rounded]\n{body}}}\n")
    }
}

struct Dot<'a> {
    scopes: &'a ByScope<'a>,
    lines: Vec<String>,
    /// Written last, since an edge inside a cluster would pull both its ends into it.
    edges: Vec<String>,
    numbers: HashMap<At, usize>,
}

impl Dot<'_> {
    fn scope(&mut self, scope: ScopeId) {
        let scopes = self.scopes;
        for input in scopes.graph.inputs_of(scope) {
            self.vertex(input.at, [input.name()], "ellipse");
        }
        for value in scopes.stored(scope).filter(|value| value.source() == Source::Variable) {
            self.vertex(value.at, [value.name()], "cylinder");
        }
        for node in scopes.nodes(scope) {
            let (constants, flowing): (Vec<_>, Vec<_>) =
                node.inputs().flatten().partition(|input| input.source() == Source::Constant);
            let constants = constants.iter().map(|value| format!("{}: {}", value.name(), value.fact()));
            let text = [node.kind().to_string(), node.label().to_owned()].into_iter().chain(constants);
            let to = self.vertex(node.at, text.chain(listing::attrs(node)), "box");
            flowing.into_iter().for_each(|input| self.edge(input, to));
            for (name, attr) in node.op().attrs() {
                for &inner in attr.subgraphs() {
                    self.lines.push(format!("subgraph cluster{} {{ label={}", inner.0, label([name])));
                    self.scope(inner);
                    self.lines.push("}".into());
                    for port in &scopes.graph.scopes[inner.0].outputs {
                        self.edges.push(format!("n{} -> n{to} [style=dotted]", self.numbers[port]));
                    }
                }
            }
        }
        for (&port, output) in scopes.graph.scopes[scope.0].outputs.iter().zip(scopes.graph.outputs_of(scope))
        {
            let to = self.vertex(port, [output.name], "ellipse");
            self.edge(output.value, to);
        }
    }

    fn number(&mut self, at: At) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(at).or_insert(next)
    }

    fn vertex(&mut self, at: At, text: impl IntoIterator<Item = impl AsRef<str>>, shape: &str) -> usize {
        let number = self.number(at);
        self.lines.push(format!("n{number} [shape={shape}, label={}]", label(text)));
        number
    }

    /// The vertex that `value` comes out of.
    fn source(&mut self, value: Value) -> usize {
        if value.source() == Source::Constant && !self.numbers.contains_key(&value.at) {
            self.vertex(value.at, [value.name()], "note");
        }
        self.number(value.producer().map_or(value.at, |node| node.at))
    }

    fn edge(&mut self, value: Value, to: usize) {
        let from = self.source(value);
        self.edges.push(format!("n{from} -> n{to} [label={}]", label([value.fact().to_string()])));
    }
}

/// A quoted label in which Graphviz finds no escape and no entity.
fn label(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let escape =
        |line: &str| Plain(line).to_string().replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", lines.into_iter().map(|line| escape(line.as_ref())).collect::<Vec<_>>().join(r"\n"))
}
