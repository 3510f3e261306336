"""The command line. Heavy imports are lazy, so a command loads only what it uses."""

from tallybayes.cli.application import app, main

__all__ = ["app", "main"]
