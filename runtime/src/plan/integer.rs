//! Lowering a node between quantizers to an integer kernel.
//!
//! The steps that make floats of its inputs and of its result are there too, and are dropped if nothing reads them.

use regraft_graph::{Node, OpKind, Value};
use regraft_kernels::{ByteGrid, ByteOutput, WORD};

use super::lower::Lowering;
use super::stage::Stage;
use super::{Action, Slot};
use crate::tuned::integer::{self, Operands};
use crate::tuned::{ByteLevels, CallSite, Layout, Rounded, Tuned};

/// The nodes after a layer that its kernel takes on, up to the value that is `rounded` to `grid`.
struct Ending<'a> {
    fused: Vec<Node<'a>>,
    rounded: Rounded<'a>,
    grid: ByteGrid,
    output: ByteOutput,
    clamp: Option<(f32, f32)>,
    residual: Option<Rounded<'a>>,
}

impl<'a> Lowering<'a> {
    pub(super) fn integer(&mut self, node: Node<'a>) -> Option<()> {
        let activations = match node.kind() {
            OpKind::Add => 2,
            OpKind::Conv | OpKind::Gemm | OpKind::MatMul | OpKind::MaxPool if node.outputs().len() == 1 => 1,
            _ => return None,
        };
        let inputs =
            (0..activations).map(|slot| self.rounded(node.input(slot)?)).collect::<Option<Vec<_>>>()?;
        let is_own = |value| !self.analysis.is_overridden(value);
        node.inputs().skip(activations).flatten().all(is_own).then_some(())?;

        let (result, call) = (node.output(0)?, self.analysis.call(node));
        let shape = self.shape_of(result)?;
        let layouts = Vec::from_iter(inputs.iter().map(|input| self.layout(input.value)));
        let grids = Vec::from_iter(inputs.iter().map(|input| input.grid));
        let site = CallSite { call: &call, layouts: &layouts, shape: &shape, weight: None };
        let levels =
            node.input(1).filter(|weight| self.plan.mode.keeps(weight.fact())).and_then(ByteLevels::of);
        let weight = levels.as_ref().and_then(|own| Some((own, self.analysis.fact(own.source).constant()?)));
        let select = |output| integer::select(&site, Operands { inputs: &grids, weight, output });

        let ending = self.ending(result, *node.kind() != OpKind::MaxPool);
        let mut endings = [ending.as_ref().and_then(|own| self.with_sum(own)), ending].into_iter().flatten();
        let Some((tuned, ending)) = endings.find_map(|own| Some((select(own.output)?, own))) else {
            let tuned = select(ByteOutput::Floats)?;
            let slots = Vec::from_iter(inputs.iter().map(|input| self.operand(input, tuned.layout)));
            return self.store(node, result, tuned, slots, 0);
        };

        let (layout, Ending { rounded, grid, clamp, residual, fused, .. }) = (tuned.layout, ending);
        let slots = Vec::from_iter(inputs.iter().chain(&residual).map(|input| self.operand(input, layout)));
        let mut stage = self.stage(tuned, &rounded);
        (stage.clamp, stage.residual) = (clamp, residual.is_some());
        let words = self.words_of(node, &rounded, (stage, layout), slots);
        let floats = self.place(rounded.value, layout);
        let stage = Stage::new(integer::dequantizing(grid, &shape, layout), shape);
        self.push(rounded.value.producer(), Action::Tuned(stage), vec![words], vec![floats]);
        fused.into_iter().for_each(|node| _ = self.fuse(node));
        Some(())
    }

    /// The rounding that alone reads `value`, perhaps behind a clip.
    fn ending(&self, value: Value<'a>, may_clip: bool) -> Option<Ending<'a>> {
        let (clip, clamp) = self.clamp_after(value).filter(|_| may_clip).unzip();
        let source = clip.map_or(Some(value), |clip| clip.output(0))?;
        let next = |value| self.analysis.sole_reader(value)?.output(0);
        let levels = next(source)?;
        let rounded = self.rounded(levels).or_else(|| self.rounded(next(levels)?))?;
        let grid = rounded.grid.filter(|_| rounded.source == source)?;
        let fused = [clip, Some(rounded.quantizer), rounded.value.producer()].into_iter().flatten().collect();
        Some(Ending { rounded, grid, output: ByteOutput::Words(grid), clamp, residual: None, fused })
    }

    /// `own` up to the end of an Add that alone reads it, if the other operand is alike and computed already.
    fn with_sum(&self, own: &Ending<'a>) -> Option<Ending<'a>> {
        let (add, other) = self.residual_after(own.rounded.value).filter(|_| own.clamp.is_none())?;
        let residual = self.rounded(other)?;
        let sum = self.ending(add.output(0)?, true)?;
        Some(Ending {
            output: ByteOutput::Sum([own.grid, residual.grid?, sum.grid]),
            residual: Some(residual),
            fused: [&own.fused, &[add][..], &sum.fused].concat(),
            ..sum
        })
    }

    /// How `value` is rounded, if this plan does that, and by the graph's own grid.
    fn rounded(&self, value: Value<'a>) -> Option<Rounded<'a>> {
        let rounded = Rounded::of(value)?;
        let quantizers = [value.producer()?, rounded.quantizer];
        let is_own = |setting| rounded.grid.is_none() || !self.analysis.is_overridden(setting);
        let is_as_written = quantizers.iter().all(|node| {
            self.analysis.runs(*node)
                && node.inputs().skip(1).flatten().all(is_own)
                && node.outputs().flatten().all(|own| !self.analysis.is_fed(own))
        });
        self.shape_of(value).filter(|_| is_as_written).map(|_| rounded)
    }

    /// The slot with the words of `input`, or with its source's floats if its grid follows from those.
    fn operand(&mut self, input: &Rounded<'a>, layout: Layout) -> Slot {
        let Some(grid) = input.grid else { return self.elements(input.source, layout) };
        if let Some(&words) = self.words.get(&(input.levels.id(), layout)) {
            return words;
        }
        // Rounding twice changes nothing, and the source may be inside an integer kernel.
        let floats = if self.is_placed(input.source) { input.source } else { input.value };
        let floats = self.elements(floats, layout);
        let quantizing = integer::quantizing(grid, &self.shape(input), layout);
        self.words_of(input.quantizer, input, (self.stage(quantizing, input), layout), vec![floats])
    }

    /// The stage that writes the words of `rounded`.
    fn stage(&self, tuned: Tuned, rounded: &Rounded<'a>) -> Stage {
        let shape = integer::words(&self.shape(rounded), tuned.layout);
        let stage = Stage::new(tuned, shape);
        // Pieces are cut as for floats, since the sums are as large as those.
        Stage { longest: stage.longest * WORD, ..stage }
    }

    /// Adds the step that gives the words of `rounded`, and returns their slot.
    fn words_of(
        &mut self,
        node: Node,
        rounded: &Rounded<'a>,
        (stage, layout): (Stage, Layout),
        inputs: Vec<Slot>,
    ) -> Slot {
        let words = self.new_slot();
        self.push(Some(node), Action::Tuned(stage), inputs, vec![words]);
        self.words.insert((rounded.levels.id(), layout), words);
        words
    }

    fn shape(&self, rounded: &Rounded<'a>) -> Vec<usize> {
        self.analysis.fact(rounded.value).sizes().unwrap_or_default()
    }
}
