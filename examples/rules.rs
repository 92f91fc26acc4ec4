//! A rule of one's own, tested, and then run together with those of `optimize`.

use regraft::pattern::{any, constant};
use regraft::{Builder, DType, Fact, Op, OpKind, Rule, Skip, dims, passes};

fn main() -> regraft::Result<()> {
    let leaky = regraft::pattern::op(OpKind::Max, [any("x"), any("x") * constant("slope")]);
    let fuse_leaky_relu = Rule::replacing("fuse-leaky-relu", leaky, |found, patch| {
        let slope =
            found["slope"].constant().filter(|slope| slope.rank() == 0).ok_or(Skip::NoMatch)?.item()?;
        if slope > 1.0 {
            return Err(Skip::because(format!("a slope of {slope} is no leak")));
        }
        Ok(patch.value(found["x"]).apply(Op::new(OpKind::LeakyRelu).with("alpha", slope as f32)))
    });

    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, dims!["batch", 8]));
    b.output("leaky", (0.1 * x).max(x) * 1.0);
    b.output("steep", x.max(x * 2.0));
    let mut graph = b.finish()?;
    println!("{}", regraft::check(&graph, std::slice::from_ref(&fuse_leaky_relu))?);

    let log = passes::rewrite(&mut graph, &[passes::rules(), vec![fuse_leaky_relu]].concat())?;
    log.skipped.iter().for_each(|skipped| println!("{skipped}"));
    println!("{graph}");
    Ok(())
}
