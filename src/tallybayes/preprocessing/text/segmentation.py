"""Chinese word segmentation with rjieba."""

import re
import unicodedata

lazy import rjieba

from tallybayes.preprocessing.text.character_table import HAN_RANGES

_HAN_RUN = re.compile(f"([{HAN_RANGES}]+)")


def segment_chinese(texts: list[str], normalize: bool = False) -> list[str]:
    """Insert spaces around each Chinese word. With `normalize`, NFKC is applied to those words.

    >>> segment_chinese(["我爱北京", "naïve 手机"])
    [' 我 爱 北京 ', 'naïve  手机 ']
    """
    split_texts = list(map(_HAN_RUN.split, texts))  # Han runs are at the odd indices
    runs = [run for parts in split_texts for run in parts[1::2]]
    if not runs:
        return texts
    # A single call for the batch is fastest, and releases the GIL.
    batch = "\n".join(["", *runs, ""])
    if normalize:
        # Text from a PDF may have homoglyphs, such as the radical ⽅, that no dictionary lists.
        batch = unicodedata.normalize("NFKC", batch)
    segmented_runs = iter(" ".join(rjieba.cut(batch)).split("\n")[1:])
    for parts in split_texts:
        parts[1::2] = [next(segmented_runs) for _ in range(len(parts) // 2)]
    return list(map("".join, split_texts))
