"""The files of the output directory: their names, checks before writing, and cleanup."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from tallybayes.exceptions import InputError
from tallybayes.tables import Source, check_not_input
from tallybayes.utils.files import write_atomically

HTML_FILE = "report.html"
DOCX_FILE = "report.docx"
LATEX_FILE = "report.tex"
SUMMARY_FILE = "summary.json"
MODEL_FILE = "model.tb"
PREDICTIONS_FILE = "predictions.xlsx"
PROBABILITIES_FILE = "probabilities.csv"
FALLBACK_FONT_FILE = "figures/glyphs.otf"  # glyphs that TeX's fonts may lack
# The SHA-256 of every output. The summary cannot hold them all: it must be reproducible.
MANIFEST_FILE = ".tallybayes-checksums.json"

# The section of each figure, in the order of the report.
FIGURE_SECTIONS = {
    "nb_boundary_prob": "model",
    "nb_likelihood": "model",
    "nb_structure": "model",
    "nb_top_features": "model",
    "nb_evidence": "model",
    "nb_confusion": "results",
    "nb_roc": "results",
    "nb_precision_recall": "results",
    "nb_threshold": "results",
    "nb_alpha": "results",
    "nb_learning_curves": "comparison",
    "nb_reliability": "assumptions",
    "nb_correlation": "assumptions",
    "nb_qq": "assumptions",
}


def get_figure_file(name: str, extension: str) -> str:
    """Return the path of a figure's file, relative to the output directory."""
    return f"figures/{name}.{extension}"


FIGURE_FILES = tuple(
    get_figure_file(name, extension) for name in FIGURE_SECTIONS for extension in ("png", "pdf")
)
_REQUIRED_FILES = (HTML_FILE, DOCX_FILE, LATEX_FILE, SUMMARY_FILE, MODEL_FILE)
_OPTIONAL_FILES = (PREDICTIONS_FILE, PROBABILITIES_FILE, FALLBACK_FONT_FILE, *FIGURE_FILES)


def check_output_paths(output_directory: Path, inputs: list[Source]) -> None:
    """Raise `InputError` if an output file would replace the user's file or cannot be created."""
    for name in (*_REQUIRED_FILES, *_OPTIONAL_FILES):
        path = output_directory / name
        check_not_input(path, inputs)
        if path.is_dir():
            raise InputError("report.error.output_is_directory", path=path)
        for parent in path.parents:
            if parent.exists() and not parent.is_dir():
                raise InputError("report.error.parent_is_file", path=parent)
    _check_files_unmodified(output_directory, _REQUIRED_FILES)


@contextmanager
def guard_output_files(output_directory: Path, names: Collection[str]) -> Iterator[None]:
    """Check that the block may replace the files `names`, and then record their checksums.

    They are recorded after an exception too, so that a partial run is not mistaken for an edit.
    """
    _check_files_unmodified(output_directory, names)
    try:
        yield
    finally:
        if checksums := _compute_file_checksums(output_directory, names):
            manifest = _read_manifest(output_directory) | checksums
            with write_atomically(output_directory / MANIFEST_FILE) as stream:
                stream.write(json.dumps(manifest, indent=2, sort_keys=True).encode())


def compute_checksums(output_directory: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of those `names` that exist and that only some runs write."""
    return _compute_file_checksums(output_directory, set(names).intersection(_OPTIONAL_FILES))


def remove_stale_files(output_directory: Path, written_names: Collection[str]) -> None:
    """Delete the previous run's files that are not in `written_names`, unless they were edited."""
    try:
        previous_summary = json.loads((output_directory / SUMMARY_FILE).read_bytes())
        previous_checksums = dict(previous_summary["files"])
    except OSError, ValueError, KeyError, TypeError:
        return
    stale_names = [
        name for name in _OPTIONAL_FILES if name in previous_checksums and name not in written_names
    ]
    for name, checksum in compute_checksums(output_directory, stale_names).items():
        if checksum == previous_checksums[name]:
            (output_directory / name).unlink()


def _check_files_unmodified(output_directory: Path, names: Iterable[str]) -> None:
    """Raise `InputError` unless each existing file in `names` is as a previous run wrote it."""
    manifest = _read_manifest(output_directory)
    modified_names = [
        name
        for name, checksum in _compute_file_checksums(output_directory, names).items()
        if checksum != manifest.get(name)
    ]
    if modified_names:
        raise InputError(
            "common.output_is_modified", directory=output_directory, names=modified_names
        )


def _compute_file_checksums(output_directory: Path, names: Iterable[str]) -> dict[str, str]:
    return {
        name: sha256((output_directory / name).read_bytes()).hexdigest()
        for name in sorted(names)
        if (output_directory / name).is_file()
    }


def _read_manifest(output_directory: Path) -> dict[str, str]:
    """Return the checksums that previous runs recorded, or none if the manifest is unreadable."""
    try:
        return dict(json.loads((output_directory / MANIFEST_FILE).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
