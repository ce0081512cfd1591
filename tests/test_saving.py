import datetime
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdfast
from gdfast import losses, optimizers, schedules

VERSION_1 = Path(__file__).parent / "fixtures" / "version_1.npz"
MANUAL = Path(__file__).parents[1] / "docs" / "saving.md"

X = np.sin(np.arange(120.0) ** 2).reshape(40, 3)
Y = X @ [1.0, -2.0, 0.5] + np.cos(np.arange(40.0))
FRAME = pd.DataFrame(np.asfortranarray(X), columns=["a", "größe", 'c "\n'])
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
ADAM = {"optimizer": "adam", "learning_rate": 0.05, "batch_size": 7, "seed": 5}
#: How the version 1 file was trained, for three epochs.
FIXTURE = {**ADAM, "loss": "softmax", "l2": 0.01}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def reloaded(model, path, **options):
    model.save(path)
    return gdfast.load(path, **options)


def fields_of(path):
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("header").tobytes()), arrays


def rewrite(path, header=(), arrays=()):
    old_header, old_arrays = fields_of(VERSION_1)
    text = json.dumps(old_header | dict(header)).encode()
    kept = {name: array for name, array in (old_arrays | dict(arrays)).items() if array is not None}
    np.savez(path, header=np.frombuffer(text, np.uint8), **kept)


def test_resuming_from_a_file_has_the_bits_of_an_unbroken_run(path, backend):
    model = reloaded(gdfast.fit(X, Y, epochs=3, backend=backend, **ADAM), path)
    whole = gdfast.fit(X, Y, epochs=6, backend=backend, **ADAM)
    assert_array_equal(model.resume(X, Y, epochs=3).history.coef, whole.history.coef)


def test_a_run_stopped_within_an_epoch_keeps_its_bits(path):
    rows = 1_500_000
    wide = sparse.csr_array((np.ones(rows), np.arange(rows) % 50, np.arange(rows + 1)))
    y, options = np.arange(rows) % 7.0, {"optimizer": "sgd", "learning_rate": 1e-3, "l2": 1e-3}
    model = gdfast.fit(wide, y, stop=gdfast.Stop(seconds=1e-9), **options)
    assert 0 < model.steps_run < rows
    whole = gdfast.fit(wide, y, epochs=1, **options)
    assert_array_equal(reloaded(model, path).resume(wide, y, epochs=1).coef, whole.coef)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        (Y[:, None], {"fit_intercept": False, "l1": 0.1}),
        (np.column_stack([Y, 9 * Y]), {"loss": "huber"}),
        (Y, {"loss": losses.Quantile(0.9), "optimizer": optimizers.Adam(0.8), "epochs": 3}),
        (np.exp(Y), {"loss": "poisson"}),
        (Y, {"l2": np.float32(0.5), "seed": np.int64(1), "threads": np.int64(2)}),
        (Y > 0, {"loss": "hinge", "l2": 0.1}),
        (pd.Series(LABELS), {"loss": "softmax", "epochs": 2, **ADAM}),
        (Y, {"learning_rate": 0.1, "stop": gdfast.Stop(patience=2), "validation": (X, -Y)}),
    ],
)
@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_model_comes_back_the_same(path, way, y, options):
    def again(model):
        return reloaded(model, path) if way == "file" else pickle.loads(pickle.dumps(model))

    model = gdfast.fit(FRAME, y, **options)
    copy = again(model)
    assert (repr(copy), copy.loss, copy.steps_run) == (repr(model), model.loss, model.steps_run)
    assert_array_equal(copy.predict(FRAME.iloc[:, ::-1]), model.predict(FRAME), strict=True)
    for name, values in vars(model.history).items():
        assert_array_equal(getattr(copy.history, name), values)
    assert_array_equal(copy.resume(X, y, epochs=2).coef, model.resume(X, y, epochs=2).coef)
    for day in np.split(np.arange(40), 4):
        arguments = {"X": X[day], "y": y[day], "sample_weight": 1.0 + day}
        model, copy = model.update(**arguments), again(copy.update(**arguments))
    assert_array_equal(copy.coef, model.coef)


@pytest.mark.parametrize(
    "rate",
    [
        schedules.StepDecay(np.float32(0.1), 0.5, np.int64(2)),
        schedules.ExponentialDecay(0.1, 0.9),
        schedules.InverseTimeDecay(0.1, 0.5),
        schedules.WarmUp(schedules.CosineDecay(0.1, 5, 0.01), 2),
    ],
    ids=repr,
)
def test_our_schedules_are_saved(path, rate):
    model = reloaded(gdfast.fit(X, Y, learning_rate=rate, epochs=3), path)
    assert_array_equal(model.resume(X, Y, epochs=3).history.learning_rate, rate(np.arange(6)))


