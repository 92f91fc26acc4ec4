//! Recipes: reading them, overriding them, and repeating a run from one.

use std::fs;

use regraft::{LayerPruning, Optimizer, Pooling, Pruning, Recipe, Schedule, Scheme, Training};

use crate::sandbox::{Sandbox, in_project};

#[test]
fn a_recipe_of_version_1_opens() {
    let schedule = Schedule::default().begin(10).end(90).frequency(5).initial_sparsity(0.25);
    let pruning = Pruning::default()
        .sparsity(0.75)
        .global(true)
        .block(4, -1)
        .pool(Pooling::Max)
        .schedule(schedule.power(2.0).threshold_decay(0.5))
        .skip("stem")
        .layer(LayerPruning::matching("head").sparsity(0.5).block(2, 2))
        .layer(LayerPruning::matching("body").m_by_n(2, 4))
        .keep_zeros(false)
        .like_tensorflow(true)
        .step_from("global_step")
        .sparsity_from("wanted");
    let scheme = Scheme::contrib().weight_bits(4).activation_bits(6).keep_float("head").symmetric(true);
    let training =
        Training::default().epochs(2).batch_size(64).learning_rate(0.001).optimizer(Optimizer::Sgd);
    let recipe = Recipe::default()
        .seed(7)
        .optimize(false)
        .verify(false)
        .opset(19)
        .shape("image", &[1, 1, 28, 28])
        .labels(false)
        .prune(pruning)
        .quantize(scheme.ema_decay(0.9).quant_delay(20).scope("body"))
        .train(training.weight_decay(0.1).checkpoint("saved").logdir("logs").show_summaries(50));
    assert_eq!(Recipe::load(in_project("tests/fixtures/recipe-version1.ron")).unwrap(), recipe);
    assert_eq!(recipe.to_ron().unwrap().parse::<Recipe>().unwrap(), recipe);
}

#[test]
fn the_other_keys_of_version_1_open_whole() {
    let path = in_project("tests/fixtures/recipe-version1-more.ron");
    let printed = Recipe::load(&path).unwrap().to_ron().unwrap();
    let text = std::fs::read_to_string(path).unwrap().replace("target", "placement");
    let entries = text.lines().skip(1).flat_map(|line| line.rsplit(": (").next().unwrap().split(", "));
    for entry in
        entries.map(|entry| entry.trim().trim_end_matches([',', ')'])).filter(|entry| entry.contains(':'))
    {
        // A default need not be printed.
        assert!(printed.contains(entry) || entry == "least_macs: false", "{entry} is not in {printed}");
    }
}

#[test]
fn comments_line_ends_and_a_byte_order_mark_change_nothing() {
    let text = "\u{feff}// Mine\r\nRecipe(\r\n\tversion: 1, /* lucky */ seed: 7, // too\r\n) // end";
    assert_eq!(text.parse::<Recipe>().unwrap(), Recipe::default().seed(7));
}

#[test]
fn a_recipe_opens_in_utf_16_and_with_any_line_ends() {
    let sandbox = Sandbox::with_images(1);
    for text in ["\u{feff}// Größe\r\n(version: 1, seed: 7)", "// Mine\r(version: 1, seed: 7)"] {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            fs::write(sandbox.path("r.ron"), Vec::from_iter(text.encode_utf16().flat_map(bytes))).unwrap();
            assert_eq!(Recipe::load(sandbox.path("r.ron")).unwrap(), Recipe::default().seed(7));
        }
    }
}

#[test]
fn a_fault_gets_its_line_and_an_unknown_name_the_nearest_one() {
    let texts = [
        "(\r\n  version: 1,\r\n  pruning: (\r\n    sparsty: 0.9,\r\n  ),\r\n)",
        "(version: 1,\n quantize: ())",
        "(version: 1, pruning: (layers: [(matching: \"a\",\n\n blocks: (2, 2))]))",
        "(version: 1, training: (optimizer: adam))",
        "(version: 1,\n seed: \"one\")",
        "(version: 1, seed: 1,\n seed: 2)",
        "(version: 2, novelty: 1)",
        "(seed: 1)",
        "",
    ];
    insta::assert_snapshot!(texts.map(|text| text.parse::<Recipe>().unwrap_err().to_string()).join("\n"));

    let sandbox = Sandbox::with_images(1);
    fs::write(sandbox.path("typo.ron"), texts[0]).unwrap();
    let finished = sandbox.run("compress model.onnx --recipe typo.ron -o out.onnx");
    assert!(
        finished.code == 2 && finished.stderr.starts_with("error: typo.ron: line 4"),
        "{}",
        finished.stderr
    );
}

#[test]
fn the_printed_recipe_repeats_a_run_byte_for_byte() {
    let sandbox = Sandbox::with_images(32);
    for line in [
        "optimize --opset 19 --shape image=2x1x28x28",
        "prune --hparams target_sparsity=0.3,block_height=2 --skip stem",
        "quantize --data images.npz --weight-bits 5 --keep-float head",
        "compress --data images.npz --sparsity 0.6 --global --epochs 2 --batch-size 8 --lr 3e-4 --no-labels --seed 5",
    ] {
        let recipe = sandbox.text(&format!("{line} model.onnx -o first.onnx --print-recipe"));
        fs::write(sandbox.path("used.ron"), &recipe).unwrap();
        let data = if line.contains("--data") { "--data images.npz" } else { "" };
        let again = sandbox
            .json(&format!("compress model.onnx --recipe used.ron {data} -o again.onnx --print-recipe"));
        assert!(sandbox.same("again.onnx", "first.onnx") && again["recipe"] == recipe, "{line}");
    }
}

#[test]
fn flags_override_the_recipe_and_leave_the_rest() {
    let sandbox = Sandbox::with_images(8);
    let text = r#"(version: 1, seed: 3, pruning: (m_by_n: (2, 4), skip: ["stem"]), training: (epochs: 9))"#;
    fs::write(sandbox.path("base.ron"), text).unwrap();
    let flags = "--sparsity 0.25 --skip head --weight-bits 6 --epochs 0 --print-recipe";
    let used =
        sandbox.text(&format!("compress model.onnx --data images.npz --recipe base.ron {flags} -o out.onnx"));
    let recipe = Recipe::default().seed(3).prune(Pruning::default().sparsity(0.25).skip("stem").skip("head"));
    assert_eq!(used.parse::<Recipe>().unwrap(), recipe.quantize(Scheme::default().weight_bits(6)));
}

#[test]
fn the_example_recipes_run_on_the_example() {
    let sandbox = Sandbox::with_images(8);
    for entry in fs::read_dir(in_project("examples/recipes")).unwrap() {
        fs::copy(entry.unwrap().path(), sandbox.path("example.ron")).unwrap();
        sandbox.text("compress model.onnx --data images.npz --recipe example.ron -o out.onnx");
    }
}

#[test]
fn the_settings_that_a_job_fills_in_are_printed_only_if_they_were_set() {
    let plain = Recipe::default().prune(Pruning::default()).train(Training::default());
    let text = plain.to_ron().unwrap();
    assert!(!text.contains("total_steps") && text.matches("seed").count() == 1, "{text}");

    let set = plain.prune(Pruning::default().total_steps(40)).train(Training::default().seed(7));
    assert_eq!(set.to_ron().unwrap().parse::<Recipe>().unwrap(), set);
}
