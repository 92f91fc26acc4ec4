//! The step that removes channels.

use regraft_passes::Channels;
use regraft_train::{channel_scores, refit, refresh_batch_norms, shuffled};

use super::Work;
use crate::{Graph, Observer, OpKind, Pruning, Result, Samples, Silent, TrainError, fidelity};

/// How many samples decide between old and new statistics.
const JUDGES: usize = 256;

impl Work<'_> {
    /// Cuts, checks the cut against masking, and with samples recovers what can be without training.
    pub(super) fn remove_channels(
        &mut self,
        pruning: &Pruning,
        samples: Option<&Samples>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (original, seed) = (self.graph.copy(), self.recipe.seed);
        let channels = Channels::of(&original);
        let scores = match samples.map(|samples| channel_scores(&channels, samples, seed, observer)) {
            None => channels.magnitudes()?,
            Some(Err(TrainError::Run(cause))) => {
                self.verifier
                    .notes
                    .push(format!("Channels were chosen by magnitude, for want of gradients: {cause}."));
                channels.magnitudes()?
            }
            Some(scores) => scores?,
        };
        let removal = channels.choose(pruning, &scores)?;
        self.verifier.accept(&removal.masked()?)?;
        self.graph = removal.cut()?;
        self.verifier.exact("remove-channels", &self.graph)?;

        if let Some(samples) = samples.filter(|_| removal.log.changes() > 0) {
            let samples = shuffled(samples, samples.len(), seed);
            refit(&mut self.graph, &channels, &removal, &samples, observer)?;
            if self.recipe.training.is_none() {
                self.try_new_statistics(&original, &samples)?;
            }
            self.verifier.accept(&self.graph)?;
        }
        self.log.extend(removal.log);
        Ok(())
    }

    /// New statistics mend what refitting could not reach, but also undo its restraint, so they must prove better.
    fn try_new_statistics(&mut self, original: &Graph, samples: &Samples) -> Result<()> {
        if self.graph.nodes().all(|node| *node.kind() != OpKind::BatchNormalization) {
            return Ok(());
        }
        let mut refreshed = self.graph.copy();
        refresh_batch_norms(&mut refreshed, samples)?;
        let [old, new] =
            [&self.graph, &refreshed].map(|graph| fidelity(original, graph, &samples.first(JUDGES), &Silent));
        if new?.sqnr_db > old?.sqnr_db {
            self.graph = refreshed;
            self.log.fired("estimate-statistics", 1);
        }
        Ok(())
    }
}
