"""Model files of released formats. Each was written by its release, and must never be rewritten.

`expected.jsonl` holds that release's predictions, before and after an update.
"""

import json
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import tallybayes as tb
from tallybayes import jobs
from tallybayes.persistence.archive import load_model
from tallybayes.persistence.schema import FORMAT_VERSION

FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")
CASES = [
    json.loads(line)
    for line in (FORMAT_1_DIRECTORY / "expected.jsonl").read_text("utf-8").splitlines()
]


def parametrize_cases(required_key):
    cases = [case for case in CASES if required_key in case]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["file"])


def read_document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


@parametrize_cases("proba")
def test_predictions_match_the_release_after_learning_and_forgetting(case):
    model = tb.load(FORMAT_1_DIRECTORY / case["file"])
    rows = case["rows"]
    assert model.predict(rows).tolist() == case["predicted"]
    labels = [model.classes_[0]] * len(rows)
    for _ in range(2):
        assert_allclose(model.predict_proba(rows), case["proba"], atol=1e-9)
        model.partial_fit(rows, labels).forget(rows, labels)


@parametrize_cases("update")
def test_parameters_and_updates_match_the_release(case):
    model = tb.load(FORMAT_1_DIRECTORY / case["file"])
    assert " ".join(repr(model).split()) == case["estimator"]
    update = case["update"]
    model.partial_fit(update["rows"], update["labels"])
    assert_allclose(model.predict_proba(case["rows"]), update["proba"], atol=1e-9)


@parametrize_cases("csv")
def test_files_are_parsed_with_the_saved_schema(case, tmp_path):
    (tmp_path / "rows.csv").write_text(case["csv"]["text"], "utf-8")
    table, _ = jobs.predict(FORMAT_1_DIRECTORY / case["file"], tmp_path / "rows.csv")
    assert_allclose(table["p_yes"], case["csv"]["p_yes"], atol=1e-9)


@parametrize_cases("proba")
def test_migrated_model_is_saved_in_the_current_format(case, tmp_path):
    path = tmp_path / "model.tb"
    assert read_document(FORMAT_1_DIRECTORY / case["file"])["version"] == 1
    tb.load(FORMAT_1_DIRECTORY / case["file"]).save(path)
    assert read_document(path)["version"] == FORMAT_VERSION
    assert_allclose(tb.load(path).predict_proba(case["rows"]), case["proba"], atol=1e-9)


def test_optional_metadata_is_migrated():
    metadata = load_model(FORMAT_1_DIRECTORY / "file_european.tb").metadata
    assert [wrapper.estimator_name for wrapper in metadata.wrappers] == ["Calibrated"]
    assert sum(metadata.tuning_class_rows.values()) == 400
    assert metadata.changed_row_count == 19
    assert metadata.input_schema["percentages"] == ["rate"]
    assert load_model(FORMAT_1_DIRECTORY / "text_pruned.tb").metadata.vocabulary_limit == 100
