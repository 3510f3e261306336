"""The reader of word lists, such as stop words and segmentation dictionaries."""

import re

from tallybayes.exceptions import InputError
from tallybayes.tables.locations import ReadError
from tallybayes.tables.readers.content import decode_text
from tallybayes.utils.files import FilePath, expand_user

# In a jieba dictionary, a frequency and a part-of-speech tag can follow the word.
_TAG = r"[a-z]|[abdmnrtv]g|a[dn]|df|mq|n[rstwxz]|nrt|nrfg|r[rz]|u[dgjlvz]|v[dinq]|zg|eng"
_DICTIONARY_ENTRY = re.compile(rf"(.+?)(?:\s+([0-9]+)(?:\s+([a-z]+))?|\s+(?:{_TAG}))")
_CHINESE_CHARACTER = re.compile(r"[\u3400-\u9fff\U00020000-\U000323af]")


def read_word_list(path: FilePath) -> list[str]:
    """Read one word or phrase per line."""
    try:
        text, _ = decode_text(expand_user(path).read_bytes(), None)
    except ReadError:
        raise InputError("tables.source.invalid_word_list", path=str(path)) from None
    return list(map(_parse_entry, filter(None, map(str.strip, text.splitlines()))))


def _parse_entry(line: str) -> str:
    """Remove a frequency and a tag. Without Chinese, both must be present, unlike in "route 66".

    >>> [_parse_entry(line) for line in ("Type C接口 300 nz", "iPhone 5 nz", "route 66")]
    ['Type C接口', 'iPhone', 'route 66']
    """
    entry = _DICTIONARY_ENTRY.fullmatch(line)
    if entry and (_CHINESE_CHARACTER.search(line) or re.fullmatch(_TAG, entry[3] or "")):
        return entry[1]
    return line
