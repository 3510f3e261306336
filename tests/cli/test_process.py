"""The command as a subprocess: on a terminal, interrupted, on a full disk, in other locales."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from unittest.mock import Mock

import polars as pl
import pytest

from tallybayes import jobs
from tallybayes.cli import console

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's terminals and limits"),
]

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
FILES = "part0.csv", "part1.csv"
TRAIN_OPTIONS = "-y", "defaulted", "--model", "mixed"
TRAIN_ARGUMENTS = "train", *FILES, *TRAIN_OPTIONS


@pytest.fixture
def work_directory(tmp_path, examples, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the file size limit would truncate it
    for name in FILES:
        shutil.copy(examples / "loans.csv", name)
    jobs.train(FILES, "defaulted", "model.tb", model="mixed")
    return tmp_path


def write_streamed_files(count):
    """Return `count` copies of a table. Small files are streamed only if their formats differ."""
    names = [f"copy{index}.csv" for index in range(count - 1)]
    for name in names:
        shutil.copy(FILES[0], name)
    pl.read_csv(FILES[0]).write_parquet("copy.parquet")
    return [*names, "copy.parquet"]


def build_command(*arguments):
    return [sys.executable, "-m", "tallybayes", *map(str, arguments)]


def run_command(*arguments, max_file_bytes=None, env=None, stdout=subprocess.PIPE):
    limit = (
        ["sh", "-c", f'ulimit -f {max_file_bytes // 512}; exec "$@"', "sh"]
        if max_file_bytes
        else []
    )
    run_options = {"env": os.environ | (env or {}), "encoding": "utf-8", "timeout": 300}
    return subprocess.run(
        [*limit, *build_command(*arguments)], stdout=stdout, stderr=subprocess.PIPE, **run_options
    )


def run_on_terminal(*arguments, signal_trigger=None, stop_signal=signal.SIGINT):
    """Return the exit status and the output lines. The signal goes to the process group."""
    controller_fd, terminal_fd = os.openpty()
    # A background test run ignores these signals, and the subprocess would inherit that.
    interrupt_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    hangup_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(
        build_command(*arguments), stdout=terminal_fd, stderr=terminal_fd, start_new_session=True
    ) as process:
        signal.signal(signal.SIGINT, interrupt_handler)
        signal.signal(signal.SIGHUP, hangup_handler)
        os.close(terminal_fd)
        output = b""
        with suppress(OSError), os.fdopen(controller_fd, "rb", buffering=0) as terminal:
            while chunk := terminal.read(65536):
                output += chunk
                if signal_trigger and signal_trigger.encode() in output:
                    os.killpg(process.pid, stop_signal)
                    signal_trigger = None
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", output.decode())
    return process.returncode, [line for line in text.splitlines() if line]


def read_files(work_directory):
    paths = (path for path in work_directory.rglob("*") if path.suffix != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", *TRAIN_OPTIONS),
        ("update", "model.tb"),
        ("evaluate", "model.tb"),
        ("predict", "model.tb", "-o", "out.csv"),
    ],
)
def test_progress_shows_row_count_rate_and_remaining_time(work_directory, arguments):
    code, lines = run_on_terminal(*arguments, *write_streamed_files(2))
    assert code == 0
    assert any(re.search(r"1,600 rows, [\d,]+ a second 0:00:00 left", line) for line in lines)


def test_progress_is_suppressed_while_predictions_are_printed(work_directory):
    code, lines = run_on_terminal("predict", "model.tb", *FILES)
    assert code == 0
    assert not any("Predicting" in line for line in lines)


@pytest.mark.parametrize("cluster", [(), ("--cluster", "local")])
@pytest.mark.parametrize("job", ["train", "predict"])
def test_interrupt_changes_no_file(work_directory, job, cluster):
    if cluster:
        pytest.importorskip("distributed")
    (work_directory / "out.csv").write_text("earlier")
    files = write_streamed_files(30 if cluster else 400)
    before = read_files(work_directory)
    arguments = {
        "train": ("train", *files, *TRAIN_OPTIONS),
        "predict": ("predict", "model.tb", *files, "-oout.csv"),
    }
    code, lines = run_on_terminal(
        *arguments[job], *cluster, signal_trigger="%" if cluster else "rows,"
    )
    messages = [line for line in lines if not line.endswith(" left") and "Compiling" not in line]
    assert (code, messages) == (130, ["Interrupted. No file was left half-written."]), "\n".join(
        messages
    )
    assert read_files(work_directory) == before


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_changes_no_file(work_directory, name):
    arguments = ("predict", "model.tb", *write_streamed_files(400), "-oout.csv")
    before = read_files(work_directory)
    stop_signal = getattr(signal, name)
    assert (
        run_on_terminal(*arguments, signal_trigger="rows,", stop_signal=stop_signal)[0]
        == 128 + stop_signal
    )
    assert read_files(work_directory) == before


@pytest.mark.parametrize("data", [FILES[:1], FILES])
@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
def test_full_disk_keeps_previous_predictions(work_directory, data, out):
    jobs.predict_to("model.tb", FILES[0], out)
    before = read_files(work_directory)
    result = run_command(
        "predict",
        "model.tb",
        *data,
        "-o",
        out,
        max_file_bytes=4096,
        env={"TMPDIR": str(work_directory)},
    )
    message = f"Error: {out}: the file cannot be written: File too large. Choose another path.\n"
    assert (result.returncode, result.stderr) == (2, message)
    assert read_files(work_directory) == before


def test_full_disk_keeps_previous_model(work_directory):
    before = read_files(work_directory)
    result = run_command(*TRAIN_ARGUMENTS, max_file_bytes=512)
    assert (result.returncode, result.stderr) == (2, "Error: model.tb: File too large.\n")
    assert read_files(work_directory) == before


def test_write_error_on_stdout_is_reported(work_directory):
    with (work_directory / "out.txt").open("w") as out:
        result = run_command(
            "bayes",
            "--prior",
            "a=.5,b=.5",
            *["--evidence", "a=.1,b=.2"] * 20,
            max_file_bytes=512,
            stdout=out,
        )
    assert (result.returncode, result.stderr) == (2, "Error: standard output: File too large.\n")


@pytest.mark.parametrize("env", [ASCII_LOCALE, {"PYTHONIOENCODING": "cp1252"}])
def test_chinese_arguments_and_output_in_any_locale(tmp_path, examples, env):
    jobs.train(examples / "messages.csv", "label", tmp_path / "模型.tb", model="multinomial")
    result = run_command("predict", tmp_path / "模型.tb", "--text", "免费领取红包", env=env)
    assert "免费领取红包,spam" in result.stdout


def test_gbk_locale_decodes_arguments_and_file_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUTF8", raising=False)
    build_locale = ["localedef", "-f", "GBK", "-i", "zh_CN", tmp_path / "zh_CN.GBK"]
    if not shutil.which("localedef") or subprocess.run(build_locale).returncode:
        pytest.skip("needs the sources of the locale zh_CN.GBK")
    # The GBK bytes of 学校 are also valid UTF-8.
    data_name, model_name, target = (
        os.fsdecode(text.encode("gbk")) for text in ("西瓜.csv", "学校.tb", "好瓜")
    )
    (tmp_path / data_name).write_text("色泽,好瓜\n" + "青绿,是\n乌黑,否\n" * 10, "utf-8")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "zh_CN.GBK"}
    result = run_command(
        "train", data_name, "-y", target, "-o", model_name, "--model", "mixed", env=env
    )
    assert result.returncode == 0, result.stderr
    assert "学校.tb" in result.stdout + result.stderr
    assert "青绿,是,是" in run_command("predict", model_name, data_name, env=env).stdout


def test_windows_expands_only_the_home_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["tallybayes", "~/a.csv", "--na", "?", "--text", "~", "$HOME"])
    assert console.get_arguments("nt") == [str(tmp_path / "a.csv"), *sys.argv[2:]]


def test_closed_stderr_does_not_redirect_messages_to_stdout(work_directory):
    shell_command = ["sh", "-c", 'exec "$@" 2>&-', "sh", *build_command(*TRAIN_ARGUMENTS, "--json")]
    result = subprocess.run(shell_command, stdout=subprocess.PIPE, timeout=300, check=True)
    assert json.loads(result.stdout)["rows"] == 1600


def test_einval_on_windows_is_a_broken_pipe(monkeypatch, tmp_path):
    with (tmp_path / "out").open("w") as out:
        failing_flush = Mock(side_effect=OSError(errno.EINVAL, "Invalid argument"))
        monkeypatch.setattr(sys, "stdout", Mock(flush=failing_flush, fileno=out.fileno))
        with pytest.raises(BrokenPipeError), console.flush_stdout_on_exit("nt"):
            pass
