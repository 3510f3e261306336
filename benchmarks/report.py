"""The `report` command, against only importing the libraries that an equivalent script needs."""

from tempfile import TemporaryDirectory

from benchmarks.data import DATA_DIRECTORY
from benchmarks.timing import Case, make_cli_call, make_python_call

PEER_SCRIPT = "import sklearn.naive_bayes, matplotlib.pyplot, pandas"


def generate_report_cases():
    """Yield the default report of a small table, a large table and a corpus."""
    with TemporaryDirectory() as directory:
        for relative_path, target, max_slowdown in (
            ("as-found/西瓜数据集3.0.csv", "好瓜", 5),
            ("tables/adult.parquet", "income", 10),
            ("text/waimai_10k.parquet", "label", 10),
        ):
            path = (DATA_DIRECTORY / relative_path).resolve(strict=True)
            yield Case(
                f"report of {path.name}, in at most {max_slowdown} times the imports",
                1 / max_slowdown,
                make_cli_call(directory, "report", path, "-y", target),
                make_python_call(directory, "-c", PEER_SCRIPT),
            )


SUITES = {"report": generate_report_cases}
