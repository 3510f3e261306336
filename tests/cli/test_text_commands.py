"""The commands of a spam filter: text options, standard input, update and forget."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes.jobs.line_streams import predict_lines
from tallybayes.tables import ReadOptions

COMMAND = [sys.executable, "-m", "tallybayes"]


@pytest.fixture
def messages(cli, examples):
    cli("train", examples / "messages.csv", "-y", "label", "--model", "multinomial")
    return pl.read_csv(examples / "messages.csv")


@pytest.mark.parametrize("model_name", ["mixed", "multinomial", "complement"])
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--tokens char --ngram-range 2,3", {"tokens": "char", "ngram_range": (2, 3)}),
        (
            "--tokens word --user-words w.txt",
            {"tokens": "word", "user_words": ["点击链接", "gift card"]},
        ),
        ("--no-lowercase --no-normalize", {"lowercase": False, "normalize": False}),
        ("--stop-words both --alpha 0.5", {"stop_words": "both", "alpha": 0.5}),
        ("--stop-words w.txt", {"stop_words": ["点击链接", "gift card"]}),
        ("--weighting tfidf --sublinear-tf", {"weighting": "tfidf", "sublinear_tf": True}),
        ("--weighting tfidf --norm none", {"weighting": "tfidf", "norm": None}),
        ("--min-df 2 --max-df 0.1", {"min_df": 2, "max_df": 0.1}),
        ("--max-features 40 --weighting presence", {"max_features": 40, "weighting": "presence"}),
        ("--k-best 20 --select mutual_info", {"k_best": 20, "select": "mutual_info"}),
    ],
)
def test_text_flags_match_python_parameters(cli, examples, model_name, flags, settings):
    Path("w.txt").write_bytes("点击链接 5 n\r\ngift card\r\n\r\n".encode("gbk"))
    cli("train", examples / "messages.csv", "-y", "label", "--model", model_name, *flags.split())
    table = pl.read_csv(examples / "messages.csv")
    model = tb.TextNB("multinomial" if model_name == "mixed" else model_name, **settings)
    expected = model.fit(table["text"], table["label"]).predict_proba(table["text"])
    np.testing.assert_allclose(tb.load("model.tb").predict_proba(table[["text"]]), expected)


def test_predict_accepts_text_option(cli, messages):
    predictions = cli("predict", "model.tb", "--text", "免费领取红包", "--text", "", "--json").json
    assert (predictions[0]["predicted"], predictions[1]["p_spam"]) == ("spam", pytest.approx(0.5))


def test_each_input_line_gets_one_prediction(cli, messages):
    lines = [
        b'"free, prize\r',
        b"",
        "明天开会".encode(),
        b"\xff\x81\x00 cash",
        b"home",
    ]
    output_lines = cli("predict", "model.tb", "-", stdin=b"\n".join(lines)).out.splitlines()
    assert [line.split("\t")[0] for line in output_lines] == ["spam", "ham", "ham", "spam", "ham"]


@pytest.mark.parametrize("input_format", ["text", "csv", "jsonl"])
@pytest.mark.slow
def test_lines_are_predicted_before_stdin_closes(cli, messages, input_format):
    lines = {
        "text": ["claim a free prize", "明天开会"],
        "csv": ['id,text\n1,"claim a\nfree prize"', "2,明天开会"],
        "jsonl": ['{"text": "claim a free prize"}', '{"text": "明天开会"}'],
    }[input_format]
    command = [
        *COMMAND,
        "predict",
        "model.tb",
        "-",
        "--json",
        *["--header"] * (input_format != "text"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as process:
        for line, label in zip(lines, ["spam", "ham"], strict=True):
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["predicted"] == label
    assert process.returncode == 0


def test_update_then_forget_equals_retraining(cli, messages):
    new_rows = pl.DataFrame(
        {"label": ["work", "SPAM "], "text": ["quarterly figures", "zebra sale"]}
    )
    new_rows.write_csv("new_rows.csv")
    messages.head(5).write_csv("old.csv")
    cli("update", "model.tb", "new_rows.csv", "--new-class", "work")
    class_counts = cli("forget", "model.tb", "old.csv", "--json").json["classes"]
    assert class_counts == {"ham": 18, "spam": 14, "work": 1}
    texts = [*messages["text"][5:], *new_rows["text"]]
    expected = tb.TextNB().fit(texts, [*messages["label"][5:], "work", "spam"])
    assert tb.load("model.tb").vocabulary_ == expected.vocabulary_
    np.testing.assert_allclose(
        tb.load("model.tb").predict_proba(texts), expected.predict_proba(texts)
    )

    before = Path("model.tb").read_bytes()
    assert "cannot be forgotten" in cli("forget", "model.tb", "old.csv", code=2).err
    assert Path("model.tb").read_bytes() == before


@pytest.mark.slow
def test_concurrent_updates_lose_no_rows(cli, messages):
    for number in range(4):
        Path(f"{number}.csv").write_text(f"text,label\nword{number} again,spam\n")
    processes = [subprocess.Popen([*COMMAND, "update", "model.tb", f"{n}.csv"]) for n in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert tb.load("model.tb").class_count_.tolist() == [18, 22]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.slow
def test_kill_during_write_keeps_the_model_and_releases_the_lock(cli, messages, examples):
    before = Path("model.tb").read_bytes()
    kill_on_fsync = (
        "import os; from tallybayes import cli; os.fsync = lambda _: os.kill(os.getpid(), 9)"
    )
    arguments = ["update", "model.tb", str(examples / "messages.csv")]
    assert (
        subprocess.run(
            [sys.executable, "-c", f"{kill_on_fsync}; cli.main()", *arguments]
        ).returncode
        == -9
    )
    assert Path("model.tb").read_bytes() == before
    assert cli(*arguments, "--json").json["classes"] == {"ham": 36, "spam": 36}


def test_utf_16_line_stream_is_rejected():
    model = tb.TextNB().fit(["win", "hello"], ["spam", "ham"])._model
    stream = io.BytesIO("win\nhello\n".encode("utf-16"))
    with pytest.raises(tb.InputError, match="Give a file, or send UTF-8"):
        next(predict_lines(model, stream, ReadOptions(encoding="utf-16")))
