//! The commands that look at a model and leave it as it is.

use clap::Args;
use serde::Deserialize;
use serde_json::json;

use super::settings::{ImageSettings, NonNegative};
use super::{Answer, Context, print};
use crate::{Data, Graph, Interpreter, Result, Summary, Tensors, Tolerance, nan};

/// The size of an open batch in the made-up inputs of `compare`.
const RANDOM_BATCH: usize = 2;

#[derive(Args, Deserialize)]
pub struct RunSettings {
    /// Save this value in place of the outputs (repeatable)
    #[arg(long, value_name = "NAME")]
    output: Vec<String>,
    /// Also save NAME.grad, the gradient of Σ output·seed; an output's seed is the array OUTPUT.grad in X, or ones (repeatable)
    #[arg(long, value_name = "NAME")]
    grad: Vec<String>,
}

#[derive(Args, Deserialize)]
pub struct CompareSettings {
    /// Also compare the inputs' gradients; an output's seed is the array OUTPUT.grad in X, or random
    #[arg(long)]
    grad: bool,
    /// The absolute error allowed [default: 0.0001]
    #[arg(long)]
    atol: Option<NonNegative>,
    /// The error allowed on top of that, as a share of A's value [default: 0.001]
    #[arg(long)]
    rtol: Option<NonNegative>,
}

impl Context<'_> {
    /// The inputs of one run: those in `data`, or else seeded random ones. A NaN in them is warned of.
    pub fn feeds(&self, graph: &Graph, data: Option<&Data>, batch: usize) -> Result<Tensors> {
        let Some(data) = data else { return Ok(crate::random_inputs(graph, batch, self.general.seed())?) };
        let (feeds, file) = (data.feeds(graph)?, data.path().unwrap_or("inputs".as_ref()));
        let nan = feeds.iter().find_map(|(name, tensor)| nan::in_tensor(name, tensor));
        self.warn_of_nan(&file.to_string_lossy(), nan);
        Ok(feeds)
    }

    pub fn run(&self, mut graph: Graph, data: &Data, settings: RunSettings) -> Result<Tensors> {
        let RunSettings { output: mut names, grad } = settings;
        let mut feeds = self.feeds(&graph, Some(data), 1)?;
        if names.is_empty() {
            names.extend(graph.outputs().map(|output| output.name.to_owned()));
        }
        if !grad.is_empty() {
            feeds.extend(seeds(&graph, data)?.into_iter().map(|(name, seed)| (format!("{name}.seed"), seed)));
            names.extend(grad.iter().map(|name| format!("{name}.grad")));
            let floats = graph.outputs().filter(|output| output.value.fact().dtype().is_float());
            graph = crate::gradients(&graph, &floats.map(|output| output.name).collect::<Vec<_>>(), &grad)?;
        }
        Ok(Interpreter::new(&graph).fetch(&feeds, &names)?)
    }

    /// Also returns whether the two agree.
    pub fn compare(
        &self,
        a: &Graph,
        b: &Graph,
        data: Option<&Data>,
        settings: CompareSettings,
    ) -> Result<(Answer, bool)> {
        let mut tolerance = Tolerance::default();
        if let Some(NonNegative(atol)) = settings.atol {
            tolerance = tolerance.atol(atol);
        }
        if let Some(NonNegative(rtol)) = settings.rtol {
            tolerance = tolerance.rtol(rtol);
        }
        let feeds = self.feeds(a, data, RANDOM_BATCH)?;
        let comparison = if settings.grad {
            let seeds = data.map(|data| seeds(a, data)).transpose()?.unwrap_or_default();
            crate::compare_gradients(a, b, &feeds, &seeds, self.general.seed(), tolerance)?
        } else {
            crate::compare(a, b, &feeds, tolerance)?
        };
        let equal = comparison.agrees();
        let json = json!({ "equal": equal, "outputs": comparison.outputs, "first": comparison.first });
        Ok((Answer::new(&json, print::comparison(&comparison)), equal))
    }

    pub fn evaluate(&self, graph: &Graph, data: Data, images: &ImageSettings) -> Result<Answer> {
        let accuracy = crate::evaluate(graph, &images.prepare(data)?.samples(graph)?, self.observer)?;
        Ok(Answer::new(&accuracy, format!("top-1 {:.2}% on {} samples", accuracy.top1, accuracy.samples)))
    }
}

pub fn inspect(graph: &Graph, with_listing: bool) -> Answer {
    let summary = Summary::of(graph);
    let (mut json, mut text) = (json!(summary), print::summary(&summary));
    if with_listing {
        let listing = graph.to_string();
        text = format!("{text}\n{listing}");
        json["listing"] = listing.into();
    }
    Answer::new(&json, text)
}

/// The gradients that `data` gives for outputs, by the outputs' names.
fn seeds(graph: &Graph, data: &Data) -> Result<Tensors> {
    let mut gradients = Tensors::new();
    for output in graph.outputs() {
        if let Some(gradient) = data.array(&format!("{}.grad", output.name))? {
            gradients.insert(output.name.to_owned(), gradient.cast(output.value.fact().dtype())?);
        }
    }
    Ok(gradients)
}
