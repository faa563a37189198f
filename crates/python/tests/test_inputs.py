"""Data frames, Pillow images, encoded images and missing values."""

import io

import numpy as np
import pandas as pd
import pytest
from conftest import generate_sets
from PIL import Image
from sklearn.base import clone

from subspace_methods import HSNet, SetClassifier, load

X, Y = generate_sets(3, 4)
NAMES = [f"f{index}" for index in range(X.shape[2])]


def make_tables():
    """One data frame per set, with a clock, a copy of the label and text beside the features."""
    return [
        pd.DataFrame(frames, columns=NAMES).assign(
            ms=1_700_000_000_000 + 20 * np.arange(len(frames)),
            when=pd.date_range("2024-01-31", periods=len(frames), freq="s"),
            outcome=10 * label,
            device="phone",
        )
        for frames, label in zip(X, Y, strict=True)
    ]


def test_only_features_are_used_and_they_are_matched_by_name():
    tables = make_tables()
    model = SetClassifier("msm").fit(tables, Y)
    expected = SetClassifier("msm").fit(X, Y).class_scores(X)
    assert model.n_features_in_ == len(NAMES)
    np.testing.assert_array_equal(model.class_scores(tables), expected)
    np.testing.assert_array_equal(model.class_scores([table[NAMES[::-1]] for table in tables]), expected)
    with pytest.raises(ValueError, match='found column "g0", expected column "f0"'):
        model.predict([tables[0].rename(columns={"f0": "g0"})])


def test_one_long_table_is_split_by_its_declared_columns(tmp_path):
    table = pd.concat([table.assign(take=index) for index, table in enumerate(make_tables())])
    model = clone(SetClassifier("msm", columns={"outcome": "label", "take": "sample"})).fit(table)
    assert model.predict(table.drop(columns="outcome")).tolist() == (10 * Y).tolist()
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(table).tolist() == (10 * Y).tolist()


def test_an_ambiguous_column_needs_a_role():
    tables = [table.assign(patient=index % 5) for index, table in enumerate(make_tables())]
    with pytest.raises(ValueError, match=r'column "patient".*columns=\{name: "group"\}'):
        SetClassifier("msm").fit(tables, Y)
    assert SetClassifier("msm", columns={"patient": "group"}).fit(tables, Y).n_features_in_ == len(NAMES)
    with pytest.raises(ValueError, match='no column "pateint"'):
        SetClassifier("msm", columns={"patient": "group", "pateint": "ignored"}).fit(tables, Y)


def test_a_copy_of_the_label_is_dropped_from_a_table_of_rows():
    labels = np.repeat(Y, X.shape[1])
    table = pd.DataFrame(X.reshape(-1, len(NAMES)), columns=NAMES).assign(outcome=labels)
    assert SetClassifier("msm").fit(table, labels).n_features_in_ == len(NAMES)


def test_nan_padding_is_dropped_and_reported():
    padded = np.concatenate([X, np.full_like(X[:, :2], np.nan)], axis=1)
    with pytest.warns(UserWarning, match=f"empty frames dropped: {2 * len(X)};"):
        model = SetClassifier("msm").fit(padded, Y)
    np.testing.assert_array_equal(model.class_scores(padded), SetClassifier("msm").fit(X, Y).class_scores(X))


@pytest.mark.parametrize(
    ("mode", "extension"),
    [(mode, "png") for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")]
    + [(mode, "tif") for mode in ("CMYK", "F", "I", "PA")],
)
def test_a_pillow_image_and_encoded_bytes_match_the_file(tmp_path, mode, extension):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 16, 20, 4), np.uint8)
    network = HSNet("PCANet").fit(pixels[..., :3])
    image = Image.fromarray(pixels[0])
    if mode == "I;16":
        image = Image.fromarray(pixels[0, ..., 0].astype(np.uint16) * 257)
    elif mode == "F":
        image = Image.fromarray(pixels[0, ..., 0].astype(np.float32) / 255)
    else:
        image = image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)
    exif = Image.Exif()
    if extension == "png":
        exif[0x0112] = 3
    path = tmp_path / f"image.{extension}"
    image.save(path, exif=exif)
    encoded = path.read_bytes()
    features = network.transform([path, encoded, Image.open(io.BytesIO(encoded))])
    np.testing.assert_array_equal(features[1], features[0])
    assert features[2] @ features[0] > 0.999
