//! The HTML report.

use regraft::{Builder, DType, Fact, Tensor};

use crate::sandbox::Sandbox;

fn headings(page: &str) -> Vec<&str> {
    page.split("<h2>").skip(1).filter_map(|rest| rest.split('<').next()).collect()
}

#[test]
fn the_page_has_a_section_for_what_the_run_did() {
    let sandbox = Sandbox::with_images(32);
    let page = |line: &str| {
        sandbox.text(&format!("{line} --report r.html"));
        String::from_utf8(sandbox.read("r.html")).unwrap()
    };
    let quantized = page("compress model.onnx --data images.npz --sparsity 0.5 -o out.onnx");
    assert_eq!(headings(&quantized)[..4], ["Before and after", "Layers", "Where quantizing hurts", "Masks"]);
    assert!(
        quantized.contains("sparsity: 0.5") && !quantized.contains("http:") && !quantized.contains("https:")
    );
    let trained = page("prune model.onnx --data images.npz --sparsity 0.5 --epochs 2 -o out.onnx");
    assert_eq!(headings(&trained), ["Before and after", "Layers", "Masks", "Training", "Recipe"]);
    assert_eq!(
        headings(&page("rewrite model.onnx --pass simplify -o out.onnx")),
        ["Before and after", "Layers"]
    );
}

#[test]
fn names_stay_text() {
    let (b, sandbox) = (Builder::new(), Sandbox::with_images(1));
    let weight = b.constant(Tensor::from_fn(&[4, 4], |i| i as f32)).named("</td><script>alert(\"'&')\x1b[2J");
    b.output("y", b.input("x", Fact::new(DType::F32, [1, 4])).matmul(weight));
    regraft::save(&b.finish().unwrap(), sandbox.path("odd.onnx")).unwrap();
    sandbox.text("prune odd.onnx --sparsity 0.5 -o out.onnx --report r.html");
    let page = String::from_utf8(sandbox.read("r.html")).unwrap();
    assert_eq!(page.matches("<script>").count(), 1);
    assert_eq!(page.matches(r"&lt;/td&gt;&lt;script&gt;alert(&quot;&#39;&amp;&#39;)\u{1b}[2J").count(), 2);
}
