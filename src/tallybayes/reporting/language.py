"""Detecting the report's default language from the data."""

import re

from tallybayes.i18n.translator import HAN_PATTERN
from tallybayes.jobs import Dataset

_KANA_PATTERN = "[\u3040-\u30ff]"
_LATIN_WORD_PATTERN = "[A-Za-z]{3,}"  # shorter names, such as x or id, belong to no language
_MAX_CLASS_COUNT = 1000
_SAMPLE_ROW_COUNT = 50
_MAX_CELL_LENGTH = 200


def detect_language(dataset: Dataset) -> str:
    """Return "zh" if most names or most cell contents are Chinese, and otherwise "en"."""
    classes = dataset.labels.unique(maintain_order=True).head(_MAX_CLASS_COUNT)
    names = [str(dataset.labels.name), *dataset.features.columns, " ".join(map(str, classes))]
    # Each name has one vote. So has a numbered series, such as item1 to item50.
    distinct_names = {re.sub(r"\d", "", name) for name in names}
    name_scores = [_compute_chinese_score(name) for name in distinct_names]
    if sum(score > 0 for score in name_scores) > sum(score < 0 for score in name_scores):
        return "zh"

    sample = dataset.features.gather_every(dataset.features.height // _SAMPLE_ROW_COUNT + 1)
    content_score = 0.0
    for column in sample:
        if strings := [cell[:_MAX_CELL_LENGTH] for cell in column if isinstance(cell, str)]:
            content_score += _compute_chinese_score(" ".join(strings))
        else:  # a number counts as one word in the language of its column's name
            name_score = max(min(_compute_chinese_score(column.name), 1), -1)
            content_score += name_score * len(column)
    return "zh" if content_score > 0 else "en"


def _compute_chinese_score(text: str) -> float:
    """Return the number of Chinese words minus that of other words, at two characters a word."""
    han_count = len(re.findall(HAN_PATTERN, text))
    kana_count = len(re.findall(_KANA_PATTERN, text))
    latin_word_count = len(re.findall(_LATIN_WORD_PATTERN, text))
    is_japanese = 5 * kana_count > han_count
    if is_japanese:
        return -(han_count + kana_count) / 2 - latin_word_count
    return han_count / 2 - latin_word_count
