"""The model file: round trips, and the errors for damaged files."""

import copy
import hashlib
import io
import json
import os
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tallybayes as tb
from tallybayes.likelihoods.registry import COLUMN_KINDS
from tallybayes.persistence.schema import FORMAT_VERSION

Y = ["是", "否", "maybe"] * 8
COUNTS = np.random.default_rng(0).poisson(2, (24, 3)).astype(float)
COUNTS[5, 1] = np.nan
TEXTS = [f"the 好吃 word{n % 5} and café{n % 3}" for n in range(24)]
TABLE = {kind: np.random.default_rng(1).lognormal(np.arange(24) % 3, 0.3) for kind in COLUMN_KINDS}
TABLE |= {"bernoulli": [True, None, False, False] * 6, "categorical": list("abcd") * 6}
TABLE |= {"text": TEXTS, "more": COUNTS[:, 0]}
COLUMNS = {kind: kind for kind in COLUMN_KINDS if kind != "counts"} | {("counts", "more"): "counts"}
PRIOR = {"是": 0.2, "否": 0.3, "maybe": 0.5}

MODELS = {
    "gaussian": (tb.GaussianNB(priors=PRIOR, var_smoothing=1e-3), COUNTS),
    "multinomial": (tb.MultinomialNB(alpha=np.array([0.1, 1, 2])), COUNTS),
    "complement": (tb.ComplementNB(norm=True, class_prior=[1, 2, 3]), COUNTS),
    "bernoulli": (tb.BernoulliNB(binarize=np.float32(1.5)), COUNTS),
    "categorical": (tb.CategoricalNB(min_categories=[3, 9, 1]), COUNTS),
    "mixed": (tb.MixedNB(COLUMNS, text={"ngram_range": (1, 2)}, ddof=1), TABLE),
    "text": (tb.TextNB(tokens="word", stop_words={"the", "and"}, user_words=["好吃"]), TEXTS),
    "tfidf": (tb.TextNB("complement", weighting="tfidf", sublinear_tf=True), TEXTS),
    "capped": (tb.TextNB("bernoulli", k_best=4), TEXTS),
}
parametrize_models = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "模型.tb"


def fit_and_save(name, path):
    estimator, X = MODELS[name]
    model = clone(estimator).fit(X, Y)
    model.save(path)
    return model, X


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("model.json")), members


def write_with_checksum(path, document, members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in ({"model.json": json.dumps(document)} | members).items():
            archive.writestr(name, data)
        archive.comment = bytes(64)
    body = content.getvalue()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


@parametrize_models
def test_round_trip(name, path):
    model, X = fit_and_save(name, path)
    loaded = tb.load(path)
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict_joint_log_proba(X), model.predict_joint_log_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(clone(loaded).fit(X, Y).predict_proba(X), model.predict_proba(X))
    assert_allclose(loaded.merge(model).predict_proba(X), model.partial_fit(X, Y).predict_proba(X))


@parametrize_models
def test_empty_model_keeps_its_specification(name, path):
    model, X = fit_and_save(name, path)
    model.empty().save(path)
    assert_allclose(tb.load(path).partial_fit(X, Y).predict_proba(X), model.predict_proba(X))


@parametrize_models
def test_equal_models_give_equal_bytes(name, path):
    model, X = fit_and_save(name, path)
    first = path.read_bytes()
    model.predict(X)
    for equal_model in model, tb.load(path), clone(model).fit(X, Y):
        equal_model.save(path)
        assert path.read_bytes() == first


def test_each_truncation_and_changed_byte_is_detected(path):
    fit_and_save("multinomial", path)
    content = path.read_bytes()
    for offset in range(len(content)):
        for damaged in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :],
        ):
            path.write_bytes(damaged)
            with pytest.raises(tb.ModelFileError, match=r"模型\.tb .*damaged"):
                tb.load(path)


def test_newer_format_version_asks_for_an_upgrade(path):
    fit_and_save("gaussian", path)
    document, members = read_members(path)
    write_with_checksum(
        path, document | {"version": FORMAT_VERSION + 1, "model": "unknown"}, members
    )
    with pytest.raises(tb.ModelFileError, match="Upgrade tallybayes"):
        tb.load(path)


def is_rejected_on_load(path, X):
    """Return whether loading fails. If it succeeds, assert that the model works."""
    try:
        model = tb.load(path)
    except tb.ModelFileError as error:
        assert "damaged" in str(error) or "Upgrade" in str(error)
        return True
    try:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert len(getattr(model, "vocabulary_", "none")) > 0
        assert_allclose(model.partial_fit(X, Y).predict_proba(X).sum(axis=1), 1)
    except tb.InputError:
        pass  # a valid model with other columns or classes
    return False


def iter_key_paths(node, key_path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield (*key_path, key)
        if isinstance(child, dict | list):
            yield from iter_key_paths(child, (*key_path, key))


@pytest.mark.parametrize("name", ["gaussian", "categorical", "mixed", "tfidf", "capped"])
@pytest.mark.slow
def test_invalid_json_value_with_valid_checksum(name, path):
    _, X = fit_and_save(name, path)
    document, members = read_members(path)
    rejection_count = 0
    for *key_path, last_key in iter_key_paths(document):
        for invalid_value in None, -1, "x", []:
            node = changed = copy.deepcopy(document)
            for key in key_path:
                node = node[key]
            node[last_key] = invalid_value
            write_with_checksum(path, changed, members)
            try:
                rejection_count += is_rejected_on_load(path, X)
            except Exception as error:
                pytest.fail(f"{[*key_path, last_key]} = {invalid_value!r}: {error!r}")
    assert rejection_count > 100


@parametrize_models
@pytest.mark.parametrize(
    "corrupt_array",
    [
        lambda array: array[:-1],
        lambda array: array[..., :-1],
        lambda array: array[None],
        lambda array: array.astype(object),
        lambda array: array[::-1] if array.dtype.kind == "U" else array.astype("f4"),
        lambda array: np.full_like(array, np.nan if array.dtype.kind == "f" else 200),
        lambda array: np.full(array.shape, -1, array.dtype if array.dtype.kind != "u" else "i8"),
    ],
)
def test_invalid_array_with_valid_checksum(name, corrupt_array, path):
    fit_and_save(name, path)
    document, members = read_members(path)
    accepted = []
    for member_name, data in members.items():
        array = np.load(io.BytesIO(data))
        stream = io.BytesIO()
        np.save(stream, corrupt_array(array))
        write_with_checksum(path, document, members | {member_name: stream.getvalue()})
        if not is_rejected_on_load(path, MODELS[name][1]):
            accepted.append((member_name, array))
    # Any positive min_categories is valid.
    assert all(array.tolist() == [3, 9, 1] for _, array in accepted), accepted


def test_failed_write_keeps_the_previous_file(path, monkeypatch):
    model, X = fit_and_save("text", path)
    before = path.read_bytes()

    def fail_fsync(descriptor):
        assert path.read_bytes() == before
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(OSError, match="No space"):
        model.partial_fit(X, Y).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_big_endian_fortran_order_arrays_are_read(path):
    model, X = fit_and_save("multinomial", path)
    document, members = read_members(path)
    for member_name, data in members.items():
        array = np.load(io.BytesIO(data))
        stream = io.BytesIO()
        np.save(stream, array.astype(array.dtype.newbyteorder(">"), "F"))
        members[member_name] = stream.getvalue()
    write_with_checksum(path, document, members)
    expected = model.partial_fit(X, Y).predict_proba(X)
    assert_array_equal(tb.load(path).partial_fit(X, Y).predict_proba(X), expected)
