"""The bundled data, and small generated sets."""

import csv
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parents[3] / "fixtures"


def read_manifest(name, split):
    with open(FIXTURES / name / f"{split}.csv") as file:
        return np.load(FIXTURES / name / f"{split}.npy"), list(csv.DictReader(file))


def load_utterances(split):
    frames, rows = read_manifest("japanese-vowels", split)
    keys = [(row["label"], row["set"]) for row in rows]
    starts = [index for index, key in enumerate(keys) if index == 0 or key != keys[index - 1]]
    return np.split(frames, starts[1:]), np.array([keys[start][0] for start in starts])


def load_images(split, count):
    pixels, rows = read_manifest("fashion-mnist", split)
    return pixels[:count], np.array([row["label"] for row in rows[:count]])


@pytest.fixture(scope="session")
def vowels():
    """Training sets and labels, then test sets and labels."""
    return *load_utterances("train"), *load_utterances("test")


@pytest.fixture(scope="session")
def fashion():
    return *load_images("train", 300), *load_images("test", 100)


def generate_sets(classes, sets_per_class, frames=8, feature_count=32, seed=0):
    """Sets near a three-dimensional subspace of their class. The seed changes the sets, not the classes."""
    bases = np.random.default_rng(0).standard_normal((classes, 3, feature_count), np.float32)
    rng, labels = np.random.default_rng(1 + seed), np.tile(np.arange(classes), sets_per_class)
    sets = rng.standard_normal((len(labels), frames, 3), np.float32) @ bases[labels]
    return sets + 0.3 * rng.standard_normal(sets.shape, np.float32), labels


def generate_bases(sets, rank, feature_count, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((sets, feature_count, rank))
    return np.linalg.qr(vectors)[0].transpose(0, 2, 1)
