"""The temporal encoder and timelines."""

import numpy as np
from numpy.typing import NDArray

from subspace_methods import SetClassifier


def generate_tone(frequency: float, length: int, phase: float = 0.0) -> NDArray[np.float64]:
    angles = frequency * np.arange(length) + phase
    return np.column_stack([np.sin(angles), np.cos(angles), np.sin(2 * angles)])


def test_timeline_has_the_training_labels_and_covers_the_recording() -> None:
    series = [generate_tone(frequency, 40, phase) for frequency in (0.3, 0.9) for phase in range(6)]
    classifier = SetClassifier(method="temporal").fit(series, [7] * 6 + [9] * 6)
    recording = np.vstack([generate_tone(0.9, 200), generate_tone(0.3, 200)])
    [segments] = classifier.predict_timeline([recording], stride=50)
    assert [segment[:3] for segment in segments] == [(0, 200, 9), (200, 400, 7)]
