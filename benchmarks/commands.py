"""Each command as a complete process, against an equivalent script.

Start-up or parsing dominates both sides. Within a suite, later commands read the files that
earlier ones write.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import tallybayes as tb
from benchmarks import data
from benchmarks.timing import Case, make_cli_call, make_python_call

READ_DATA = """
import joblib, pandas
frame = pandas.read_csv("rows.csv")
X = frame.drop(columns="y")
y = frame["y"]
"""
TRAIN = """
from sklearn.naive_bayes import GaussianNB
joblib.dump(GaussianNB().fit(X, y), "model.pkl")
"""
PREDICT = """
model = joblib.load("model.pkl")
frame[list("abc")] = model.predict_proba(X)
frame["predicted"] = model.predict(X)
frame.to_csv("out.csv")
"""
EVALUATE = """
from sklearn import metrics
probabilities = joblib.load("model.pkl").predict_proba(X)
print(metrics.classification_report(y, probabilities.argmax(axis=1)))
print(metrics.log_loss(y, probabilities))
print(metrics.roc_auc_score(y, probabilities, multi_class="ovr"))
"""
UPDATE = """
joblib.dump(joblib.load("model.pkl").partial_fit(X, y), "model.pkl")
"""
INSPECT = """
from sklearn.feature_selection import f_classif
print(frame.describe(), frame.nunique(), frame.duplicated().sum())
print(frame[:2000].corr(), f_classif(X, y))
"""
PEER_SCRIPTS = {
    "train rows.csv -y y --model gaussian": READ_DATA + TRAIN,
    "predict model.tb rows.csv -o out.csv": READ_DATA + PREDICT,
    "evaluate model.tb rows.csv": READ_DATA + EVALUATE,
    "explain model.tb": "import joblib; print(joblib.load('model.pkl').theta_)",
    "update model.tb rows.csv": READ_DATA + UPDATE,
    "forget model.tb rows.csv -y y": READ_DATA + TRAIN,
    "inspect rows.csv -y y": READ_DATA + INSPECT,
}
PYAGRUM_SCRIPTS = {
    "query net.bif lung": (
        "network = gum.loadBN('net.bif'); print(gum.LazyPropagation(network).posterior('lung'))"
    ),
    "sample net.bif -n 100000 -o rows.csv": (
        "network = gum.loadBN('net.bif'); gum.generateSample(network, 100000, 'rows.csv')"
    ),
    "learn rows.csv -o learned.bif --tabu 0": (
        "learner = gum.BNLearner('rows.csv'); "
        "dag = learner.useGreedyHillClimbing().useScoreBIC().useNoPrior().learnDAG(); "
        "gum.saveBN(learner.useSmoothingPrior(1).learnParameters(dag), 'learned.bif')"
    ),
    "convert net.bif -o net.net": "gum.saveBN(gum.loadBN('net.bif'), 'net.net')",
}


def generate_command_cases():
    """Yield the classifier commands on a small and a large CSV file."""
    for row_count in 200, 500_000:
        with TemporaryDirectory() as directory:
            X, y = data.make_blobs(row_count, 12, 3)
            frame = pl.DataFrame(X.round(5)).with_columns(y=y)
            frame.write_csv(Path(directory, "rows.csv"))
            for command, script in PEER_SCRIPTS.items():
                arguments = command.split()
                if arguments[0] == "forget":  # every repetition subtracts the rows again
                    model = tb.GaussianNB().fit(frame.drop("y"), y, sample_weight=100)
                    model.save(Path(directory, "model.tb"))
                yield Case(
                    f"{arguments[0]}, {row_count:,}×12",
                    1,
                    make_cli_call(directory, *arguments),
                    make_python_call(directory, "-c", script),
                )


def generate_network_command_cases():
    """Yield the `network` commands on `asia`."""
    network_directory = (data.DATA_DIRECTORY / "networks").resolve(strict=True)
    with TemporaryDirectory() as directory:
        tb.read_network(network_directory / "asia.bif.gz").save(Path(directory, "net.bif"))
        for command, script in PYAGRUM_SCRIPTS.items():
            arguments = command.split()
            yield Case(
                f"network {arguments[0]}, against pyAgrum",
                1,
                make_cli_call(directory, "network", *arguments),
                make_python_call(directory, "-c", f"import pyagrum as gum; {script}"),
            )


SUITES = {"commands": generate_command_cases, "network_commands": generate_network_command_cases}
