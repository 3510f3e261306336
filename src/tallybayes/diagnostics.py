"""Warnings about the user's data, as codes and values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from tallybayes.i18n import Message


class DiagnosticRecord(TypedDict):
    """A diagnostic as `--json` and `summary.json` show it."""

    code: str
    text: str
    column: str | None
    details: dict[str, Any]


@dataclass(frozen=True)
class Diagnostic:
    """A finding that does not stop the job. Its text is formatted when it is displayed.

    Attributes
    ----------
    key : str
        The catalog key: `domain.code`, or `domain.code.variant` if a code has several messages.
    code : str
        The stable identifier of the type of finding.
    text : str
        The message in English.
    column : str or None
        The column that the finding is about.
    details : mapping
        JSON-compatible template values, which are also published in `to_record`.
    values : mapping
        Template values that only the message needs, such as a `Message` or a `Parameter`.
    """

    key: str
    column: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[str, object] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """The stable identifier of the type of finding."""
        return self.key.split(".")[1]

    @property
    def message(self) -> Message:
        """The key, with `column`, `details` and `values` as the template's values."""
        return Message(self.key, **{"column": self.column, **self.details, **self.values})

    @property
    def text(self) -> str:
        """The message in English."""
        return str(self.message)

    def to_record(self) -> DiagnosticRecord:
        """Return the diagnostic as JSON-compatible data."""
        return DiagnosticRecord(
            code=self.code, text=self.text, column=self.column, details=dict(self.details)
        )


def merge_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Merge diagnostics with equal `code` and `column` by summing `details["count"]`.

    The result is in order of first occurrence. Other fields keep their first value.
    """
    merged: dict[tuple[str, str | None], Diagnostic] = {}
    for diagnostic in diagnostics:
        identity = (diagnostic.code, diagnostic.column)
        previous = merged.get(identity)
        if previous is None:
            merged[identity] = diagnostic
        elif "count" in diagnostic.details:
            count = previous.details["count"] + diagnostic.details["count"]
            merged[identity] = replace(previous, details={**previous.details, "count": count})
    return list(merged.values())
