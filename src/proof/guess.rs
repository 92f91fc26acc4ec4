//! Inputs for a region of a graph, whose shapes may be known in part or not at all.

use std::collections::HashMap;

use crate::{Builder, DType, Dim, Fact, Graph, Tensor, Tensors, Value, random_inputs};

/// The sizes to try for an open axis. Small ones are quick, and some windows need large ones.
const SIZES: [usize; 4] = [7, 16, 64, 1];
const RANKS: [usize; 5] = [4, 2, 3, 5, 1];
const MOST_GUESSES: usize = 400;

/// One way to fill in what is not known of shapes.
#[derive(Clone, Copy)]
struct Guess {
    rank: usize,
    size: usize,
    channels: usize,
    channels_last: bool,
}

/// Inputs to try on `region`, the likeliest first. They agree with all that `whole` knows of those values.
pub(super) fn guesses<'g>(region: &'g Graph, whole: &'g Graph, seed: u64) -> impl Iterator<Item = Tensors> {
    let inputs = region.inputs().filter(|input| input.stored().is_none());
    let facts: Vec<_> =
        inputs.map(|input| (input.name(), whole.value(input.id()).unwrap_or(input).fact())).collect();
    let float = region.values().map(|value| value.fact().dtype()).find(|dtype| dtype.is_float());

    let ranks = if facts.iter().all(|(_, fact)| fact.rank().is_some()) { &RANKS[..1] } else { &RANKS };
    let mut all = Vec::new();
    for size in SIZES {
        for channels in [size].into_iter().chain(channel_counts(region)) {
            for channels_last in [false, true] {
                all.extend(ranks.iter().map(|&rank| Guess { rank, size, channels, channels_last }));
            }
        }
    }
    let mut tried = Vec::new();
    all.into_iter().take(MOST_GUESSES).filter_map(move |guess| {
        let mut names = HashMap::new();
        let filled = facts.iter().map(|(_, fact)| guess.fill(fact, float.unwrap_or(DType::F32), &mut names));
        let filled = filled.collect::<Option<Vec<_>>>().filter(|filled| !tried.contains(filled))?;
        tried.push(filled.clone());
        make_up(facts.iter().map(|&(name, _)| name).zip(filled), seed)
    })
}

/// The numbers of channels that the region's weights may want.
fn channel_counts(region: &Graph) -> Vec<usize> {
    let mut counts = Vec::new();
    for node in region.nodes() {
        let groups = node.op().int("group").and_then(|groups| usize::try_from(groups).ok()).unwrap_or(1);
        for weight in node.inputs().flatten().filter_map(Value::constant) {
            let sizes = weight.shape().iter().take(2).rev();
            counts.extend(sizes.flat_map(|&size| [size.saturating_mul(groups), size]));
        }
    }
    counts
}

impl Guess {
    /// `fact` with numbers for its dims, and for its elements if they are sizes. A name keeps its first number.
    fn fill(self, fact: &Fact, float: DType, names: &mut HashMap<String, i64>) -> Option<Fact> {
        let open = vec![Dim::Unknown; self.rank];
        let dims = fact.shape().unwrap_or(&open);
        let mut number = |dim: &Dim, wish: usize| {
            dim.evaluate(|name| *names.entry(name.to_owned()).or_insert(wish as i64))
        };
        let sizes = dims.iter().enumerate().map(|(axis, dim)| {
            let wish = match axis {
                _ if axis == if self.channels_last { dims.len() - 1 } else { 1 } => self.channels,
                0 => 2,
                _ => self.size,
            };
            number(dim, wish).map_or(Some(wish), |size| size.try_into().ok())
        });
        let sizes = sizes.collect::<Option<Vec<usize>>>()?;
        // A rule may rest on the elements that are known, though others are not.
        let elements = fact.elements().filter(|all| all.iter().any(|dim| *dim != Dim::Unknown)).map(|all| {
            all.iter()
                .map(|dim| number(dim, self.size).unwrap_or(self.size as i64).into())
                .collect::<Vec<i128>>()
        });
        Some(match (elements, fact.dtype()) {
            (Some(elements), dtype) => Tensor::from_ints(dtype, &sizes, &elements).ok()?.into(),
            (None, DType::Unknown) => Fact::new(float, sizes),
            (None, dtype) => Fact::new(dtype, sizes),
        })
    }
}

fn make_up<'n>(facts: impl Iterator<Item = (&'n str, Fact)>, seed: u64) -> Option<Tensors> {
    let (open, mut known) = (Builder::new(), Tensors::new());
    for (name, fact) in facts {
        match fact.constant() {
            Some(tensor) => drop(known.insert(name.to_owned(), tensor.clone())),
            None => drop(open.input(name, fact)),
        }
    }
    known.extend(random_inputs(&open.finish().ok()?, 1, seed).ok()?);
    Some(known)
}