def falling(steps):
    return 0.1 / (1.0 + steps)


@pytest.mark.parametrize("rate", [falling, schedules.WarmUp(falling, 2)])
def test_the_users_own_schedule_is_asked_for_again(path, rate):
    options = {"learning_rate": rate, "batch_size": 20}
    model = gdfast.fit(X, Y, epochs=3, **options)
    loaded = reloaded(reloaded(model, path), path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    for go_on in (loaded.resume, loaded.update):
        with pytest.raises(ValueError, match=r"^this model's.*learning_rate=function"):
            go_on(X, Y)
    with pytest.raises(ValueError, match="not the function"):
        gdfast.load(path, learning_rate=lambda steps: 0.1 + 0.0 * steps)
    resumed = gdfast.load(path, learning_rate=rate).resume(X, Y, epochs=3)
    assert_array_equal(resumed.coef, gdfast.fit(X, Y, epochs=6, **options).coef)


def test_load_does_not_swap_a_rate_that_was_saved():
    with pytest.raises(ValueError, match="lacks nothing"):
        gdfast.load(VERSION_1, learning_rate=falling)


def test_a_diverged_run_can_be_kept(path):
    model = gdfast.fit(X, Y, learning_rate=1e9, epochs=99, on_divergence="return")
    assert repr(reloaded(model, path)) == repr(model)


def test_labels_that_need_pickle_are_refused(path):
    days = [datetime.date(2020, 1, 1 + (y > 0).item()) for y in Y]
    with pytest.raises(TypeError, match="text or numbers"):
        gdfast.fit(X, days, loss="logistic", l2=0.1).save(path)
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    gdfast.fit(X, Y).save(path)
    before = path.read_bytes()

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        gdfast.fit(X, -Y).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_is_not_a_place_to_save(tmp_path):
    with pytest.raises(IsADirectoryError, match="add a name"):
        gdfast.fit(X, Y).save(tmp_path)


def test_saving_again_keeps_the_files_name_links_and_permissions(tmp_path):
    target, link = tmp_path / "model", tmp_path / "latest"
    target.touch(0o600)
    link.symlink_to(target)
    gdfast.fit(X, Y).save(str(link))
    assert gdfast.load(target).stop_reason == "converged"
    assert target.stat().st_mode & 0o777 == 0o600


def test_the_version_1_file_still_loads_and_resumes():
    model, whole = gdfast.load(VERSION_1), gdfast.fit(FRAME, LABELS, epochs=6, **FIXTURE)
    assert model.feature_names == tuple(FRAME.columns)
    assert_allclose(model.coef, whole.history.coef[2], rtol=1e-9)
    assert_allclose(model.resume(FRAME, LABELS, epochs=3).coef, whole.coef, rtol=1e-9)


def test_numpy_alone_can_predict_from_a_file():
    _, arrays = fields_of(VERSION_1)
    labels = arrays["classes"][(X @ arrays["coef"].T + arrays["intercept"]).argmax(axis=1)]
    assert_array_equal(labels, gdfast.load(VERSION_1).predict(X))


def test_every_field_is_documented(path):
    documented = set(re.findall(r"`(\w+)`", MANUAL.read_text()))
    model = gdfast.fit(FRAME, LABELS, epochs=1, validation=(X, LABELS), **FIXTURE)
    for each in (model, model.update(X, LABELS)):
        each.save(path)
        header, arrays = fields_of(path)
        assert {*header, *arrays} <= documented


@given(st.integers(0, VERSION_1.stat().st_size - 1))
def test_a_truncated_file_is_refused(path, length):
    path.write_bytes(VERSION_1.read_bytes()[:length])
    with pytest.raises(ValueError, match="truncated or damaged"):
        gdfast.load(path)


def test_a_flipped_bit_in_the_weights_is_noticed(path):
    contents = bytearray(VERSION_1.read_bytes())
    contents[contents.index(fields_of(VERSION_1)[1]["coef"].tobytes())] ^= 1
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="damaged"):
        gdfast.load(path)


@pytest.fixture(scope="module")
def wide_file(tmp_path_factory):
    """Its arrays are too long for zipfile to test their checksums in its first read."""
    path, wide = tmp_path_factory.mktemp("wide") / "model.npz", np.sin(np.outer(Y, range(1500)))
    gdfast.fit(wide, Y, epochs=3, **ADAM).save(path)
    return path.read_bytes()


def assert_refused_or_unharmed(path, sound, damaged):
    def saved_again(contents):
        path.write_bytes(contents)
        gdfast.load(path).save(path)
        return fields_of(path)

    try:
        outcome = saved_again(damaged)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert re.search("truncated or damaged|not a gdfast model", outcome)
    else:
        np.testing.assert_equal(outcome, saved_again(sound))


