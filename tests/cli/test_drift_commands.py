"""`predict`, `evaluate` and `update` stop or warn if the data does not fit the model."""

import io
import zipfile
from pathlib import Path

import polars as pl
import pytest

import tallybayes as tb
from tallybayes import jobs
from tallybayes.jobs import line_streams

AS_PERCENT = pl.col("debt_ratio") * 100


@pytest.fixture
def loans(cli, examples):
    cli("train", examples / "loans.csv", "-y", "defaulted", "-o", "m.tb")
    return pl.read_csv(examples / "loans.csv")


@pytest.mark.parametrize("command", ["predict", "evaluate", "update"])
@pytest.mark.parametrize(
    ("change", "evidence"),
    [
        (AS_PERCENT, "outside the training range"),
        (pl.col("income") / 1000, "outside the training range"),
        (pl.col("home") + "?", "unseen in training"),
    ],
    ids=["percent", "thousands", "categories"],
)
def test_severe_drift_stops_unless_allowed(cli, loans, command, change, evidence):
    loans.head(20).with_columns(change).write_csv("new.csv")
    model_bytes = Path("m.tb").read_bytes()
    result = cli(command, "m.tb", "new.csv", code=2)
    for expected in f'"{change.meta.output_name()}"', evidence, "--allow-drift":
        assert expected in result.err
    assert not result.out
    assert Path("m.tb").read_bytes() == model_bytes
    assert evidence in cli(command, "m.tb", "new.csv", "--allow-drift").err


@pytest.mark.parametrize("model", ["auto", "mixed", "tan"])
@pytest.mark.slow
def test_held_out_rows_give_no_warning(cli, loans, model):
    loans[::2].write_csv("train.csv")
    cli("train", "train.csv", "-y", "defaulted", "-o", "m.tb", "--model", model)
    for row_count in 1, 20, loans.height:
        loans[1::2].head(row_count).write_csv("new.csv")
        assert jobs.predict("m.tb", "new.csv").diagnostics == []


@pytest.mark.parametrize(
    ("row_count", "change", "expected"),
    [
        (1, AS_PERCENT, '"debt_ratio": 1 of 1 values, such as "52"'),
        (19, AS_PERCENT, '"debt_ratio": 19 of 19 values'),
        (50, pl.Series("home", ["Ů", *["own", "rent"] * 24, "own"]), '"home": 1 of 50 values'),
        (50, pl.lit(None).alias("debt_ratio"), '"debt_ratio": 50 of 50 values are missing'),
        (200, pl.lit("own").alias("home"), '"home": its 200 values are distributed differently'),
    ],
)
def test_lesser_mismatch_is_a_warning(cli, loans, row_count, change, expected):
    loans.head(row_count).with_columns(change).write_csv("new.csv")
    assert expected in cli("predict", "m.tb", "new.csv").err


@pytest.mark.parametrize(
    "arguments", [["predict"], ["predict", "-o", "p.csv"], ["evaluate"], ["update"]], ids=str
)
def test_streamed_input_is_judged_as_a_whole(cli, loans, arguments):
    command, *options = arguments
    loans.write_csv("good.csv")
    loans[:15].with_columns(AS_PERCENT).write_csv("first.csv")
    loans[15:30].with_columns(AS_PERCENT).write_csv("second.csv")
    loans.head(30).with_columns(AS_PERCENT).write_csv("longer.csv")
    result = cli(command, "m.tb", "first.csv", "second.csv", *options, code=2)
    assert "30 of 30" in result.err
    assert not result.out
    assert not Path("p.csv").exists()
    result = cli(command, "m.tb", "longer.csv", "good.csv", *options)
    assert f"30 of {loans.height + 30:,}" in result.err


def test_line_stream_warns_once_and_stops_at_the_twentieth_row(loans):
    content = loans.head(30).with_columns(AS_PERCENT).write_csv().encode()

    class LineReader(io.BytesIO):
        def read1(self, size):
            return self.readline()

    batches = []
    with pytest.raises(tb.InputError, match="20 of 20"):
        batches.extend(line_streams.predict_lines("m.tb", LineReader(content)))
    assert len(batches) == 19
    assert [item.code for batch in batches for item in batch.diagnostics] == ["out_of_range"]


def test_texts_in_another_language_stop(cli):
    Path("train.csv").write_text("text,y\n" + "free prize,spam\nteam meeting,ham\n" * 30)
    cli("train", "train.csv", "-y", "y", "--kind", "text=text", "-o", "m.tb")
    Path("new.csv").write_text("text\n" + "hola amigo\n" * 600)
    assert "600 of 600 texts" in cli("predict", "m.tb", "new.csv", code=2).err


def test_new_dates_only_warn(tmp_path):
    X = {"cohort": ["2024-01-01", "2024-02-01"] * 20}
    tb.CategoricalNB().fit(X, ["a", "b"] * 20).save(tmp_path / "m.tb")
    _, diagnostics = jobs.predict(tmp_path / "m.tb", b"cohort\n" + b"2024-03-01\n" * 30)
    assert "unseen" in [diagnostic.code for diagnostic in diagnostics]


def test_update_extends_the_range_and_forget_deletes_its_bound(cli, loans):
    loans.head(30).with_columns(debt_ratio=pl.lit(52.125)).write_csv("new.csv")
    cli("update", "m.tb", "new.csv", "--allow-drift")
    assert "outside" not in cli("predict", "m.tb", "new.csv").err
    cli("forget", "m.tb", "new.csv")
    assert b"52.125" not in zipfile.ZipFile("m.tb").read("model.json")
    assert "estimated training range" in cli("predict", "m.tb", "new.csv", code=2).err


def test_update_adds_only_named_classes(cli, loans):
    loans.head(3).with_columns(defaulted=pl.Series(["no", "Y", "N"])).write_csv("new.csv")
    model_bytes = Path("m.tb").read_bytes()
    assert "--new-class Y --new-class N" in cli("update", "m.tb", "new.csv", code=2).err
    assert 'no class "N"' in cli("update", "m.tb", "new.csv", "--new-class", "Y", code=2).err
    assert Path("m.tb").read_bytes() == model_bytes
    cli("update", "m.tb", "new.csv", "--new-class", "Y", "--new-class", "N")
    assert tb.load("m.tb").classes_.tolist() == ["N", "Y", "no", "yes"]


def test_new_integer_class_is_named_by_its_digits(cli):
    tb.GaussianNB().fit({"x": [1.0, 2.0]}, [0, 1]).save("m.tb")
    Path("new.csv").write_text("x,y\n1.5,2\n")
    cli("update", "m.tb", "new.csv", "-y", "y", code=2)
    cli("update", "m.tb", "new.csv", "-y", "y", "--new-class", "2")
    assert tb.load("m.tb").classes_.tolist() == [0, 1, 2]


def test_categories_that_rarely_repeat_give_no_warning(tmp_path):
    X = {"ticket": [f"T{index}" for index in range(200)]}
    tb.CategoricalNB().fit(X, ["a", "b"] * 100).save(tmp_path / "m.tb")
    new_rows = "ticket\n" + "".join(f"T{index}\n" for index in range(200, 400))
    assert jobs.predict(tmp_path / "m.tb", new_rows.encode()).diagnostics == []
