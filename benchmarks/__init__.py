"""Benchmarks against peer libraries. Run `python -m benchmarks` on an idle machine.

The scripts use only the public API, so they can also time another release of tallybayes.
"""
