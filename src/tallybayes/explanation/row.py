"""The explanation of one row, as data and as a table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypedDict

import polars as pl

from tallybayes.explanation.display import (
    DisplayTable,
    JsonFloat,
    TableDisplayMixin,
    replace_non_finite,
)
from tallybayes.explanation.frames import (
    CONTRIBUTION_SCHEMA,
    KIND_OTHER,
    KIND_WORD,
    MISSING_PLACEHOLDER,
    NOTE_MISSING,
    NOTE_NO_EVIDENCE,
    NOTE_UNSEEN,
)
from tallybayes.explanation.highlighting import get_background_color, highlight_terms
from tallybayes.i18n import Message
from tallybayes.likelihoods.contributions import PRIOR_LABEL
from tallybayes.utils.text import truncate_label

# Values of `Contribution.feature` for the part of the log-odds that is not additive.
CALIBRATION_LABEL = "calibration"
RULED_OUT_LABEL = "every class is ruled out"

_DEFAULT_DISPLAYED_COUNT = 15
_MAX_VALUE_LENGTH = 48
_MAX_LISTED_UNSEEN_COUNT = 12

type ColumnValue = tuple[str, str | None]  # the value is None where it is missing


class ContributionRecord(TypedDict):
    """The JSON form of a `Contribution`."""

    kind: str
    feature: str
    value: str | None
    amount: JsonFloat
    log_odds: JsonFloat
    note: str | None
    parts: list[list[str | None]]


class RowExplanationRecord(TypedDict):
    """The JSON form of a `RowExplanation`."""

    row: int
    predicted: Any
    first: Any
    second: Any
    probabilities: Sequence[JsonFloat]
    log_odds: JsonFloat
    lines: list[ContributionRecord]
    has_evidence: bool
    notes: list[str]


class Contribution(NamedTuple):
    """One additive component of a row's log-odds.

    Attributes
    ----------
    kind : {"column", "word", "other"}
        What the contribution comes from.
    feature : str
        The column name, or a label such as "prior".
    value : str or None
        The column's value, or the term.
    amount : float or None
        The count or weight of a term.
    log_odds : float
        The contribution. A positive value favors the first class.
    note : {"missing", "unseen", "no evidence", "impossible"} or None
        Why the contribution is 0.
    parts : tuple of (str, str or None)
        Each column and its value, if the contribution depends on several columns.
    """

    kind: str
    feature: str
    value: str | None
    amount: float | None
    log_odds: float
    note: str | None
    parts: tuple[ColumnValue, ...] = ()

    @property
    def is_used(self) -> bool:
        """Whether the model used the value, rather than skipping it as missing or unknown."""
        return self.log_odds != 0 or self.note not in (NOTE_MISSING, NOTE_UNSEEN, NOTE_NO_EVIDENCE)

    def get_column_values(self) -> tuple[ColumnValue, ...]:
        """Return each column that the contribution depends on, with its value."""
        return self.parts or ((self.feature, self.value),)

    def format_label(self, include_column: bool = False) -> str:
        """Return a label such as `age = 31` or `"free" ×2`.

        With `include_column`, a term is prefixed with the name of its column.
        """
        if self.kind == KIND_OTHER:
            return self.feature
        if self.kind != KIND_WORD:
            return ", ".join(
                f"{name} = {_format_value(value)}" for name, value in self.get_column_values()
            )
        prefix = f"{self.feature}: " if include_column else ""
        multiplier = "" if self.amount in (None, 1) else f" ×{self.amount:.4g}"
        return f'{prefix}"{truncate_label(self.value, _MAX_VALUE_LENGTH)}"{multiplier}'


@dataclass(repr=False)
class RowExplanation(TableDisplayMixin):
    """The log-odds between two classes for one row, split into additive contributions.

    Attributes
    ----------
    row : int
        The row index.
    predicted : label or None
        The predicted class, or None if the decision rule abstains.
    first, second : label
        The two classes that are compared.
    probabilities : list of float
        The probabilities of `first` and `second`.
    log_odds : float
        The log-odds of `first` against `second`.
    lines : list of Contribution
        The prior, then the other contributions by descending magnitude. They sum to `log_odds`.
    texts : dict
        The row's raw texts by column name.
    """

    row: int
    predicted: Any
    first: Any
    second: Any
    probabilities: list[float]
    log_odds: float
    lines: list[Contribution]
    texts: dict[str, Any]

    @property
    def has_evidence(self) -> bool:
        """Whether the model used any value of the row."""
        return _has_evidence(self.lines)

    def as_dict(self) -> RowExplanationRecord:
        """Return the explanation as JSON-compatible data.

        Returns
        -------
        dict
            The attributes except `texts`, plus `has_evidence` and `notes`. Infinities become
            "Infinity" and "-Infinity", and NaN becomes None.

        Examples
        --------
        >>> import tallybayes as tb
        >>> model = tb.TextNB().fit(["free prize", "see you"], ["spam", "ham"])
        >>> model.explain(["free lunch"])[0].as_dict()["notes"]
        ['Unseen in training: "lunch".']
        """
        lines = [
            ContributionRecord(
                kind=contribution.kind,
                feature=contribution.feature,
                value=contribution.value,
                amount=contribution.amount,
                log_odds=contribution.log_odds,
                note=contribution.note,
                parts=[list(part) for part in contribution.parts],
            )
            for contribution in self.lines
        ]
        record = RowExplanationRecord(
            row=self.row,
            predicted=self.predicted,
            first=self.first,
            second=self.second,
            probabilities=self.probabilities,
            log_odds=self.log_odds,
            lines=lines,
            has_evidence=self.has_evidence,
            notes=self.get_notes(),
        )
        return replace_non_finite(record)

    def get_notes(self) -> list[str]:
        """Return sentences about skipped values and undefined log-odds."""
        messages = describe_skipped_values(self.lines)
        if math.isnan(self.log_odds):
            messages.append(Message("explanation.notes.undefined_log_odds"))
        return [str(message) for message in messages]

    def to_display_table(
        self, max_count: int = _DEFAULT_DISPLAYED_COUNT, title: str | None = None
    ) -> DisplayTable:
        """Return a table of the `max_count` largest contributions and the sum of the others."""
        used = [contribution for contribution in self.lines if contribution.is_used]
        displayed = _collapse_small_contributions(used, max_count)
        displayed.append(_make_summary(Message("explanation.table.total"), self.log_odds))

        include_column = has_multiple_columns(self.lines)
        header = [Message("explanation.table.log_odds"), Message("explanation.table.favors")]
        rows = [["", *map(str, header)]]
        for contribution in displayed:
            log_odds = contribution.log_odds
            favored = self.first if log_odds > 0 else self.second if log_odds < 0 else ""
            rows.append(
                [
                    contribution.format_label(include_column),
                    f"{log_odds:+.4f}" if abs(log_odds) < 1e9 else f"{log_odds:+.4g}",
                    contribution.note or str(favored),
                ]
            )
        colors = [get_background_color(contribution.log_odds) for contribution in displayed]
        return DisplayTable(self._format_title(title), rows, "<><", self.get_notes(), colors)

    def _format_title(self, prefix: str | None) -> str:
        if self.predicted is None:
            prediction = Message("explanation.table.unsure")
        else:
            prediction = Message("explanation.table.predicted", label=self.predicted)
        title = Message(
            "explanation.table.row_title",
            prefix=prefix or Message("explanation.table.row", row=self.row),
            prediction=prediction,
            first=self.first,
            first_probability=self.probabilities[0],
            second=self.second,
            second_probability=self.probabilities[1],
        )
        return str(title)

    def _repr_html_(self) -> str:
        paragraphs = []
        for column_name, text in self.texts.items():
            terms = [
                (contribution.value or "", contribution.log_odds)
                for contribution in self.lines
                if contribution.kind == KIND_WORD and contribution.feature == column_name
            ]
            paragraphs.append(highlight_terms(text, terms))
        return self.to_display_table().to_html("".join(paragraphs))


def iter_contributions(frame: pl.DataFrame) -> Iterator[tuple[int, Contribution]]:
    """Yield the row index and the `Contribution` of each entry in a contribution frame."""
    row_indices, *fields = (frame[name].to_list() for name in CONTRIBUTION_SCHEMA)
    if "parts" in frame:
        all_parts = frame["parts"].explode().drop_nulls().struct.unnest().iter_rows()
        part_counts = frame["parts"].list.len().fill_null(0).to_list()
        fields.append([tuple(islice(all_parts, part_count)) for part_count in part_counts])
    return zip(row_indices, map(Contribution, *fields, strict=True), strict=True)


def has_multiple_columns(contributions: Sequence[Contribution]) -> bool:
    """Return whether `contributions` come from more than one column."""
    return len({item.feature for item in contributions if item.kind != KIND_OTHER}) > 1


def describe_skipped_values(contributions: Sequence[Contribution]) -> list[Message]:
    """Return messages about missing values, unseen values and texts without a known term."""
    messages = []
    missing_columns = dict.fromkeys(
        name
        for contribution in contributions
        if contribution.note == NOTE_MISSING
        for name, value in contribution.get_column_values()
        if value is None
    )
    if missing_columns:
        messages.append(Message("explanation.notes.missing", columns=list(missing_columns)))

    if unseen := [item for item in contributions if item.note == NOTE_UNSEEN]:
        include_column = has_multiple_columns(contributions)
        listed = unseen[:_MAX_LISTED_UNSEEN_COUNT]
        labels = ", ".join(contribution.format_label(include_column) for contribution in listed)
        omitted_count = len(unseen) - len(listed)
        key = "explanation.notes.unseen_truncated" if omitted_count else "explanation.notes.unseen"
        messages.append(Message(key, labels=labels, omitted_count=omitted_count))

    if not _has_evidence(contributions):
        messages.append(Message("explanation.notes.no_evidence_in_row"))
    elif text_columns := [item.feature for item in contributions if item.note == NOTE_NO_EVIDENCE]:
        messages.append(Message("explanation.notes.no_evidence_in_text", columns=text_columns))
    return messages


def _has_evidence(contributions: Sequence[Contribution]) -> bool:
    return any(
        contribution.kind != KIND_OTHER
        or contribution.feature not in (PRIOR_LABEL, CALIBRATION_LABEL)
        for contribution in contributions
        if contribution.is_used
    )


def _collapse_small_contributions(
    contributions: list[Contribution], max_count: int
) -> list[Contribution]:
    """Replace the columns and terms after the first `max_count` with their sum."""
    indices = [index for index, item in enumerate(contributions) if item.kind != KIND_OTHER]
    collapsed_indices = indices[max_count:]
    if len(collapsed_indices) <= 1:
        return contributions
    summary = _make_summary(
        Message("explanation.table.remainder", count=len(collapsed_indices)),
        sum(contributions[index].log_odds for index in collapsed_indices),
    )
    excluded = set(collapsed_indices)
    result = [item for index, item in enumerate(contributions) if index not in excluded]
    last = contributions[-1]
    ends_with_calibration = last.kind == KIND_OTHER and last.feature == CALIBRATION_LABEL
    result.insert(len(result) - ends_with_calibration, summary)
    return result


def _make_summary(label: Message, log_odds: float) -> Contribution:
    return Contribution(KIND_OTHER, str(label), None, None, log_odds, None)


def _format_value(value: str | None) -> str:
    if value is None:
        return MISSING_PLACEHOLDER
    return truncate_label(_round_long_decimal(value), _MAX_VALUE_LENGTH)


def _round_long_decimal(value: str) -> str:
    try:
        return f"{float(value):.7g}" if "." in value and len(value) > 12 else value
    except ValueError:
        return value