@pytest.mark.parametrize("bit", [2, 8, 32])
def test_a_flipped_bit_in_an_arrays_header_never_shifts_the_weights(path, wide_file, bit):
    start = wide_file.index(b"\x93NUMPY", wide_file.index(b"coef.npy"))
    for position in range(start, start + 80):
        damaged = bytearray(wide_file)
        damaged[position] ^= bit
        assert_refused_or_unharmed(path, wide_file, damaged)


def test_a_flipped_bit_in_the_directory_never_drops_the_optimizers_state(path, wide_file):
    for entry in re.finditer(b"PK\x01\x02", wide_file):
        for length_of in (31, 33):  # the extra field and the comment
            damaged = bytearray(wide_file)
            damaged[entry.start() + length_of] ^= 4
            assert_refused_or_unharmed(path, wide_file, damaged)


@settings(max_examples=300)
@given(data=st.data())
def test_any_damage_is_refused_or_harmless(path, wide_file, data):
    sound = data.draw(st.sampled_from([0, 1]).map([VERSION_1.read_bytes(), wide_file].__getitem__))
    landmarks = [found.start() for found in re.finditer(b"PK[\x01-\x07]|\x93NUMPY", sound)]
    start = data.draw(st.sampled_from(landmarks)) + data.draw(st.integers(0, 140))
    written = data.draw(st.binary(max_size=8))
    lost = data.draw(st.just(len(written)) | st.integers(0, 600))
    assert_refused_or_unharmed(path, sound, sound[:start] + written + sound[start + lost :])


ODD_VALUES = [None, True, 0, -1, 1.5, np.nan, 2**62, 10**400, "x", [], [1], {}, {"name": "x"}]


@pytest.mark.parametrize("key", sorted(fields_of(VERSION_1)[0].keys() - {"format", "version"}))
def test_any_value_in_the_header_is_refused_or_predicts_the_same(path, key):
    expected, refusals = gdfast.load(VERSION_1).decision_function(X), []
    for value in ODD_VALUES:
        rewrite(path, {key: value})
        try:
            assert_array_equal(gdfast.load(path).decision_function(X), expected)
        except ValueError as error:
            refusals.append(str(error))
    assert all(re.search("truncated or damaged|pass offset=", text) for text in refusals), refusals


def test_fields_from_a_later_release_are_ignored(path):
    rewrite(path, {"author": "someone"}, {"extra": np.arange(3)})
    assert_array_equal(gdfast.load(path).coef, gdfast.load(VERSION_1).coef)


def test_a_file_that_someone_compressed_is_read_unless_it_swells(path):
    with np.load(VERSION_1) as file:
        arrays = dict(file)
    np.savez_compressed(path, **arrays)
    assert_array_equal(gdfast.load(path).coef, arrays["coef"])
    np.savez_compressed(path, **arrays, padding=np.zeros(2**26 + 2**20, np.uint8))
    with pytest.raises(ValueError, match="the limit"):
        gdfast.load(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text("a,b\n1,2\n"),
        lambda path: path.write_bytes(pickle.dumps(gdfast.fit(X, Y))),
        lambda path: np.savez(path, coef=Y),
        lambda path: np.savez(path, header=Y),
        lambda path: rewrite(path, {"format": "another"}),
    ],
)
def test_a_foreign_file_is_refused(path, write):
    write(path)
    with pytest.raises(ValueError, match="not a gdfast model"):
        gdfast.load(path)


def test_a_newer_file_says_to_upgrade(path):
    rewrite(path, {"version": 2}, {"coef": None})
    with pytest.raises(ValueError, match=r"version 2 .* Upgrade gdfast"):
        gdfast.load(path)


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"l2": -1}, {}, "l2 must be"),
        ({"loss": {"name": "other"}}, {}, "'other' is missing or unknown"),
        ({"feature_names": ["a"]}, {}, "1 feature_names for 3 columns"),
        ({"flat": True}, {}, "do not agree"),
        ({}, {"intercept": None}, "'intercept' is missing"),
        ({}, {"state_moments": np.zeros(3)}, "state_moments is"),
        ({}, {"classes": np.array([None] * 3)}, "Object arrays cannot be loaded"),
    ],
)
def test_fields_that_make_no_sense_are_named(path, header, arrays, cause):
    rewrite(path, header, arrays)
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        gdfast.load(path)


def test_a_file_that_claims_terabytes_is_refused_at_once(path):
    rewrite(path, arrays={"coef": None})
    with zipfile.ZipFile(path, "a") as archive, archive.open("coef.npy", "w") as member:
        claim = {"descr": "<f8", "fortran_order": False, "shape": (3, 10**12)}
        np.lib.format.write_array_header_1_0(member, claim)
    with pytest.raises(ValueError, match=r"claims 24,000,000,00.* the limit"):
        gdfast.load(path)
