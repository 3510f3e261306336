"""The format-independent document model. Every `str` in it is unescaped plain text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from tallybayes.i18n import Translator


@dataclass(frozen=True)
class Formula:
    """An equation in the LaTeX subset of `renderers.equations`. It never contains user text."""

    block_type: ClassVar[str] = "formula"

    latex: str


type Inline = str | Formula


@dataclass(frozen=True)
class Heading:
    """The title of a numbered section (`level` 1) or of a subsection (`level` 2)."""

    text: str
    level: int = 2

    @property
    def block_type(self) -> str:
        """The name under which templates and the catalog know this block."""
        return "section" if self.level == 1 else "subsection"


@dataclass(frozen=True)
class Paragraph:
    """Text, optionally with inline formulas. `role` selects its style."""

    block_type: ClassVar[str] = "paragraph"

    content: str | Sequence[Inline]
    role: Literal["body", "verdict", "warning", "aside"] = "body"

    @property
    def parts(self) -> Sequence[Inline]:
        """The content as a sequence."""
        return [self.content] if isinstance(self.content, str) else self.content


@dataclass(frozen=True)
class BulletList:
    """An unordered list."""

    block_type: ClassVar[str] = "bullet_list"

    items: Sequence[str]


@dataclass(frozen=True)
class ReportTable:
    """A table whose first `text_column_count` columns are left-aligned, and the others numeric."""

    block_type: ClassVar[str] = "table"

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Inline]]
    text_column_count: int = 1


@dataclass(frozen=True)
class ReportFigure:
    """A rendered figure. `name` is the stem of its files, and `section` is where it appears."""

    block_type: ClassVar[str] = "figure"

    name: str
    section: str
    title: str
    caption: str
    width_inches: float
    png: bytes = field(repr=False)
    pdf: bytes = field(repr=False)

    @property
    def caption_prefix(self) -> str:
        """The title as a sentence, or an empty string if the caption starts with the title."""
        if self.caption.startswith(self.title):
            return ""
        return self.title + ("。" if self.caption.endswith("。") else ".")


type DocumentBlock = Heading | Paragraph | BulletList | ReportTable | Formula | ReportFigure


@dataclass(frozen=True)
class ReportDocument:
    """A complete report in the language of `translator`."""

    title: str
    subtitle: str
    blocks: list[DocumentBlock]
    translator: Translator

    def iterate_labeled_blocks(self) -> Iterator[tuple[str, DocumentBlock]]:
        """Yield each block with its label, such as "Table 2" or "(3)". Most labels are empty."""
        counts: Counter[str] = Counter()
        for block in self.blocks:
            counts[block.block_type] += 1
            key = f"report.label.{block.block_type}"
            if self.translator.has_key(key):
                yield self.translator.translate(key, number=counts[block.block_type]), block
            else:
                yield "", block
