"""Files larger than memory, as complete processes: `python -m benchmarks.large [scale|peers]`.

`scale` trains under a 2 GB memory limit on ten hard links to one generated file (Linux only).
`peers` requires pyspark, in this interpreter or in the one that `SPARK_PYTHON` names.
"""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
lazy import resource

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.timing import print_header, print_row

MEMORY_LIMIT_BYTES = 2 * 10**9
SKLEARN_SCRIPT = """
import pickle, sys, pyarrow.parquet
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
is_text = "text" in sys.argv[1]
model = MultinomialNB() if is_text else GaussianNB()
hashing = HashingVectorizer(alternate_sign=False, norm=None)
for batch in pyarrow.parquet.ParquetFile(sys.argv[1]).iter_batches(100_000):
    frame = batch.to_pandas()
    X = hashing.transform(frame["text"]) if is_text else frame.drop(columns="y").to_numpy()
    model.partial_fit(X, frame["y"], classes=[0, 1, 2])
with open("model.pkl", "wb") as file:
    pickle.dump(model, file)
"""
SPARK_SCRIPT = """
import sys
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import HashingTF, Tokenizer, VectorAssembler
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g")
spark = spark.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
frame = spark.getOrCreate().read.parquet(sys.argv[1])
if "text" in sys.argv[1]:
    frame = Tokenizer(inputCol="text", outputCol="words").transform(frame)
    frame = HashingTF(inputCol="words", outputCol="features").transform(frame)
    model_type = "multinomial"
else:
    columns = [name for name in frame.columns if name != "y"]
    frame = VectorAssembler(inputCols=columns, outputCol="features").transform(frame)
    model_type = "gaussian"
NaiveBayes(labelCol="y", modelType=model_type).fit(frame).write().overwrite().save("spark_model")
"""
DECODE_SCRIPT = """
import sys, polars
for _ in polars.scan_parquet(sys.argv[1]).collect_batches():
    pass
"""


def write_numbers(path, gigabytes):
    """Write a Parquet file of 50 float columns."""
    X, y = data.make_blobs(int(gigabytes * 1e9 / 400), 50, 3)
    pl.DataFrame(X).with_columns(y=y).write_parquet(path)


def write_texts(path, gigabytes):
    """Write a Parquet file of 100-word texts, Zipf-distributed over a vocabulary of 200,000."""
    rng = np.random.default_rng(0)
    vocabulary = pl.Series(data.make_vocabulary(200_000, rng))
    batches = []
    byte_count = 0
    while byte_count < gigabytes * 1e9:
        y = rng.integers(3, size=50_000)
        ranks = (199_990 ** rng.random((len(y), 100))).astype(np.int32) + y[:, None]
        texts = vocabulary.gather(ranks.ravel()).reshape(ranks.shape).arr.join(" ")
        batches.append(pl.DataFrame({"text": texts, "y": y}))
        byte_count += texts.str.len_bytes().sum()
    pl.concat(batches).write_parquet(path, row_group_size=50_000)


def measure_process(directory, command, memory_limit=None):
    """Run `command` and return its seconds and peak resident memory in MB."""
    set_limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (memory_limit, memory_limit))
    start_time = perf_counter()
    process = subprocess.Popen(
        command,
        cwd=directory,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=set_limit if memory_limit else None,
    )
    peak_kilobytes = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        if match := re.search(r"VmHWM:\s*(\d+)", status):
            peak_kilobytes = max(peak_kilobytes, int(match[1]))
        sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return perf_counter() - start_time, peak_kilobytes / 1000


def measure_best_time(directory, command):
    """Return the best time of three runs, or of one run if it exceeds 25 seconds."""
    seconds, _ = measure_process(directory, command)
    if seconds > 25:
        return seconds
    return min(seconds, *(measure_process(directory, command)[0] for _ in range(2)))


def make_train_command(source, model_name):
    """Return the `tallybayes train` command line."""
    return [sys.executable, "-m", "tallybayes", "train", source, "-y", "y", "--model", model_name]


def measure_scaling(directory):
    """Print the time and peak memory for one file and for ten."""
    print_header("Input", "Model", "Time", "Peak memory")
    for name, write_file, gigabytes, model_names in (
        ("numbers", write_numbers, 1, ["gaussian", "auto"]),
        ("text", write_texts, 0.5, ["multinomial"]),
    ):
        first_path = directory / f"{name}0.parquet"
        write_file(first_path, gigabytes)
        for index in range(1, 10):
            os.link(first_path, directory / f"{name}{index}.parquet")
        for model_name in model_names:
            for source, file_count in (first_path.name, 1), (f"{name}?.parquet", 10):
                command = make_train_command(source, model_name)
                seconds, peak = measure_process(directory, command, MEMORY_LIMIT_BYTES)
                description = f"{gigabytes * file_count:g} GB of {name}"
                print_row(description, model_name, f"{seconds:.1f} s", f"{peak:.0f} MB")


def compare_with_peers(directory):
    """Print the training times of tallybayes, scikit-learn and Spark."""
    print_header("Input", "tallybayes", "scikit-learn", "Spark MLlib", "Decoding alone")
    spark_python = os.environ.get("SPARK_PYTHON", sys.executable)
    for name, write_file, model_name, gigabytes in (
        ("numbers", write_numbers, "gaussian", 1),
        ("numbers", write_numbers, "gaussian", 4),
        ("text", write_texts, "multinomial", 1),
    ):
        source = f"{name}.parquet"
        write_file(directory / source, gigabytes)
        os.sync()  # otherwise write-back competes with the first runs for a core
        seconds = measure_best_time(directory, make_train_command(source, model_name))
        cells = [f"{gigabytes} GB of {name}", f"{seconds:.1f} s"]
        for python, script in (sys.executable, SKLEARN_SCRIPT), (spark_python, SPARK_SCRIPT):
            peer_seconds = measure_best_time(directory, [python, "-c", script, source])
            cells.append(f"{peer_seconds:.1f} s ({peer_seconds / seconds:.1f}×)")
        decode_seconds = measure_best_time(directory, [sys.executable, "-c", DECODE_SCRIPT, source])
        print_row(*cells, f"{decode_seconds:.1f} s")


def main():
    """Run the measurements named on the command line, or both."""
    measurements = {"scale": measure_scaling, "peers": compare_with_peers}
    for name in sys.argv[1:] or measurements:
        with TemporaryDirectory() as directory:
            measurements[name](Path(directory))


if __name__ == "__main__":
    main()
