"""SetClassifier's results."""

import datetime
import enum
import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import generate_bases, generate_sets
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import cross_val_score

from subspace_methods import SetClassifier, pairwise_similarity


def naive_similarity(queries, references, angles):
    cosines = np.linalg.svd(np.einsum("qad,rbd->qrab", queries, references), compute_uv=False)
    return np.sum(cosines[..., :angles] ** 2, axis=-1) / min(angles, queries.shape[1])


def naive_bases(sets, dimension):
    return np.linalg.svd(sets / np.linalg.norm(sets, axis=2, keepdims=True))[2][:, :dimension]


@pytest.fixture(scope="module")
def data():
    return *generate_sets(12, 3), generate_sets(12, 1, seed=1)[0]


@pytest.fixture
def model(data):
    return SetClassifier("wmsm", dimension=3, training_dimension=3).fit(*data[:2])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-9)])
@pytest.mark.parametrize("angles", [1, 2, "all"])
def test_pairwise_similarity_is_the_mean_squared_cosine(dtype, tolerance, angles):
    queries, references = (
        generate_bases(7, 4, 20).astype(dtype),
        generate_bases(9, 3, 20, seed=1).astype(dtype),
    )
    scores = pairwise_similarity(queries, references[::-1], angles=angles)
    assert scores.dtype == dtype
    expected = naive_similarity(queries, references[::-1], 4 if angles == "all" else angles)
    np.testing.assert_allclose(scores, expected, atol=tolerance)


def test_pairwise_similarity_across_blocks():
    queries, references = generate_bases(1600, 1, 4), generate_bases(17_000, 1, 4, seed=1)
    scores = pairwise_similarity(queries, references)
    np.testing.assert_allclose(scores[::41], (queries[::41, 0] @ references[:, 0].T) ** 2, atol=1e-9)
    references[16_999] *= 2
    with pytest.raises(ValueError, match=r"references\[16999\]: .*not orthonormal"):
        pairwise_similarity(queries[:1], references)


def test_msm_matches_numpy(data):
    X, y, queries = data
    model = SetClassifier("msm", dimension=3, angles=2).fit(X, y)
    classes = np.stack([np.vstack(X[y == label]) for label in range(12)])
    expected = naive_similarity(naive_bases(queries, 3), naive_bases(classes, 3), 2)
    np.testing.assert_allclose(model.decision_function(queries), expected, atol=1e-4)
    labels, scores = model.search(queries, 4)
    assert labels.tolist() == np.argsort(-expected)[:, :4].tolist()
    np.testing.assert_allclose(scores, -np.sort(-expected)[:, :4], atol=1e-4)
    pairs = np.diag(naive_similarity(naive_bases(queries, 3), naive_bases(X[:12], 3), 2))
    np.testing.assert_allclose(model.verify(queries, X[:12]), pairs, atol=1e-4)


def test_the_default_classifies_speakers_and_its_recipe_reproduces_it(vowels):
    model = SetClassifier().fit(*vowels[:2])
    assert model.score(*vowels[2:]) > 0.93
    assert model.choices_
    refitted = SetClassifier(recipe=model.recipe_).fit(*vowels[:2])
    assert np.array_equal(refitted.class_scores(vowels[2]), model.class_scores(vowels[2]))


def make_misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        iter,
        np.ndarray.tolist,
        np.asfortranarray,
        make_misaligned,
        lambda X: list(make_misaligned(X)),
        lambda X: X.astype(np.float64),
        lambda X: X.astype(">f4"),
        lambda X: X[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda X: np.repeat(X, 2, axis=2)[..., ::2],
        lambda X: [list(frames) for frames in X],
        lambda X: pd.Series(list(X)),
        lambda X: [pd.DataFrame(frames) for frames in X],
    ],
)
def test_every_form_of_the_sets_gives_the_same_scores(data, model, form):
    X, y, queries = data
    scores = SetClassifier(**model.get_params()).fit(form(X), y).class_scores(form(queries))
    np.testing.assert_allclose(scores, model.class_scores(queries), atol=1e-5)


def test_sets_may_be_files(data, model, tmp_path):
    paths = [tmp_path / "a.npy", str(tmp_path / "b.csv")]
    np.save(paths[0], data[2][0])
    np.savetxt(paths[1], data[2][1], delimiter=",")
    np.testing.assert_allclose(model.class_scores(paths), model.class_scores(data[2][:2]), atol=1e-5)


def test_the_columns_of_data_frames_are_matched_by_name(data):
    X, y, _ = data
    tables = [pd.DataFrame(frames).add_prefix("c") for frames in X]
    model = SetClassifier("msm").fit(tables, y)
    assert np.array_equal(
        model.class_scores([table.iloc[:, ::-1] for table in tables]), model.class_scores(X)
    )


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


