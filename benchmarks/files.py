"""From a large CSV file to a saved model, timed as complete processes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import data
from benchmarks.timing import Case, make_cli_call, make_python_call

PEER_SCRIPT = """
import pickle, pandas
from sklearn.naive_bayes import GaussianNB
table = pandas.read_csv("rows.csv")
model = GaussianNB().fit(table.drop(columns="y"), table["y"])
with open("model.pkl", "wb") as file:
    pickle.dump(model, file)
"""


def generate_large_csv_cases():
    """Yield two files of about 500 MB: with full precision, and with six decimals."""
    with TemporaryDirectory() as directory:
        for row_count, float_precision in (1_280_000, None), (2_700_000, 6):
            X, y = data.make_blobs(row_count, 20, 3)
            path = Path(directory, "rows.csv")
            pl.DataFrame(X).with_columns(y=y).write_csv(path, float_precision=float_precision)
            yield Case(
                f"{path.stat().st_size / 1e6:.0f} MB CSV of {row_count:,}×20 to a Gaussian model",
                1.7,
                make_cli_call(directory, "train", "rows.csv", "-y", "y", "--model", "gaussian"),
                make_python_call(directory, "-c", PEER_SCRIPT),
                make_python_call(directory, "-c", "import polars; polars.read_csv('rows.csv')"),
            )


SUITES = {"large_csv": generate_large_csv_cases}
