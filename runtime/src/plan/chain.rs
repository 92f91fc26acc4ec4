//! Running several kernels on one piece of their tensors at a time.
//!
//! What passes between them then stays in the cache and is never stored whole, and threads meet once for all
//! of them. The pieces follow from shapes alone, so results do not depend on the number of threads.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use regraft_graph::{Graph, NodeId, Tensor};
use regraft_kernels::{Scratch, on_this_thread, pieces};

use super::execute::fault;
use super::stage::Stage;
use super::{Buffers, Hooks};
use crate::Result;
use crate::tuned::Kernel;

/// Kernels that run together. A chain's values are numbered: first its step's inputs, and then the output of each link.
pub(super) struct Chain {
    pub links: Vec<Link>,
    /// How many parts there are, and how many of them make a piece.
    pub parts: usize,
    pub size: usize,
}

pub(super) struct Link {
    pub node: Option<NodeId>,
    pub stage: Stage,
    pub inputs: Vec<usize>,
    /// Whether its output is one of the step's.
    pub kept: bool,
    /// The values that no later link reads.
    pub frees: Vec<usize>,
}

/// One piece of a value.
enum Piece<'a> {
    Lent(&'a [f32]),
    Own(Scratch),
}

impl Piece<'_> {
    fn floats(&self) -> &[f32] {
        match self {
            Self::Lent(floats) => floats,
            Self::Own(floats) => floats,
        }
    }
}

impl Chain {
    /// The outputs of the links that are kept.
    pub fn run(
        &self,
        graph: &Graph,
        inputs: &[&[f32]],
        buffers: &mut Buffers,
        hooks: &mut Hooks,
    ) -> Result<Vec<Tensor>> {
        let started = Instant::now();
        let (mut kernels, mut times) = (Vec::new(), Vec::new());
        for Link { node, stage, inputs: own, .. } in &self.links {
            let (node, started) = (node.map(|node| graph.node(node)).transpose()?, Instant::now());
            let settings: Vec<_> = own[..stage.settings].iter().map(|&input| inputs[input]).collect();
            kernels.push((stage.prepare)(&settings).map_err(|cause| fault(node, cause))?);
            times.push(started.elapsed());
        }

        let pieces: Vec<_> = pieces(0..self.parts, self.size).collect();
        let kept = || self.links.iter().filter(|link| link.kept).map(|link| &link.stage);
        let len = |stage: &Stage| stage.len() * stage.cut.merge.map_or(1, |_| pieces.len());
        let mut wholes: Vec<_> = kept().map(|stage| buffers.take(len(stage))).collect();
        let mut tasks: Vec<_> = pieces.iter().map(|piece| (piece.clone(), Vec::new())).collect();
        for (stage, whole) in kept().zip(&mut wholes) {
            let size = stage.cut.merge.map_or(stage.len() / self.parts * self.size, |_| stage.len());
            tasks.iter_mut().zip(whole.chunks_mut(size)).for_each(|((_, outs), out)| outs.push(out));
        }
        let enough = pieces.len() >= 2 * rayon::current_num_threads();
        let spent = tasks.into_par_iter().with_max_len(1).map(|(piece, outs)| {
            let run = || self.run_piece(&kernels, inputs, piece, outs);
            if enough { on_this_thread(run) } else { run() }
        });
        for spent in spent.collect::<Vec<_>>() {
            times.iter_mut().zip(spent).for_each(|(time, spent)| *time += spent);
        }

        let shares: Vec<_> = pieces.iter().map(|piece| piece.len() as f64 / self.parts as f64).collect();
        let outputs = kept().zip(wholes).map(|(stage, mut whole)| {
            if let Some(merge) = stage.cut.merge {
                let pieces = std::mem::replace(&mut whole, buffers.take(stage.len()));
                merge.apply(&pieces, &shares, &mut whole);
                buffers.keep(pieces.into_parts().0);
            }
            Buffers::tensor(&stage.shape, whole)
        });
        let outputs = outputs.collect();
        if let Some(profile) = &mut hooks.profile {
            let busy = times.iter().sum::<Duration>().max(Duration::from_nanos(1));
            let scale = started.elapsed().div_duration_f64(busy);
            for (link, time) in self.links.iter().zip(times) {
                profile.add(link.node.map(|node| graph.node(node)).transpose()?, time.mul_f64(scale));
            }
        }
        Ok(outputs)
    }

    /// Fills `outs`, one for each link that is kept, and returns the time of every link.
    fn run_piece(
        &self,
        kernels: &[Arc<Kernel>],
        inputs: &[&[f32]],
        piece: Range<usize>,
        outs: Vec<&mut [f32]>,
    ) -> Vec<Duration> {
        let within = |len: usize| len / self.parts * piece.start..len / self.parts * piece.end;
        let mut values: Vec<_> =
            inputs.iter().map(|input| Piece::Lent(&input[within(input.len())])).collect();
        let (mut outs, mut clock) = (outs.into_iter(), Instant::now());
        let times =
            self.links.iter().zip(kernels).map(|(Link { stage, inputs, kept, frees, .. }, kernel)| {
                let reads: Vec<_> =
                    inputs[stage.settings..].iter().map(|&input| values[input].floats()).collect();
                let output = if let Some(out) = kept.then(|| outs.next()).flatten() {
                    stage.apply(kernel, &reads, out);
                    Piece::Lent(out)
                } else {
                    let mut out = Scratch::new(within(stage.len()).len());
                    stage.apply(kernel, &reads, &mut out);
                    Piece::Own(out)
                };
                values.push(output);
                frees.iter().for_each(|&value| values[value] = Piece::Lent(&[]));
                let started = std::mem::replace(&mut clock, Instant::now());
                clock - started
            });
        times.collect()
    }
}