@pytest.mark.parametrize(
    "classes",
    [
        [10, 9, -1],
        [2.0, 10.0, 1.0],
        [2**70, 1, 2],
        ["é", "b", ""],
        [b"x", b"y", b"z"],
        [("a", 1), ("a", 2), ("b", 1)],
        [1, "one", (1,)],
        list(Colour),
        [datetime.date(2020, 1, day) for day in (3, 2, 1)],
        list(np.arange("2020-01", "2020-04", dtype="datetime64[M]")),
    ],
)
def test_labels_of_any_type_come_back_as_given(classes):
    X, numbers = generate_sets(3, 2)
    y = [classes[number] for number in numbers]
    model = pickle.loads(pickle.dumps(SetClassifier("msm").fit(X, y)))
    assert list(model.predict(X)) == y
    assert list(model.classes_[model.decision_function(X).argmax(axis=1)]) == y
    assert model.score(X, y) == 1


def test_enroll_and_remove(data):
    X, y, queries = data
    model = SetClassifier("msm").fit(X[y < 10], y[y < 10])
    model.enroll(X[y == 10], ["ten"] * 3).enroll(X[y == 11], y[y == 11]).remove(2)
    assert model.predict(queries)[3:].tolist() == [*range(3, 10), "ten", 11]
    assert 2 not in model.classes_.tolist()
    with pytest.raises(ValueError, match=r"X\[1\]"):
        model.enroll([X[0], X[0] * np.nan], [20, 21])
    assert len(model.classes_) == 11


def test_a_gallery_has_only_its_own_sets_each_as_a_reference(data, model):
    X, y, queries = data
    gallery = model.gallery(X[:24], y[:24] + 100)
    assert gallery.classes_.tolist() == list(range(100, 112))
    assert model.classes_.tolist() == list(range(12))
    nearest = np.maximum(model.verify(queries, X[:12]), model.verify(queries, X[12:24]))
    np.testing.assert_allclose(np.diag(gallery.class_scores(queries)), nearest, atol=1e-5)


def test_impostors_are_unknown():
    (X, y), (queries, truth) = generate_sets(60, 3), generate_sets(60, 1, seed=1)
    model = SetClassifier("msm", dimension=3, angles="all").fit(X[y < 40], y[y < 40])
    assert model.identify(queries, 0.001).tolist() == [*range(40), *[None] * 20]
    assert model.identify(queries, 0.001, unknown=-1).dtype == truth.dtype
    threshold = model.pair_threshold(0.001)
    assert (
        model.verify(queries[40:], X[40:60]).min() > threshold > model.verify(queries[40:50], X[50:60]).max()
    )


def test_an_all_zero_set_is_skipped_in_fit_and_rejected_in_predict(data):
    X, y, _ = data
    with pytest.warns(UserWarning, match=r"X\[36\]: skipped"):
        model = SetClassifier("msm").fit([*X, 0 * X[0]], [*y, 99])
    assert 99 not in model.classes_
    with pytest.warns(UserWarning, match="zero"), pytest.raises(ValueError, match=r"X\[1\] has only zero"):
        model.predict([X[0], 0 * X[0]])


def test_an_empty_batch_gives_empty_results(model):
    assert model.predict([]).shape == (0,)
    assert model.class_scores([]).shape == (0, 12)


def test_probabilities_work_in_soft_voting_and_roc_auc():
    rng = np.random.default_rng(0)
    y = np.tile(["c", "a", "b"], 40)
    X = rng.normal(size=(120, 4, 12)) * 2 + rng.normal(size=(3, 1, 12))[np.arange(120) % 3]
    voter = VotingClassifier(
        [("msm", SetClassifier("msm")), ("mean", SetClassifier(head="cosine"))], voting="soft"
    )
    assert cross_val_score(voter, X, y, cv=2, scoring="roc_auc_ovr").mean() > 0.9
    model = SetClassifier(head="cosine").fit(X[:60], y[:60])
    probabilities = model.predict_proba(X[60:])
    assert np.array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X[60:]))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)


def test_three_classes_get_a_false_accept_rate_from_validation_data():
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(103, 1, 12))
    y = np.concatenate([np.arange(60) % 3, np.arange(3, 103)])
    X = rng.normal(size=(160, 4, 12)) * 0.3 + centres[y]
    model = SetClassifier(head="cosine").fit(X[:30], y[:30])
    with pytest.raises(ValueError, match="false-reject rate"):
        model.identify(X, 0.1)
    assert model.find_threshold(false_reject_rate=0.1).false_accept_rate is None
    model.recalibrate(X[30:110], y[30:110])
    assert np.mean(model.identify(X[110:], 0.1, unknown=-1) != -1) < 0.2
    assert np.array_equal(model.identify(X[:30], 0.1, unknown=-1), y[:30])
