"""The arguments of one training job."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tallybayes.likelihoods.registry import get_column_kind, parse_kind
from tallybayes.tables import DEFAULT_READ_OPTIONS, ColumnSpec, ReadOptions, ReadRequest

_DEFAULT_KINDS = {"number": "gaussian", "category": "categorical"}


@dataclass(frozen=True)
class TrainingConfig:
    """What to read and which model to fit. `jobs.train` documents the fields."""

    target: str | None
    model: str | None = None
    settings: Mapping[str, Any] | None = None
    drop: Collection[str] = ()
    keep: Collection[str] = ()
    kinds: Mapping[str, str] | None = None
    options: ReadOptions = DEFAULT_READ_OPTIONS

    def parse_kinds(self) -> dict[str, str]:
        """Return `kinds` with each value as a column kind of `MixedNB`.

        >>> TrainingConfig("y", kinds={"age": "number", "income": "log"}).parse_kinds()
        {'age': 'gaussian', 'income': 'log'}
        """
        kinds = self.kinds or {}
        return {name: parse_kind(_DEFAULT_KINDS.get(kind, kind)) for name, kind in kinds.items()}

    def build_read_request(self) -> ReadRequest:
        """Return the request for the first batch, in which unspecified types are inferred."""
        column_specs = {
            name: ColumnSpec(get_column_kind(kind).input_type)
            for name, kind in self.parse_kinds().items()
        }
        return ReadRequest(self.options, self.target, column_specs, skip=self.drop)
