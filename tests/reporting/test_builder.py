"""`tb.report` from end to end: its options, its output directory and its summary."""

import base64
import html
import io
import json
import re

import numpy as np
import polars as pl
import pytest
from fontTools.ttLib import TTFont

import tallybayes as tb
from tallybayes.exceptions import InputError
from tallybayes.jobs import evaluate
from tallybayes.reporting.summary import ReportSummary
from tallybayes.tables import large_files

pytestmark = pytest.mark.usefixtures("stub_figures")

# The names contain HTML and LaTeX, which must be escaped.
FEATURE = "<i>$x_1$"
TARGET = "<b>类别"
MAIN_FIGURES = {
    f"figures/nb_{name}.png" for name in ("boundary_prob", "confusion", "likelihood", "roc")
}


@pytest.fixture
def data_path(tmp_path):
    y = (np.arange(60) % 3 == 0).astype(int)
    values = np.random.default_rng(0).normal(y, 0.7)
    path = tmp_path / "data.csv"
    pl.DataFrame({FEATURE: values, TARGET: np.array(["<s>否", "是"])[y]}).write_csv(path)
    return path


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.usefixtures("real_figures")
@pytest.mark.slow
def test_report_writes_all_files_and_preserves_unrelated_ones(data_path, tmp_path):
    output_directory = tmp_path / "out"
    (output_directory / "figures").mkdir(parents=True)
    (output_directory / "figures/user.png").write_text("user")
    steps = []
    report = tb.report(data_path, TARGET, output_directory, progress=steps.append)

    files = read_files(report.output_directory)
    figure_files = {figure["file"] for figure in report.summary["figures"]}
    assert figure_files > MAIN_FIGURES
    assert {name for name in files if name.endswith(".png")} == {*figure_files, "figures/user.png"}
    top_level_files = {"model.tb", "report.html", "report.docx", "report.tex", "summary.json"}
    top_level_files.add(".tallybayes-checksums.json")
    assert {name for name in files if "/" not in name} == top_level_files
    stages = ["Reading", "Training", "Measuring", "Comparing", "Drawing", "Writing"]
    assert [step for step in steps if ":" not in step] == stages
    assert tb.load(output_directory / "model.tb").class_count_.tolist() == [40, 20]

    assert json.loads(files["summary.json"], parse_constant=pytest.fail) == report.summary
    assert report.summary.keys() == ReportSummary.__required_keys__
    assert "是".encode() in files["summary.json"]
    metrics = report.summary["metrics"]
    assert metrics["priors"] == pytest.approx({"<s>否": 2 / 3, "是": 1 / 3})
    assert metrics["positive"] == "是"
    assert metrics["rows"] == 60
    assert metrics["baseline_accuracy"] == pytest.approx(2 / 3)

    page = files["report.html"].decode()
    assert "&lt;b&gt;类别" in page
    assert not re.search(r'<[is]>|<b>类|href="(?!#)|url\((?!data:)', page)
    images = [
        base64.b64decode(source.split(",")[1]) for source in re.findall('src="([^"]*)"', page)
    ]
    assert set(images) == {files[name] for name in figure_files}
    font = base64.b64decode(re.search(r"font/otf;base64,([^)]*)", page)[1])
    assert set("类别是否") <= set(map(chr, TTFont(io.BytesIO(font)).getBestCmap()))
    assert len(font) < 250_000


def test_holdout_is_reproducible_and_saved_model_has_all_rows(data_path, tmp_path):
    params = {"holdout": 0.3, "seed": 4, "compare": "none"}
    first = tb.report(data_path, TARGET, tmp_path / "first", **params)
    second = tb.report(data_path, TARGET, tmp_path / "second", **params)
    assert [scores["rows"] for scores in first.summary["metrics"]["per_class"]] == [12, 6]
    assert tb.load(tmp_path / "first/model.tb").class_count_.sum() == 60
    assert first.summary == second.summary
    assert first.html == second.html


def test_test_file_metrics_equal_evaluate(data_path, tmp_path):
    test_path = tmp_path / "test.csv"
    test_path.write_text(f"{TARGET},{FEATURE}\n是,2\n是,1.5\nnew,0\n", encoding="utf-8")
    summary = tb.report(data_path, TARGET, tmp_path, test=test_path).summary
    assert evaluate(tmp_path / "model.tb", test_path).metrics.items() <= summary["metrics"].items()
    assert summary["metrics"]["accuracy"] == pytest.approx(2 / 3)
    assert "unseen_class" in [diagnostic["code"] for diagnostic in summary["notes"]]


def test_three_rows_give_report_with_diagnostics(tmp_path):
    summary = tb.report(b"x,y\n1.5,true\n2.5,true\n9.5,false\n", "y", tmp_path).summary
    assert summary["evaluation"]["folds"] == 3
    assert summary["metrics"]["roc_auc"] is None
    codes = {diagnostic["code"] for diagnostic in summary["notes"]}
    assert {"tiny_class", "never_predicted"} <= codes


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"holdout": 0.3, "test": "test.csv"}, "mutually exclusive evaluation methods"),
        ({"holdout": 30}, "between 0 and 1"),
        ({"positive": "maybe"}, '"maybe", which is not a class'),
        ({"lang": "fr"}, "lang"),
        ({"compare": "everything"}, "compare"),
        ({"predict": b"other,columns\n1,2\n"}, "column"),
        ({"cv": 0}, "folds"),
    ],
)
def test_invalid_parameters_write_nothing(data_path, tmp_path, params, message):
    with pytest.raises(InputError, match=message):
        tb.report(data_path, TARGET, tmp_path / "out", **params)
    assert not (tmp_path / "out").exists()


