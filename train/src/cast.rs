//! What running a model tells of where float16 is safe.

use regraft_graph::{DType, Graph, Node, Value};
use regraft_passes::{Kept, Magnitudes, narrow, narrow_all_but};
use regraft_runtime::{Interpreter, Tensors};

use crate::calibrate::watch;
use crate::data::Samples;
use crate::{Computable, Observer, Probe, Progress, Result};

/// Float16 leaves most models far above this. One that is below has nodes to blame.
const GOOD_DB: f64 = 36.0;

/// To repair a result that is not below this, at most this share of the nodes stays in float32, and only to leave this share of the noise.
const FAIR_DB: f64 = 25.0;
const MOST_REPAIRED: f64 = 0.3;
const MOST_NOISE_AFTER_REPAIR: f64 = 0.5;

/// How often the region that does most damage is cut in two.
const SPLITS: usize = 24;

const LOSES: &str = "float16 loses too much there";

fn watched(graph: &Graph) -> Vec<String> {
    let computable = Computable::of(graph);
    let is_watched = |value: &Value| {
        value.fact().dtype() == DType::F32
            && !value.is_static()
            && value.uses() > 0
            && computable.contains(value.name())
    };
    graph.values().filter(is_watched).map(|value| value.name().to_owned()).collect()
}

/// How large the values of `graph` get on `samples`.
pub fn magnitudes(graph: &Graph, samples: &Samples, observer: &dyn Observer) -> Result<Magnitudes> {
    let mut seen = Magnitudes::default();
    seen.are_real = true;
    watch(graph, samples, &watched(graph), observer, |name, value| seen.add(name, value.unordered))?;
    Ok(seen)
}

/// The same on made-up `inputs`, as far as the graph runs on those.
pub fn made_up_magnitudes(graph: &Graph, inputs: &Tensors) -> Magnitudes {
    let (mut seen, interpreter) = (Magnitudes::default(), Interpreter::lean(graph));
    _ = interpreter
        .with()
        .fetch(&[""; 0])
        .watch(&watched(graph), |name, tensor| seen.add(name, tensor))
        .run(inputs);
    seen
}

/// A float32 graph, and the nodes that stay so whatever else does.
pub struct Narrowing<'g> {
    /// The graph.
    pub float: &'g Graph,
    /// Those nodes.
    pub kept: Kept,
}

impl<'g> Narrowing<'g> {
    /// Those nodes and these too.
    pub fn with(&self, nodes: impl IntoIterator<Item = Node<'g>>) -> Kept {
        let mut kept = self.kept.clone();
        nodes.into_iter().for_each(|node| kept.insert(node.id(), LOSES));
        kept
    }

    fn noise(&self, also_kept: &[Node<'g>], probe: &Probe) -> Result<f64> {
        let mut graph = self.float.copy();
        narrow(&mut graph, &self.with(also_kept.iter().copied()))?;
        probe.noise(&graph)
    }

    /// The other nodes in runs of neighbours, those first that do the most damage for their length.
    pub fn ranked_regions(&self, probe: &Probe, observer: &dyn Observer) -> Result<Vec<Vec<Node<'g>>>> {
        let (nodes, few) = (self.kept.others(self.float), probe.for_tries(self.float, 2 * SPLITS)?);
        let mut regions = vec![(0..nodes.len(), 1.0)];
        for done in 1..=SPLITS {
            let long = regions.iter().enumerate().filter(|(_, (region, _))| region.len() > 1);
            let Some((worst, _)) = long.max_by(|a, b| f64::total_cmp(&a.1.1, &b.1.1)) else { break };
            let (region, _) = regions.swap_remove(worst);
            let middle = region.start.midpoint(region.end);
            for half in [region.start..middle, middle..region.end] {
                let (mut graph, others) =
                    (self.float.copy(), nodes[..half.start].iter().chain(&nodes[half.end..]));
                narrow_all_but(&mut graph, &self.with(others.copied()))?;
                regions.push((half, few.noise(&graph)?));
            }
            Progress::new("sensitivity", done, SPLITS).report(observer)?;
        }
        regions.sort_by(|a, b| (b.1 / b.0.len() as f64).total_cmp(&(a.1 / a.0.len() as f64)));
        Ok(regions
            .into_iter()
            .map(|(region, _)| nodes[region].to_vec())
            .filter(|own| !own.is_empty())
            .collect())
    }

    /// What is to stay in float32 so that the result is good, if a few more nodes can make it that, or much better.
    pub fn repair(&self, probe: &Probe, observer: &dyn Observer) -> Result<Kept> {
        let ([good, fair], mut least) =
            ([GOOD_DB, FAIR_DB].map(|db| 10f64.powf(-db / 10.0)), self.noise(&[], probe)?);
        let (mut tried, mut best) = (Vec::new(), 0);
        if least > good {
            let most = MOST_REPAIRED * self.kept.others(self.float).len() as f64;
            for region in self.ranked_regions(probe, observer)? {
                if least <= good
                    || (least <= fair && !tried.is_empty() && (tried.len() + region.len()) as f64 > most)
                {
                    break;
                }
                tried.extend(region);
                let noise = self.noise(&tried, probe)?;
                if noise <= good.max(MOST_NOISE_AFTER_REPAIR * least) {
                    (least, best) = (noise, tried.len());
                }
            }
        }
        Ok(self.with(tried.into_iter().take(best)))
    }
}
