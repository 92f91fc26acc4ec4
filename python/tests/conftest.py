from pathlib import Path

import numpy as np
import pytest
import regraft

FASHION = Path(__file__).parents[2] / "examples" / "fashion"


@pytest.fixture(scope="session")
def fashion():
    return FASHION


@pytest.fixture(scope="session")
def model():
    return regraft.load(FASHION / "model.onnx")


@pytest.fixture(scope="session")
def images():
    with np.load(FASHION / "images.npz") as arrays:
        return dict(arrays)


@pytest.fixture(scope="session")
def data(images):
    return {name: array[:64] for name, array in images.items()}
