"""Print the time of each benchmark case, the peer's time, and the time to read the input once."""

import argparse
import compileall
import json
import os
import platform
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import iter_modules

import benchmarks
import tallybayes
from benchmarks.data import DATA_DIRECTORY
from benchmarks.timing import format_duration, measure_case, print_header, print_row


def collect_suites():
    """Merge the `SUITES` mappings (suite name to case generator) of all benchmark modules."""
    suites = {}
    for module in iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            suites |= getattr(import_module(f"benchmarks.{module.name}"), "SUITES", {})
    return suites


def parse_arguments(suite_names):
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=suite_names, help="default: all suites")
    parser.add_argument("-k", default="", help="run only cases whose name contains this substring")
    parser.add_argument("--no-peer", action="store_true", help="time tallybayes only")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the times to FILE")
    return parser.parse_args()


def print_environment():
    """Print the hardware and the versions that affect the timings."""
    libraries = [f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "numba")]
    hardware = f"{os.process_cpu_count()} cores, {platform.machine()}"
    print(f"{hardware}, Python {platform.python_version()}, {', '.join(libraries)}\n")


def print_timing(case, timing):
    """Print one row of the results table."""
    ratio_text = ""
    target_text = ""
    if timing.peer_seconds is not None:
        ratio = timing.peer_seconds / timing.seconds
        ratio_text = f"{ratio:.1f}×" if ratio > 3 else f"{ratio:.2f}×"
        target_text = f"{case.target_ratio:.3g}×" + (" missed" if ratio < case.target_ratio else "")
    print_row(
        case.name,
        format_duration(timing.seconds),
        format_duration(timing.peer_seconds),
        ratio_text,
        target_text,
        format_duration(timing.read_seconds),
    )


def main():
    """Run the requested suites."""
    suites = collect_suites()
    arguments = parse_arguments(list(suites))
    # Installation compiles the bytecode of the peers, but not that of a checkout.
    compileall.compile_dir(Path(tallybayes.__file__).parent, quiet=1)
    print_environment()
    print_header("Case", "tallybayes", "Peer", "Ratio", "Target", "Reading the input")
    results = {}
    for suite_name in arguments.suites or suites:
        try:
            for case in suites[suite_name]():
                if arguments.k not in case.name:
                    continue
                timing = measure_case(case, include_peer=not arguments.no_peer)
                print_timing(case, timing)
                results[case.name] = asdict(timing)
                if arguments.json:
                    arguments.json.write_text(json.dumps(results, indent=2))
        except FileNotFoundError:
            if DATA_DIRECTORY.is_dir():
                raise
            print_row(f"{suite_name}: requires the data sets in {DATA_DIRECTORY}", *[""] * 5)


if __name__ == "__main__":
    main()