def test_conflicting_output_paths_raise(data_path, tmp_path):
    with pytest.raises(InputError, match="needs a directory"):
        tb.report(data_path, TARGET, data_path)
    (tmp_path / "out/report.html").mkdir(parents=True)
    with pytest.raises(InputError, match="a directory has the name of this output file"):
        tb.report(data_path, TARGET, tmp_path / "out")
    (tmp_path / "summary.json").write_bytes(data_path.read_bytes())
    with pytest.raises(InputError, match="also an input"):
        tb.report(data_path, TARGET, tmp_path, test=tmp_path / "summary.json")


def test_gaussian_reference_example(shared, tmp_path):
    train_path = shared / "worked/gaussian_train.csv"
    test_path = shared / "worked/gaussian_test.csv"
    report = tb.report(train_path, "y", tmp_path, model="gaussian", test=test_path)
    metrics = report.summary["metrics"]
    assert metrics["confusion"] == [[52, 8], [1, 59]]
    assert round(metrics["roc_auc"], 4) == 0.9594
    assert round(metrics["log_loss"], 4) == 0.2608


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "target", "language", "min_accuracy"),
    [
        ("tables/titanic.parquet", "survived", "en", 0.75),
        pytest.param("text/waimai_10k.parquet", "label", "zh", 0.85, marks=pytest.mark.slow),
        ("as-found/西瓜数据集3.0.csv", "好瓜", "zh", 0.3),
    ],
)
def test_real_data(shared, tmp_path, name, target, language, min_accuracy):
    summary = tb.report(shared / "data" / name, target, tmp_path).summary
    assert summary["metrics"]["accuracy"] > min_accuracy
    assert summary["lang"] == language
    assert summary["comparison"]["failed"] == []


def test_rerun_removes_only_unmodified_stale_files(data_path, tmp_path, stub_figures):
    output_directory = tmp_path / "out"
    params = {"model": "gaussian", "compare": "none"}
    stub_figures("nb_qq")
    tb.report(data_path, TARGET, output_directory, predict=data_path, **params)
    (output_directory / "figures/nb_qq.pdf").write_text("edited")
    (output_directory / "figures/nb_alpha.png").write_text("user")
    stub_figures("nb_roc")
    tb.report(data_path, TARGET, output_directory, **params)
    remaining = {path.name for path in (output_directory / "figures").glob("nb_*")}
    assert remaining == {"nb_qq.pdf", "nb_alpha.png", "nb_roc.png", "nb_roc.pdf"}
    assert not (output_directory / "predictions.xlsx").exists()


@pytest.mark.parametrize("name", ["report.docx", "predictions.xlsx", "summary.json"])
def test_rerun_does_not_replace_an_edited_file(data_path, tmp_path, name):
    output_directory = tmp_path / "out"
    params = {"model": "gaussian", "compare": "none", "predict": data_path}
    tb.report(data_path, TARGET, output_directory, **params)
    path = output_directory / name
    edited_content = path.read_bytes() + b"edited"
    path.write_bytes(edited_content)
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        tb.report(data_path, TARGET, output_directory, **params)
    assert path.read_bytes() == edited_content


def test_rerun_after_a_partial_write_succeeds(data_path, tmp_path, monkeypatch):
    output_directory = tmp_path / "out"
    tb.report(data_path, TARGET, output_directory, model="gaussian", compare="none")
    params = {"model": "mixed", "compare": "none"}

    def raise_error(summary):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tallybayes.reporting.builder.serialize_summary", raise_error)
        with pytest.raises(KeyboardInterrupt):
            tb.report(data_path, TARGET, output_directory, **params)
    tb.report(data_path, TARGET, output_directory, **params)
    assert isinstance(tb.load(output_directory / "model.tb"), tb.MixedNB)


def test_predictions_have_classes_probabilities_and_reasons(data_path, tmp_path):
    new_rows = f"comment,{FEATURE}\n=1+1,2.5\nb,-1.5\nc,\n".encode()
    tb.report(data_path, TARGET, tmp_path, model="gaussian", predict=new_rows, compare="none")
    table = tb.read_table(tmp_path / "predictions.xlsx")
    assert table["comment"][0] == "=1+1"
    assert table["predicted"].to_list() == ["是", "<s>否", "<s>否"]
    expected = tb.load(tmp_path / "model.tb").predict_proba(table.select(FEATURE))
    assert table["p_是"].to_list() == pytest.approx(expected[:, 1])
    assert table["reason_1"][0].startswith(f"{FEATURE} = 2.5 (+")
    assert table["reason_1"][2] is None


def test_notebook_representation_is_sandboxed_iframe(data_path, tmp_path):
    report = tb.report(data_path, TARGET, tmp_path, model="gaussian", compare="none")
    pattern = '<iframe sandbox [^<>]* srcdoc="([^"<>]*)"></iframe>'
    match = re.fullmatch(pattern, report._repr_html_())
    assert html.unescape(match[1]) == (tmp_path / "report.html").read_text("utf-8")


def test_comparison_uses_all_chunks_of_streamed_test_file(data_path, tmp_path, monkeypatch):
    test_path = tmp_path / "test.csv"
    pl.concat([pl.read_csv(data_path)] * 50).write_csv(test_path)
    monkeypatch.setattr(large_files, "CHUNK_BYTES", 4000)
    assert large_files.find_streamed_files(test_path)
    summary = tb.report(data_path, TARGET, tmp_path, model="gaussian", test=test_path).summary
    assert summary["comparison"]["all_rows"] == 3060
    assert summary["comparison"]["models"][0]["accuracy"] == summary["metrics"]["accuracy"]
