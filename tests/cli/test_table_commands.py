"""Training, predicting and evaluating tables from the command line."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tallybayes as tb

TARGETS_BY_DATASET = {
    "adult": "income",
    "house_votes_84": "Class",
    "splice": "Class",
    "titanic": "survived",
}


def parse_csv(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def test_predictions_match_the_python_estimator(cli, examples):
    cli("train", examples / "loans.csv", "-y", "defaulted", "-o", "m.tb", "--model", "mixed")
    cli("predict", "m.tb", examples / "new_loans.csv", "-o", "p.csv")
    loans = pl.read_csv(examples / "loans.csv")
    new = pl.read_csv(examples / "new_loans.csv")
    model = tb.MixedNB().fit(loans.drop("defaulted"), loans["defaulted"])
    predictions = pl.read_csv("p.csv")
    assert predictions.columns == [*new.columns, "predicted", "p_no", "p_yes"]
    assert predictions["predicted"].to_list() == model.predict(new).tolist()
    np.testing.assert_allclose(predictions["p_no", "p_yes"].to_numpy(), model.predict_proba(new))
    np.testing.assert_allclose(tb.load("m.tb").predict_proba(new), model.predict_proba(new))


def test_evaluate_matches_published_metrics(cli, shared):
    cli("train", shared / "worked/gaussian_train.csv", "-y", "y", "--model", "gaussian")
    metrics = cli("evaluate", "model.tb", shared / "worked/gaussian_test.csv", "--json").json
    assert metrics["confusion"] == [[52, 8], [1, 59]]
    assert (metrics["roc_auc"], metrics["log_loss"]) == pytest.approx((0.9594, 0.2608), abs=5e-5)
    assert "0.9250" in cli("evaluate", "model.tb", shared / "worked/gaussian_test.csv").out


@pytest.mark.slow
def test_csv_and_parquet_give_equal_models(cli, shared):
    for path in sorted(shared.glob("data/t*/*.parquet")):
        label = TARGETS_BY_DATASET.get(
            path.stem, "label" if path.parent.name == "text" else "class"
        )
        rows = pl.read_parquet(path)
        rows = rows.sample(min(rows.height, 1500), seed=0)
        rows.write_csv("rows.csv")
        rows.write_parquet("rows.parquet")
        losses = []
        for source in "rows.csv", "rows.parquet":
            summary = cli("train", source, "-y", label, "--model", "mixed", "--json").json
            assert "split" not in summary["kinds"]
            metrics = cli("evaluate", "model.tb", "rows.csv", "--json").json
            assert metrics["accuracy"] > 0.6, path.name
            losses.append(metrics["log_loss"])
        assert losses[0] == pytest.approx(losses[1]), path.name


@pytest.mark.slow
def test_report_writes_its_files(cli, examples):
    summary = cli("report", examples / "loans.csv", "-y", "defaulted", "--json").json
    assert summary["metrics"]["accuracy"] > 0.75
    assert {"report.html", "summary.json", "model.tb"} <= {p.name for p in Path("out").iterdir()}
    assert cli("evaluate", "out/model.tb", examples / "loans.csv", "--json").json["rows"] == 800


def test_predict_uses_the_training_schema_and_preserves_other_columns(cli):
    Path("a.csv").write_text("code,y\n" + "007,1\n7,2\nx,2\n" * 4)
    Path("b.csv").write_text("predicted,Code,price\nmine,007,1.50\n=1+1,7,02\n")
    cli("train", "a.csv", "-y", "y", "--model", "mixed")
    predictions = parse_csv(cli("predict", "model.tb", "b.csv").out)
    assert predictions["predicted_2"].to_list() == ["1", "2"]
    assert predictions["predicted"].to_list() == ["mine", "'=1+1"]
    assert predictions["price"].to_list() == ["1.50", "02"]


def test_equal_numeric_labels_are_one_class(cli):
    Path("a.csv").write_text("x,y\n" + "a,1\nb,0\n" * 4)
    Path("b.jsonl").write_text(
        '{"x": "a", "y": "1.0"}\n{"x": "b", "y": "0"}\n{"x": "b", "y": "5"}\n'
    )
    cli("train", "a.csv", "-y", "y", "--model", "mixed")
    result = cli("evaluate", "model.tb", "b.jsonl", "--json")
    assert result.json["accuracy"] == pytest.approx(2 / 3)
    assert 'no class "5"' in result.err


def test_boolean_categories_are_recognized_at_prediction(cli):
    Path("a.csv").write_text("x,z,y\n" + "true,k,a\nfalse,k,b\nfalse,m,b\ntrue,m,b\n" * 4)
    cli("train", "a.csv", "-y", "y", "--model", "categorical")
    rows = pl.read_csv("a.csv")
    expected = tb.CategoricalNB().fit(rows["x", "z"], rows["y"]).predict_proba(rows["x", "z"])
    predictions = cli("predict", "model.tb", "a.csv", "--json").json
    assert [row["p_a"] for row in predictions] == pytest.approx(expected[:, 0])


def test_models_fitted_without_names_match_by_position(cli, examples):
    tb.GaussianNB().fit([[0, 1], [1, 0], [8, 9], [9, 8]], [0, 0, 1, 1]).save("g.tb")
    Path("a.csv").write_text("u,v,y\n9,9,1\n0,0,0\n")
    assert cli("evaluate", "g.tb", "a.csv", "-y", "y", "--json").json["accuracy"] == 1
    assert "match by position" in cli("predict", "g.tb", "a.csv", code=2).err
    assert "-y" in cli("evaluate", "g.tb", "a.csv", code=2).err
    tb.TextNB().fit(["free prize", "see you at home"], ["spam", "ham"]).save("t.tb")
    assert (
        cli("predict", "t.tb", examples / "messages.csv", "--json").json[0]["predicted"] == "spam"
    )


def test_unlabeled_rows_are_reported_and_do_not_shift_error_locations(cli):
    Path("a.csv").write_text("u,v,y\n1,2,a\n3,1,\n2,2,b\n4,-1,b\n")
    assert "1 row(s) without a label" in cli("train", "a.csv", "-y", "y", "--model", "mixed").err
    result = cli("train", "a.csv", "-y", "y", "--model", "multinomial", code=2)
    assert 'a.csv, column "v", row 5: -1 is negative' in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "a.csv"], "with -y"),
        (["train", "a.csv", "-y", "lable"], 'Did you mean "label"'),
        (["train", "b.csv", "-y", "label"], "no such file"),
        (["train", "a.csv", "-y", "size"], "regression"),
        (["train", "a.csv", "-y", "label", "-o", "a.csv"], "also an input"),
        (["train", "a.csv", "-y", "label", "--drop", "color"], 'Did you mean "colour"'),
        (["train", "a.csv", "-y", "label", "--model", "gausian"], 'Did you mean "gaussian"'),
        (["train", "a.csv", "-y", "label", "--model", "gaussian"], '"colour"'),
        (["train", "a.csv", "-y", "label", "--tokens", "word"], "no column is read as text"),
        (["train", "a.csv", "-y", "label", "--model", "mixed", "--alpha", "-1"], "alpha"),
        (["train", "a.csv", "-y", "label", "--kind", "size"], "COLUMN=KIND"),
        (["train", "a.csv", "-y", "label", "--prior", "a=1"], 'class "b"'),
        (["predict", "none.tb", "a.csv"], "none.tb"),
        (["predict", "a.csv", "a.csv"], "not a tallybayes model"),
        (["predict", "model.tb"], "--text"),
        (["predict", "model.tb", "--text", "hello"], "reads a table"),
        (["predict", "model.tb", "a.csv", "-o", "a.csv"], "also an input"),
        (["predict", "model.tb", "short.csv"], '"size"'),
        (["evaluate", "model.tb", "a.csv", "-y", "other"], "the model's classes"),
        (["update", "none.tb", "a.csv"], "none.tb"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(cli, arguments, message):
    rows = "red,1.5,a,p\nblue,2.5,b,p\nred,0.5,a,q\nred,2.0,b,q\nblue,1.0,a,p\n"
    Path("a.csv").write_text(content := "colour,size,label,other\n" + rows)
    Path("short.csv").write_text("colour,label\nred,a\n")
    cli("train", "a.csv", "-y", "label", "--drop", "other", "--model", "mixed")
    result = cli(*arguments, code=2)
    assert message in result.err.splitlines()[-1]
    assert result.out == ""
    assert Path("a.csv").read_text() == content


@pytest.mark.parametrize(
    ("arguments", "heavy_modules"),
    [
        (["--help"], {"numpy", "numba", "polars", "sklearn"}),
        (["train", "loans.csv", "-y", "defaulted"], {"sklearn", "matplotlib", "pandas"}),
    ],
)
def test_commands_import_only_what_they_need(examples, tmp_path, arguments, heavy_modules):
    (tmp_path / "loans.csv").write_bytes((examples / "loans.csv").read_bytes())
    command = [sys.executable, "-X", "importtime", "-m", "tallybayes", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "tallybayes.cli" in imported
    assert not imported & heavy_modules


@pytest.mark.parametrize("name", ["*", "^a.*$"])
@pytest.mark.parametrize("column", ["income", "defaulted"])
def test_column_name_is_not_a_polars_pattern(cli, examples, tmp_path, name, column):
    loans = (examples / "loans.csv").read_text("utf-8")
    (tmp_path / "a.csv").write_text(loans.replace(column, name, 1), "utf-8")
    cli("train", "a.csv", "-y", name if column == "defaulted" else "defaulted", "--model", "mixed")
    assert f"{name}_" in cli("predict", "model.tb", "a.csv").out.splitlines()[0].split(",")


@pytest.mark.parametrize("value", [b"\xff", [b"\xff"], {"image": b"\xff"}])
def test_binary_column_is_written_to_json(cli, examples, value):
    cli("train", examples / "loans.csv", "-y", "defaulted", "--model", "mixed")
    rows = pl.read_csv(examples / "new_loans.csv").head(1)
    rows.with_columns(more=pl.Series([value])).write_parquet("a.parquet")
    assert cli("predict", "model.tb", "a.parquet", "--json").json[0]["more"] == str(value)
    cli("predict", "model.tb", "a.parquet", "-o", "a.jsonl")
    assert pl.read_ndjson("a.jsonl")["more"][0] == str(value)


def test_incompatible_extra_columns_are_rejected(cli, examples):
    cli("train", examples / "loans.csv", "-y", "defaulted", "--model", "mixed")
    rows = pl.read_csv(examples / "new_loans.csv").head(1)
    for name, value in ("a", [1]), ("b", "text"):
        rows.with_columns(more=pl.Series([value])).write_parquet(f"{name}.parquet")
    result = cli("predict", "model.tb", "a.parquet", "b.parquet", "-o", "c.csv", code=2)
    assert "cannot be joined" in result.err
