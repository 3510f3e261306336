"""Peak memory of a fit, one process per job: `python -m benchmarks.memory` (Linux only)."""

import re
import subprocess
import sys
from pathlib import Path

import tallybayes as tb
from benchmarks import data
from benchmarks.text import make_text_pipeline
from benchmarks.timing import print_header, print_row

# Each job returns an unfitted model, X and y.
JOBS = {
    "TextNB, bigrams of 20newsgroups": lambda: (
        tb.TextNB(ngram_range=(1, 2)),
        *data.load_corpus("20newsgroups"),
    ),
    "scikit-learn, bigrams of 20newsgroups": lambda: (
        make_text_pipeline(ngram_range=(1, 2)),
        *data.load_corpus("20newsgroups"),
    ),
    "GaussianNB, 400 MB of floats": lambda: (tb.GaussianNB(), *data.make_blobs(1_000_000, 50, 10)),
}


def read_megabytes(field):
    """Return a memory `field` of /proc/self/status in MB."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1000


def measure_job(name):
    """Run one job in this process and print its table row."""
    model, X, y = JOBS[name]()
    model.fit(X[:50], y[:50]).predict(X[:9])  # loads the compiled kernels
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    baseline = read_megabytes("VmRSS")
    model.fit(X, y).predict(X[:9])
    peak = read_megabytes("VmHWM")
    print_row(name, f"{peak - baseline:.0f} MB", f"{peak:.0f} MB")


def main():
    """Measure the job named on the command line, or else start a process for each job."""
    if len(sys.argv) > 1:
        measure_job(sys.argv[1])
        return
    print_header("Fit and first prediction", "Peak increase", "Process peak")
    for name in JOBS:
        subprocess.run([sys.executable, "-m", "benchmarks.memory", name], check=True)


if __name__ == "__main__":
    main()
