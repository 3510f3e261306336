"""Fixtures for all tests: data directories, and the command line."""

import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from tallybayes.cli import main

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@dataclass
class CommandResult:
    """The exit code, standard output and standard error of a command."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def shared():
    """The directory of real data next to the repository. Without it, the test is skipped."""
    directory = REPOSITORY_ROOT.parent / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("the directory of real data is not next to the repository")
    return directory


@pytest.fixture(scope="session")
def examples():
    """The directory of example files."""
    return REPOSITORY_ROOT / "examples"


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """A function that runs a command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, stdin=b"", code=0):
        monkeypatch.setattr(sys, "argv", ["tallybayes", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = CommandResult(exit_info.value.code or 0, *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run_command
