"""Fitting and predicting with aeon's MiniRocket classifier, without the time of Numba's compilation."""

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from common import THREADS, Array, measure_min_time, read_array, write_array
from threadpoolctl import threadpool_limits

# MiniRocket's kernels have 9 taps, so shorter series are padded with zeros.
MIN_LENGTH = 9


def read_series(name: str) -> Array:
    """Read series as samples × channels × frames."""
    series = read_array(name).swapaxes(1, 2)
    padding = max(0, MIN_LENGTH - series.shape[2])
    return np.ascontiguousarray(np.pad(series, ((0, 0), (0, 0), (0, padding))))


def fit_and_predict(train: Array, classes: Array, test: Array) -> Array:
    """The predicted class of each test series."""
    classifier = MiniRocketClassifier(n_jobs=THREADS, random_state=0)
    predictions: Array = classifier.fit(train, classes).predict(test)
    return predictions


train, classes, test = read_series("train"), read_array("classes"), read_series("test")
with threadpool_limits(THREADS):
    fit_and_predict(train[:4], np.arange(4) % 2, test[:4])
    predictions, seconds = measure_min_time(lambda: fit_and_predict(train, classes, test))
write_array("predictions", predictions.astype(np.int64))
print(seconds)
