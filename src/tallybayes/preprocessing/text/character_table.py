"""The lookup table of each character's normalized form and role, filled on first occurrence."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from tallybayes.kernels import tokenization
from tallybayes.kernels.locks import create_fork_safe_lock
from tallybayes.kernels.tokenization import CODE_POINT_COUNT, LENGTH_SHIFT, NEXT_SHIFT, ROLE_SHIFT
from tallybayes.preprocessing.text.vocabulary import encode_utf8

# Regular-expression ranges of the scripts that are written without spaces.
HAN_RANGES = "\u2e80-\u2fdf\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai and Lao, Tibetan, Burmese, Khmer, kana and Yi.
_OTHER_UNSPACED_RANGES = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u31f0-\u31ff\ua000-\ua48f"
)
UNSPACED_RANGES = HAN_RANGES + _OTHER_UNSPACED_RANGES

_MAX_EXPANSION_ENTRIES = 1 << 16  # Unicode needs about 4,000
_SEPARATOR_ENTRY = ord(" ") | 1 << LENGTH_SHIFT
_ZERO_WIDTH_SPACE = "\u200b"


class CharacterTable:
    """The table that `split_tokens` reads; see `kernels.tokenization` for its layout.

    Parameters
    ----------
    normalize_text : callable
        Returns the normalized form of a text.
    get_role : callable
        Returns the role of a normalized character.
    is_context_dependent : callable
        Returns whether a character's normalized form depends on its neighbors. A text that
        contains such a character is normalized in Python instead of by the kernel.
    """

    def __init__(
        self,
        normalize_text: Callable[[str], str],
        get_role: Callable[[str], int],
        is_context_dependent: Callable[[str], bool],
    ) -> None:
        self.normalize_text = normalize_text
        self.get_role = get_role
        self.is_context_dependent = is_context_dependent
        self.entries = np.zeros(2 * CODE_POINT_COUNT + _MAX_EXPANSION_ENTRIES, np.int64)
        self.fallback_characters: set[str] = set()  # those that must be normalized in Python
        self._next_free_index = 2 * CODE_POINT_COUNT
        self._added_characters: set[str] = set()
        self._lock = create_fork_safe_lock()
        self.add_characters(map(chr, range(128)))

    def add_characters(self, characters: Iterable[str]) -> None:
        """Fill the entries of those `characters` that have not been added yet."""
        with self._lock:
            for character in set(characters) - self._added_characters:
                self._add_character(character)
                self._added_characters.add(character)

    def _add_character(self, character: str) -> None:
        self.entries[CODE_POINT_COUNT + ord(character)] = self._build_entry(character)
        normalized = self.normalize_text(character)
        byte_count = len(encode_utf8(character))
        # The kernel's buffers allow one output character and two output bytes per input byte.
        exceeds_buffers = (
            len(normalized) > byte_count or len(encode_utf8(normalized)) > 2 * byte_count
        )
        if self.is_context_dependent(character) or exceeds_buffers:
            self.fallback_characters.add(character)
            return
        # Build the linked list of the expansion from its end.
        entry = tokenization.IGNORED << ROLE_SHIFT
        for position, output_character in enumerate(reversed(normalized)):
            next_index = 0
            if position:
                next_index = self._next_free_index
                self._next_free_index += 1
                self.entries[next_index] = entry
            entry = self._build_entry(output_character) | next_index << NEXT_SHIFT
        self.entries[ord(character)] = entry

    def _build_entry(self, character: str) -> int:
        role = self.get_role(character)
        if role == tokenization.SEPARATOR:
            return _SEPARATOR_ENTRY
        encoded = encode_utf8(character)
        return int.from_bytes(encoded, "little") | len(encoded) << LENGTH_SHIFT | role << ROLE_SHIFT


@cache
def get_character_table(unit: str, lowercase: bool, normalize: bool) -> CharacterTable:
    """Return the shared table of `Tokenizer` for the `unit` "auto", "word" or "char"."""
    # With "word", the segmenter has already put spaces between Chinese words.
    unspaced = re.compile(f"[{UNSPACED_RANGES if unit == 'auto' else _OTHER_UNSPACED_RANGES}]")

    def normalize_text(text: str) -> str:
        if normalize:
            text = _apply_nfkc(text).replace("’", "'")
        if lowercase:
            text = text.casefold()
        return _apply_nfkc(text) if normalize and lowercase else text

    def get_role(character: str) -> int:
        if unit == "char":
            return tokenization.SINGLE
        category = unicodedata.category(character)
        # Spam hides invisible characters inside words, but a zero-width space separates Thai words.
        is_invisible = category == "Cf" and character != _ZERO_WIDTH_SPACE
        if is_invisible or _is_variation_selector(character):
            return tokenization.IGNORED
        if category[0] == "M" or "\U0001f3fb" <= character <= "\U0001f3ff":  # emoji skin tones
            return tokenization.MARK
        if category[0] in "LN":
            return tokenization.SINGLE if unspaced.match(character) else tokenization.LETTER
        if character in "'’":
            return tokenization.JOINER
        # Unassigned code points are mostly emoji that are newer than Python's Unicode database.
        is_symbol = category[0] == "S" or category in ("Cn", "Co")
        return tokenization.SINGLE if is_symbol else tokenization.SEPARATOR

    return CharacterTable(normalize_text, get_role, _is_combining if normalize else lambda _: False)


def _is_variation_selector(character: str) -> bool:
    return "\ufe00" <= character <= "\ufe0f"


def _is_combining(character: str) -> bool:
    """Return whether NFKC may compose `character` with the preceding one, or reorder it."""
    first = unicodedata.normalize("NFKD", character)[0]
    if "\u1160" <= first <= "\u11ff":  # a Hangul vowel or final consonant
        return True
    return unicodedata.category(first)[0] == "M" and not _is_variation_selector(first)


def _apply_nfkc(text: str) -> str:
    """Apply NFKC in linear time, by splitting the long runs of marks on which it is quadratic."""
    chunks = [text]
    if len(text) > 4096 and not text.isascii():
        marks = "".join(filter(_is_combining, set(text)))
        if marks:
            chunks = re.split(f"([{re.escape(marks)}]{{256}})", text)
    return "".join([unicodedata.normalize("NFKC", chunk) for chunk in chunks])
