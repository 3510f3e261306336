"""Start-up and first-use latency, timed as complete processes."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib

import tallybayes as tb
from benchmarks import data
from benchmarks.classic import ESTIMATOR_NAMES
from benchmarks.text import make_text_pipeline
from benchmarks.timing import Case, make_cli_call, make_python_call

FIT_SCRIPT = """
import numpy
from {module} import {estimator}
X = numpy.array([[0.0, 2], [1, 1], [8, 0]])
{estimator}().fit(X, numpy.array([0, 0, 1])).predict(X)
"""
PEER_PREDICT_SCRIPT = "import joblib; joblib.load('spam.pkl').predict(['free prize'])"
LOANS_PATH = Path(__file__).resolve().parents[1] / "examples" / "loans.csv"


def run_with_empty_cache(run_process):
    """Call `run_process` with an empty kernel cache directory."""
    with TemporaryDirectory() as cache_directory:
        run_process(env=os.environ | {"NUMBA_CACHE_DIR": cache_directory})


def generate_startup_cases():
    """Yield the import, `--help` and one prediction, with cached kernels."""
    with TemporaryDirectory() as directory:
        import_peer = make_python_call(directory, "-c", "import sklearn.naive_bayes")
        run = make_python_call(directory, "-c", "import tallybayes")
        yield Case("import tallybayes", 1 / 0.15, run, import_peer)
        yield Case("tallybayes --help", 1 / 0.15, make_cli_call(directory, "--help"), import_peer)
        texts, labels = data.load_corpus("sms_spam")
        tb.TextNB().fit(texts, labels).save(Path(directory, "spam.tb"))
        joblib.dump(make_text_pipeline().fit(texts, labels), Path(directory, "spam.pkl"))
        yield Case(
            "predict one text",
            1 / 0.9,
            make_cli_call(directory, "predict", "spam.tb", "--text", "free prize"),
            make_python_call(directory, "-c", PEER_PREDICT_SCRIPT),
        )


def generate_first_run_cases():
    """Yield jobs that must first compile their kernels."""
    with TemporaryDirectory() as directory:
        for name in ESTIMATOR_NAMES:
            run, run_peer = (
                make_python_call(directory, "-c", FIT_SCRIPT.format(module=module, estimator=name))
                for module in ("tallybayes", "sklearn.naive_bayes")
            )
            run_uncached = partial(run_with_empty_cache, run)
            yield Case(f"{name} fit and predict, empty kernel cache", 1 / 3, run_uncached, run_peer)
        run = make_cli_call(directory, "report", LOANS_PATH, "-y", "defaulted")
        run_uncached = partial(run_with_empty_cache, run)
        yield Case("The first report, against the second", 1 / 4, run_uncached, run)


SUITES = {"startup": generate_startup_cases, "first_run": generate_first_run_cases}
