//! Logging a training run.

use regraft_graph::Graph;
use regraft_passes::summaries::summarize_layers;
use regraft_runtime::Interpreter;

use super::{EventFile, Summaries};
use crate::data::Batch;
use crate::{Epoch, Observer, Result, Trainer, Training};

/// The steps between the graph's summaries in an event file. Their histograms cost several steps.
const INTERVAL: usize = 100;

/// Computes summaries in runs of their own, so that logging cannot change what is trained.
pub(crate) struct Logger<'a> {
    interpreter: Interpreter,
    file: Option<EventFile>,
    show_every: Option<usize>,
    observer: &'a dyn Observer,
}

impl<'a> Logger<'a> {
    /// None unless the settings ask for summaries.
    pub fn new(graph: &Graph, settings: &Training, observer: &'a dyn Observer) -> Result<Option<Self>> {
        if settings.logdir.is_none() && settings.show_summaries.is_none() {
            return Ok(None);
        }
        let mut graph = graph.copy();
        summarize_layers(&mut graph)?;
        let file = settings.logdir.as_ref().map(EventFile::create).transpose()?;
        let interpreter = Interpreter::new(&graph);
        Ok(Some(Self { interpreter, file, show_every: settings.show_summaries, observer }))
    }

    /// Logs the step that has just trained on `batch`, and the epoch if it has ended one.
    pub fn log(
        &mut self,
        trainer: &mut Trainer,
        batch: &Batch,
        loss: f32,
        ended: Option<&Epoch>,
    ) -> Result<()> {
        let step = trainer.step;
        let shown = self.show_every.is_some_and(|every| step.is_multiple_of(every));
        let written = self.file.is_some() && (step % INTERVAL == 1 || ended.is_some());
        let mut summaries = Summaries::default();
        if shown || written {
            let run = self.interpreter.with().state(&mut trainer.state, &[]);
            summaries =
                Summaries::of(&run.fetch(&Summaries::tags(self.interpreter.graph())).run(&batch.inputs)?)?;
        }
        summaries = summaries.scalar("loss", loss);
        let Epoch { top1, agreement, .. } = ended.cloned().unwrap_or_default();
        for (tag, percent) in [("accuracy", top1), ("agreement", agreement)] {
            summaries.scalars.extend(percent.map(|percent| (tag.to_owned(), percent as f32)));
        }
        if shown {
            self.observer.summaries(step as u64, &summaries);
        }
        self.file.as_mut().map_or(Ok(()), |file| file.write(step as u64, &summaries))
    }
}
