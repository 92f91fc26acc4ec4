"""TensorBoard's own reader opens what regraft logs. It runs the programs that `cargo test` has built."""

import json
import tempfile
import unittest

from programs import run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def scalars(events: EventAccumulator, tag: str) -> dict[int, float]:
    return {event.step: event.value for event in events.Scalars(tag)}


class EventFiles(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def test_a_pruning_run_logs_what_it_reports(self) -> None:
        line = "prune examples/fashion/model.onnx --data examples/fashion/images.npz --json"
        line += " --sparsity 0.5 --epochs 1"
        output = run("regraft", *line.split(), "-o", f"{self.folder}/out.onnx", "--logdir", self.folder)
        [epoch] = json.loads(output)["epochs"]
        events = EventAccumulator(self.folder).Reload()

        losses = scalars(events, "loss")
        self.assertEqual(list(losses), list(range(1, 26)))
        self.assertAlmostEqual(sum(losses.values()) / 25, epoch["loss"], places=5)
        self.assertAlmostEqual(scalars(events, "accuracy")[25], epoch["top1"], places=4)
        sparsity = scalars(events, "model_pruning_summaries/head.weight/mask/sparsity")
        self.assertEqual(sparsity, {1: 0.0, 25: 0.5})
        self.assertGreater(scalars(events, "head.weight/weight_norm")[25], 0)

        self.assertTrue(events.Tags()["histograms"])
        for tag in events.Tags()["histograms"]:
            histogram = events.Histograms(tag)[-1].histogram_value
            self.assertEqual((histogram.min, sum(histogram.bucket)), (0, histogram.num))
            zeros = histogram.bucket[histogram.bucket_limit.index(1e-12)]
            fraction = scalars(events, tag.replace("/activation", "/fraction_of_zero_values"))[25]
            self.assertAlmostEqual(zeros / histogram.num, fraction, places=5)

    def test_wide_and_deep_learns_while_it_is_pruned(self) -> None:
        run("examples/wide_and_deep", self.folder)
        events = EventAccumulator(self.folder).Reload()

        self.assertGreater(scalars(events, "accuracy")[512], 85)
        sparsity = scalars(events, "model_pruning_summaries/deep_model/dnn_hidden_2/dense/mask/sparsity")
        self.assertAlmostEqual(sparsity[512], 0.8, places=5)
        self.assertEqual(len(events.Tags()["histograms"]), 5)
