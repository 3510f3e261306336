"""Rendering a text as HTML in which each term has the color of the class that it favors."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from tallybayes.explanation.display import escape_html
from tallybayes.explanation.ngram_filter import LETTER_PATTERN
from tallybayes.preprocessing.columns import is_token_list

_MAX_CHARACTER_COUNT = 3000
_MAX_TERM_COUNT = 500
_FIRST_CLASS_RGB = "0,114,178"
_SECOND_CLASS_RGB = "213,94,0"
_LETTER = re.compile(LETTER_PATTERN)


def get_background_color(log_odds: float) -> str:
    """Return a CSS color: blue for positive `log_odds` and orange for negative.

    It is translucent, so text stays readable on both light and dark pages.
    """
    if log_odds == 0 or math.isnan(log_odds):
        return "none"
    rgb = _FIRST_CLASS_RGB if log_odds > 0 else _SECOND_CLASS_RGB
    opacity = 0.08 + 0.5 * math.tanh(abs(log_odds) / 4)
    return f"rgba({rgb},{opacity:.2f})"


def highlight_terms(text: Any, terms: Sequence[tuple[str, float]]) -> str:
    """Return the raw `text` as an HTML paragraph, highlighting each `(term, log_odds)` pair.

    `text` is a cell of a text column. The log-odds of overlapping n-grams add up.
    """
    full_text = " ".join(text) if is_token_list(text) else str(text)
    visible_text = re.sub(r"\s", " ", full_text[:_MAX_CHARACTER_COUNT])
    character_log_odds = _distribute_log_odds(visible_text, terms[:_MAX_TERM_COUNT])

    fragments = []
    for log_odds, run in groupby(zip(character_log_odds, visible_text, strict=True), itemgetter(0)):
        fragment = escape_html("".join(character for _, character in run))
        if log_odds:
            style = f"background:{get_background_color(log_odds)};border-radius:3px"
            fragment = f'<span style="{style}" title="{log_odds:+.3f}">{fragment}</span>'
        fragments.append(fragment)
    if len(full_text) > _MAX_CHARACTER_COUNT:
        fragments.append("…")
    return f'<p style="line-height:1.7;max-width:60em">{"".join(fragments)}</p>'


def _distribute_log_odds(text: str, terms: Sequence[tuple[str, float]]) -> list[float]:
    """Return the log-odds of each character. A term's is divided among its occurrences."""
    # Normalization changes lengths, so record the source index of each normalized character.
    expansions = [_normalize_text(character) for character in text]
    normalized_text = "".join(expansions)
    source_indices = [index for index, expansion in enumerate(expansions) for _ in expansion]

    token_lists = [_normalize_text(term).split() for term, _ in terms]
    is_character_model = all(len(token) == 1 for tokens in token_lists for token in tokens)
    character_log_odds = [0.0] * len(text)
    for tokens, (_, log_odds) in zip(token_lists, terms, strict=True):
        if not tokens or not log_odds:
            continue
        pattern = r"[\W_]*?".join(map(re.escape, tokens))
        spans = [
            match.span()
            for match in re.finditer(pattern, normalized_text)
            if is_character_model or not _splits_word(match)
        ]
        for start, stop in spans:
            for index in range(source_indices[start], source_indices[stop - 1] + 1):
                character_log_odds[index] += log_odds / len(spans)
    return character_log_odds


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKD", text).casefold().replace("’", "'")


def _splits_word(match: re.Match[str]) -> bool:
    """Return whether either end of `match` lies between two letters of one word."""
    return any(
        index > 0 and _LETTER.match(match.string, index - 1) and _LETTER.match(match.string, index)
        for index in match.span()
    )
