"""Bad arguments raise ValueError or TypeError, with the value found."""

import numpy as np
import pytest
from conftest import generate_bases, generate_sets

from subspace_methods import HSNet, HSNetClassifier, SetClassifier, pairwise_similarity

X, Y = generate_sets(3, 2)
B = generate_bases(2, 3, 8)


@pytest.mark.parametrize(
    ("sets", "error", "message"),
    [
        (X[..., :5], ValueError, r"expecting 32.*\(6, 8, 5\)"),
        ([X[0], X[0].T], ValueError, r"X\[1\]: .*8 values.*32"),
        ([X[0][:0]], ValueError, r"X\[0\]: .*\[0, 32\]"),
        ([X[0], X[0] * np.inf], ValueError, r"X\[1\]: .*inf"),
        (X.astype(float) * 1e300, ValueError, r"X\[0\]: .*inf"),
        (X[0, 0], ValueError, r"\(32,\)"),
        (np.ones((1,) * 40, np.float32), ValueError, "too many axes"),
        (np.ones((1, 2, 16, 16)), ValueError, "found images, expected vectors"),
        ([[[1, 2], [3]]], ValueError, r"X\[0\]: .*inhomogeneous"),
        ([None], ValueError, r"X\[0\] is None"),
        (X * 1j, ValueError, "Complex"),
        (np.ma.masked_less(X, 0), ValueError, "masked"),
        (X.astype(str), TypeError, "not numbers"),
        ("directory", TypeError, "not a str"),
        ({"a": X[0]}, TypeError, "not a dict"),
        (None, ValueError, r"shape \(\)"),
    ],
)
def test_bad_sets(sets, error, message):
    with pytest.raises(error, match=message):
        SetClassifier("msm").fit(X, Y).predict(sets)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y[:4], r"6 samples.*\(4,\)"),
        (np.ones((6, 2)), r"\(6, 2\)"),
        (Y / 2, "continuous"),
        ([1, "1"] * 3, "same name"),
        ([1, 2, None] * 2, r"X\[2\]: the sample has no label"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        SetClassifier("msm").fit(X, labels)


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (SetClassifier("nope"), ValueError, "presets are"),
        (SetClassifier(3), TypeError, "preset's name"),
        (SetClassifier(dimension=3), ValueError, "add a method"),
        (SetClassifier("msm", dimension=-1), ValueError, "dimension=-1"),
        (SetClassifier("msm", dimension=0), ValueError, "at least 1"),
        (SetClassifier("msm", dimension="3"), TypeError, "dimension="),
        (SetClassifier("msm", angles=0), ValueError, "angles is 0"),
        (SetClassifier("pwmsm", band=(5, 2)), ValueError, r"band=\[5, 2\]"),
        (SetClassifier("msm", kernel=float("nan")), ValueError, "kernel=NaN"),
        (SetClassifier("msm", random_state=np.random.default_rng()), TypeError, "random_state"),
        (SetClassifier("msm", recipe="kind = 'sets'"), ValueError, "not both"),
        (SetClassifier(recipe="kind = 'images'"), ValueError, "for images"),
        (HSNet("PCANet", size=(2, 2)), ValueError, "2.2"),
        (HSNetClassifier("PCANet", size=(16, 16), C=-1), ValueError, "-1"),
    ],
)
def test_bad_parameters(estimator, error, message):
    with pytest.raises(error, match=message):
        estimator.fit(X, Y)


def test_huge_numbers_are_capped_or_rejected():
    model = SetClassifier("msm", dimension=2**62, training_dimension=2**62, angles=2**80, pca=2**62).fit(X, Y)
    assert model.search(X, 2**80)[0].shape == (6, 3)
    for estimator in (SetClassifier("mpwmsm", members=2**50), SetClassifier("msm", stack=2**50)):
        with pytest.raises(ValueError, match=str(2**50)):
            estimator.fit(X, Y)
    with pytest.raises(ValueError, match=str(2**31)):
        HSNet("PCANet", size=(2**31, 2**31)).fit(X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((B[0], B), ValueError, r"\(3, 8\) and \(2, 3, 8\)"),
        ((B, B[..., :7]), ValueError, r"\(2, 3, 8\) and \(2, 3, 7\)"),
        ((B * 2, B), ValueError, r"queries\[0\]: the 3 × 8 basis is not orthonormal"),
        ((B, B * np.nan), ValueError, "NaN"),
        ((B * 1j, B), TypeError, "complex"),
        ((B, B, 0), ValueError, "angles is 0"),
        ((B, B, 1.5), TypeError, "expected an integer"),
    ],
)
def test_bad_bases(arguments, error, message):
    with pytest.raises(error, match=message):
        pairwise_similarity(*arguments)


def test_bad_calls():
    model = SetClassifier("msm", calibrate=False).fit(X, Y)
    with pytest.raises(ValueError, match="6 and 2"):
        model.verify(X, X[:2])
    with pytest.raises(ValueError, match=r"\(8, 32\) is ambiguous"):
        model.verify(X[0], X[1])
    with pytest.raises(ValueError, match="0 samples"):
        model.gallery([], [])
    with pytest.raises(ValueError, match=r"\(16, 16\) of one image"):
        HSNet("PCANet", size=(16, 16)).fit(X).transform(np.eye(16))
    with pytest.raises(MemoryError, match=r"\(100000000000000, 3\)"):
        model.class_scores(np.broadcast_to(X[0], (10**14, 8, 32)))
    with pytest.raises(ValueError, match="no class"):
        model.remove(7)
    with pytest.raises(ValueError, match="no threshold"):
        model.identify(X)
    with pytest.raises(ValueError, match=r"X\[\d\]: .*\[1, 32\] is not images"):
        HSNet("PCANet").fit(X[0])
