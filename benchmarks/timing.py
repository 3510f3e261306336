"""Benchmark cases, their measurement, and Markdown output."""

import gc
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from time import perf_counter

MIN_SAMPLE_SECONDS = 0.02
SECONDS_PER_CASE = 1.5
SLOW_ROUND_SECONDS = 7
MIN_ROUND_COUNT = 3
MAX_ROUND_COUNT = 15


@dataclass
class Case:
    """One job, implemented with tallybayes (`run`) and with a peer library (`run_peer`)."""

    name: str
    target_ratio: float  # minimum of the peer's time divided by ours
    run: Callable[[], object]
    run_peer: Callable[[], object]
    read_input: Callable[[], object] | None = None  # one pass over the input: a lower bound
    repeat_peer: bool = True  # False for a peer that takes many seconds


@dataclass
class Timing:
    """Median seconds per call. A call that was not measured has None."""

    seconds: float
    peer_seconds: float | None = None
    read_seconds: float | None = None


def time_call(function, repeat_count=1):
    """Return the mean seconds of `repeat_count` consecutive calls of `function`."""
    start_time = perf_counter()
    for _ in range(repeat_count):
        function()
    return (perf_counter() - start_time) / repeat_count


def get_repeat_count(seconds):
    """Return the number of calls of duration `seconds` that fill one sample."""
    return max(1, int(MIN_SAMPLE_SECONDS / seconds))


def measure_case(case, include_peer=True):
    """Time the calls of `case` in interleaved rounds, so that machine load affects all equally."""
    gc.collect()
    case.run()  # compiles the kernels
    calls = {"seconds": case.run}
    if include_peer:
        calls["peer_seconds"] = case.run_peer
        if case.read_input:
            calls["read_seconds"] = case.read_input
    latest = {field: time_call(call) for field, call in calls.items()}
    round_seconds = sum(seconds * get_repeat_count(seconds) for seconds in latest.values())
    round_count = min(MAX_ROUND_COUNT, max(MIN_ROUND_COUNT, int(SECONDS_PER_CASE / round_seconds)))
    if round_seconds > SLOW_ROUND_SECONDS and case.repeat_peer:
        round_count = 1
    samples = {field: [] for field in calls}
    for _ in range(round_count):
        for field, call in calls.items():
            if case.repeat_peer or field != "peer_seconds":
                latest[field] = time_call(call, get_repeat_count(latest[field]))
            samples[field].append(latest[field])
    return Timing(**{field: median(values) for field, values in samples.items()})


def make_method_case(name, target_ratio, models, method_name, *arguments, **case_options):
    """Return a case that calls the same method on both `models`: ours, then the peer's."""
    calls = (partial(getattr(model, method_name), *arguments) for model in models)
    return Case(name, target_ratio, *calls, **case_options)


def make_python_call(directory, *arguments):
    """Return a function that runs Python with `arguments` as a subprocess in `directory`."""
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, cwd=directory, check=True, capture_output=True)


def make_cli_call(directory, *arguments):
    """Return a function that runs `tallybayes` with `arguments` as a subprocess in `directory`."""
    return make_python_call(directory, "-m", "tallybayes", *arguments)


def format_duration(seconds):
    """Format `seconds` with three significant digits and a unit; None gives an empty string."""
    if seconds is None:
        return ""
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{min(seconds * 1e3, 999):.3g} ms"
    return f"{min(seconds * 1e6, 999):.3g} µs"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles):
    """Print the header of a Markdown table whose columns after the first are right-aligned."""
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
