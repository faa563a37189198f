"""The model file, which the `subspace` command on PATH shares."""

import json
import subprocess

import numpy as np
import pytest
from conftest import FIXTURES, generate_bases, generate_sets
from sklearn.base import clone

from subspace_methods import HSNet, HSNetClassifier, SetClassifier, load, pairwise_similarity

VOWELS = FIXTURES / "japanese-vowels"


def run_subspace(*arguments):
    return json.loads(subprocess.check_output(["subspace", *map(str, arguments), "--json"]))


def test_python_and_the_command_fit_the_same_model_and_read_each_other(vowels, tmp_path):
    run_subspace("fit", "sets", VOWELS / "train.csv", "-o", tmp_path / "theirs", "--method", "ridge")
    ours, theirs = SetClassifier("ridge").fit(*vowels[:2]), load(tmp_path / "theirs")
    assert np.array_equal(theirs.class_scores(vowels[2]), ours.class_scores(vowels[2]))
    assert clone(theirs).fit(*vowels[:2]).recipe_ == ours.recipe_
    ours.save(tmp_path / "ours")
    accuracy = run_subspace("evaluate", tmp_path / "ours", VOWELS / "test.csv")["accuracy"]
    assert accuracy == pytest.approx(ours.score(*vowels[2:]), abs=1e-4)


@pytest.mark.parametrize("classes", [[10, 9], ["10", "9"], [True, False], [2**70, -1]])
def test_labels_keep_their_type(classes, tmp_path):
    X, numbers = generate_sets(2, 2)
    y = [classes[number] for number in numbers]
    SetClassifier("msm").fit(X, y).save(tmp_path / "model")
    assert repr(load(tmp_path / "model").predict(X).tolist()) == repr(y)


def test_numbered_classes_become_text_once_the_command_enrolls_a_name(tmp_path):
    X, y = generate_sets(3, 1)
    SetClassifier("msm").fit(X[:2], y[:2]).save(tmp_path / "model")
    np.save(tmp_path / "set.npy", X[2])
    run_subspace("enroll", tmp_path / "model", "007", tmp_path / "set.npy")
    assert load(tmp_path / "model").predict(X).tolist() == ["0", "1", "007"]


@pytest.mark.parametrize(("kind", "call"), [(HSNet, "transform"), (HSNetClassifier, "predict")])
def test_image_models_round_trip(fashion, tmp_path, kind, call):
    model = kind("PCANet").fit(fashion[0][:40], np.arange(40) % 3)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is kind
    assert np.array_equal(getattr(loaded, call)(fashion[2][:9]), getattr(model, call)(fashion[2][:9]))


def test_a_lazily_loaded_gallery_is_exact_and_detects_corruption(tmp_path):
    references, queries = (
        generate_bases(20_000, 5, 128).astype(np.float32),
        generate_bases(8, 5, 128, seed=1).astype(np.float32),
    )
    model = SetClassifier("msm", calibrate=False).fit(queries, range(8))
    model.gallery(references, np.arange(20_000)).save(tmp_path / "model")
    labels, _ = load(tmp_path / "model").search(queries, 5)
    assert labels.tolist() == np.argsort(-pairwise_similarity(queries, references))[:, :5].tolist()

    damaged = bytearray((tmp_path / "model").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    # It opens, since the references have not been read yet.
    gallery = load(tmp_path / "damaged")
    with pytest.raises(ValueError, match="damaged"):
        gallery.search(queries, 5)


def test_invalid_files_are_named_in_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        load(tmp_path / "missing")
    with pytest.raises(ValueError, match="train.csv: it is not a model file"):
        load(VOWELS / "train.csv")
