//! Applying rules until none fires.

use regraft_graph::{
    Builder, Error, Graph, Log, Node, OpError, OpKind, Outcome, Patch, Rule, Skip, Tensor, rewrite,
};

use crate::samples::{chain, graph, node, scope, vector};
use crate::{nodes, value};

fn run(graph: &mut Graph, rules: &[Rule]) -> Result<Log, Error> {
    let result = rewrite(graph, rules, |call| match call.op.kind() {
        OpKind::Abs => Ok(vec![Tensor::scalar(call.tensor(0)?.item()?.abs() as f32)]),
        _ => Err(OpError::Unsupported("this op".into())),
    });
    graph.validate().unwrap();
    result
}

/// A rule about the nodes of one kind.
fn rule(name: &str, kind: OpKind, apply: fn(Node, &Patch) -> Outcome) -> Rule<'static> {
    Rule::new(
        name,
        move |node, patch| if *node.kind() == kind { apply(node, patch) } else { Err(Skip::NoMatch) },
    )
}

fn double_negation(node: Node, patch: &Patch) -> Outcome {
    let input = node.input(0).unwrap();
    let inner = input.producer().filter(|inner| *inner.kind() == OpKind::Neg).ok_or(Skip::NoMatch)?;
    if input.sole_consumer().is_none() {
        return Err(Skip::because(format!("`{}` has other readers", input.name())));
    }
    patch.replace(node.output(0).unwrap(), patch.input_of(inner, 0)?);
    Ok(())
}

#[test]
fn the_log_counts_firings_and_has_only_the_reasons_that_still_hold() {
    let lines =
        ["a = Neg x", "b = Neg a", "c = Neg a", "d = Drop c", "e = Neg b", "y = Neg e", "z = Add d e"];
    let mut graph = graph(scope(&["x"], lines.map(node).into(), &["y", "z"])).unwrap();
    let drop = rule("drop", OpKind::parse("", "Drop"), |node, patch| {
        patch.replace(node.output(0).unwrap(), patch.value(value(node.graph(), "x")));
        Ok(())
    });
    let rules = [rule("negation", OpKind::Neg, double_negation), drop];
    let log = run(&mut graph, &rules).unwrap();
    assert_eq!(nodes(&graph), ["a = Neg(x)", "y = Neg(a)", "z = Add(x, a)"]);
    assert_eq!(log.applied, [("drop".into(), 1), ("negation".into(), 1)].into());
    let reasons: Vec<_> = log.skipped.iter().map(ToString::to_string).collect();
    assert_eq!(reasons, ["negation skipped `Y`: `a` has other readers"]);
    assert_eq!(run(&mut graph, &rules).unwrap().changes(), 0);
}

#[test]
fn a_patch_computes_what_it_can_at_once() {
    let mut graph = chain();
    let scale = rule("scale", OpKind::Neg, |node, patch| {
        let factor = patch.constant(Tensor::scalar(-2f32)).abs().named("factor");
        patch.replace(node.output(0).unwrap(), patch.input_of(node, 0)? * factor.sqrt());
        Ok(())
    });
    run(&mut graph, &[scale]).unwrap();
    assert_eq!(nodes(&graph)[1..3], ["b/sqrt = Sqrt(factor)", "b = Mul(a, b/sqrt)"]);
    assert_eq!(value(&graph, "factor").stored(), Some(&Tensor::scalar(2f32)));
}

#[test]
fn rules_that_undo_each_other_are_named() {
    fn turn_into(kind: OpKind, node: Node, patch: &Patch) -> Outcome {
        patch.redefine(node, kind.into(), patch.inputs_of(node));
        Ok(())
    }
    let mut graph = graph(scope(&["x"], vec![node("a = Abs x"), node("y = Neg a")], &["y"])).unwrap();
    let there = rule("there", OpKind::Abs, |node, patch| turn_into(OpKind::Neg, node, patch));
    let back = rule("back", OpKind::Neg, |node, patch| turn_into(OpKind::Abs, node, patch));
    let message = run(&mut graph, &[there, back]).unwrap_err().to_string();
    assert_eq!(message, "the rewrite does not settle; these rules keep firing: back, there");
}

#[test]
fn a_rule_that_doubles_the_graph_is_stopped() {
    let twice = rule("twice", OpKind::Relu, |node, patch| {
        patch.replace(node.output(0).unwrap(), patch.input_of(node, 0)?.relu().relu());
        Ok(())
    });
    assert!(matches!(run(&mut chain(), &[twice]), Err(Error::Unsettled(_))));
}

#[test]
fn a_faulty_patch_stops_the_rewrite_and_keeps_those_before_it() {
    let bypass = rule("bypass", OpKind::Relu, |node, patch| {
        patch.replace(node.output(0).unwrap(), patch.input_of(node, 0)?);
        Ok(())
    });
    let shrink = rule("shrink", OpKind::Exp, |node, patch| {
        patch.replace(node.output(0).unwrap(), patch.input_of(node, 0)?.sum(&[]));
        Ok(())
    });
    let mut graph = chain();
    assert!(run(&mut graph, &[bypass, shrink]).is_err());
    assert_eq!(nodes(&graph), ["b = Neg(x)", "y = Exp(b)"]);
}

/// Recursion along the chain would overflow the stack, and a quadratic step would take minutes.
#[test]
fn a_long_chain_that_shares_one_constant_is_rewritten_and_removed() {
    const LENGTH: usize = 50_000;
    let b = Builder::new();
    let (x, one) = (b.input("x", vector()), b.constant(Tensor::scalar(1f32)));
    b.output("y", (0..LENGTH).fold(x, |value, _| value * one));
    let mut def = b.finish().unwrap().to_def();
    def.main.nodes.reverse();
    let mut graph = Graph::from_def(def).unwrap();

    let divide = rule("divide", OpKind::Mul, |node, patch| {
        patch.replace(node.output(0).unwrap(), patch.input_of(node, 0)? / patch.input_of(node, 1)?);
        Ok(())
    });
    assert_eq!(run(&mut graph, &[divide]).unwrap().changes(), LENGTH);

    let mut at_once = graph.copy();
    crate::replace(&mut at_once, "y", "x").unwrap();
    let bypass = rule("bypass", OpKind::Div, |node, patch| {
        patch.replace(node.output(0).unwrap(), patch.input_of(node, 0)?);
        Ok(())
    });
    assert_eq!(run(&mut graph, &[bypass]).unwrap().changes(), LENGTH);
    assert_eq!((graph.values().count(), at_once.values().count()), (1, 1));
}
