"""The models that are timed, and their inputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/fashion"
FASHION = {"fashion-resnet": EXAMPLES / "model.onnx", "fashion-mobilenet": EXAMPLES / "mobilenet.onnx"}
SAMPLES = {
    "resnet18": (3, 224, 224),
    "resnet50": (3, 224, 224),
    "minilm": (128,),
    "ocr-det": (3, 640, 640),
    "ocr-rec": (3, 48, 320),
    **dict.fromkeys(FASHION, (1, 28, 28)),
}


@dataclass(frozen=True)
class Workload:
    """A model at a batch size."""

    name: str
    batch: int

    def __str__(self) -> str:
        return f"{self.name}, batch {self.batch}"

    def model(self, zoo: Path) -> Path:
        """Return the file as it was exported."""
        return FASHION.get(self.name, zoo / f"{self.name}.onnx")

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        """Return random inputs. Sentences have several lengths, as in a real batch."""
        random, shape = np.random.default_rng(0), (self.batch, *SAMPLES[self.name])
        if self.name != "minilm":
            return {
                "x" if self.name.startswith("ocr") else "image": random.standard_normal(shape, np.float32)
            }
        mask = np.arange(shape[1]) < np.linspace(40, shape[1], self.batch)[:, None]
        tokens = random.integers(1000, 20000, shape)
        return {"input_ids": tokens, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * tokens}

    def inputs(self, folder: Path) -> Path:
        """Save the inputs, and return the file."""
        path = folder / f"{self.name}-{self.batch}.npz"
        np.savez(path, allow_pickle=False, **self.arrays())
        return path
