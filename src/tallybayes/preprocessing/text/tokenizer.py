"""The tokenizer of the text models. Its parameters are saved with the model."""

import re
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from numbers import Real
from typing import Any

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.preprocessing.columns import is_missing, is_token_list
from tallybayes.preprocessing.input_table import ListTable
from tallybayes.preprocessing.text.character_table import (
    UNSPACED_RANGES,
    CharacterTable,
    get_character_table,
)
from tallybayes.preprocessing.text.segmentation import segment_chinese
from tallybayes.preprocessing.text.spans import (
    END_BYTE,
    NORMALIZED_BYTE,
    TokenSpans,
    build_token_ngrams,
    encode_verbatim,
    filter_tokens,
    join_documents,
    split_documents,
)
from tallybayes.preprocessing.text.vocabulary import Vocabulary, encode_utf8
from tallybayes.utils.serialization import serializable

TOKEN_UNITS = ("auto", "word", "char")
MAX_NGRAM_LENGTH = 16

# Matches a letter or digit of a script that separates its words with spaces.
_SPACED_LETTER = rf"[^\W_{UNSPACED_RANGES}]"


@serializable(
    "tokenizer", "tokens", "ngram_range", "lowercase", "normalize", "stop_words", "user_words"
)
@dataclass(frozen=True)
class Tokenizer:
    """Converts texts to terms. The fields are the `TextNB` parameters of the same names.

    >>> Tokenizer().tokenize(["ＦＲＥＥ free 👍", "很好, isn't it"])
    [['free', 'free', '👍'], ['很', '好', "isn't", 'it']]
    >>> Tokenizer("word", (1, 2)).tokenize(["服务很好"])
    [['服务', '很', '好', '服务 很', '很 好']]
    """

    tokens: str = "auto"
    ngram_range: tuple[int, int] = (1, 1)
    lowercase: bool = True
    normalize: bool = True
    stop_words: tuple[str, ...] = ()
    user_words: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        min_n, max_n = self.ngram_range
        if self.tokens not in TOKEN_UNITS or not 1 <= min_n <= max_n <= MAX_NGRAM_LENGTH:
            raise InputError(
                "preprocessing.invalid_tokenizer",
                limit=MAX_NGRAM_LENGTH,
                units=TOKEN_UNITS,
                ngram_range=self.ngram_range,
                tokens=self.tokens,
            )

    def __reduce__(self) -> tuple[type[Tokenizer], tuple[object, ...]]:
        # The cached properties hold locks and closures, which cannot be pickled.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def tokenize(self, texts: list[Any]) -> list[list[str]]:
        """Return the terms of each text as strings."""
        return self.split(ListTable(texts)).to_terms() if texts else []

    def split(self, texts: ListTable) -> TokenSpans:
        """Return the terms of the non-empty table `texts`. A missing text has no terms."""
        try:
            documents = self._encode_strings(texts.values)
        except TypeError:
            documents = self._encode_mixed_values(texts)
        spans = split_documents(documents, texts.row_count, self._character_table)
        if self.stop_words:
            spans = filter_tokens(spans, self._stop_word_vocabulary)
        return spans if self.ngram_range[1] == 1 else build_token_ngrams(spans, *self.ngram_range)

    @cached_property
    def _character_table(self) -> CharacterTable:
        """The table that defines the tokens. A subclass may override it."""
        return get_character_table(self.tokens, self.lowercase, self.normalize)

    @cached_property
    def _stop_word_vocabulary(self) -> Vocabulary:
        return Vocabulary.from_terms(map(self._character_table.normalize_text, self.stop_words))

    @cached_property
    def _phrase_pattern(self) -> re.Pattern[str] | None:
        """A pattern for `user_words`, and for stop words that would split into several tokens."""
        table = self._character_table
        phrases = set(self.user_words)
        if self.stop_words:
            spans = split_documents(join_documents(self.stop_words), len(self.stop_words), table)
            pairs = zip(self.stop_words, spans.to_terms(), strict=True)
            phrases.update(stop_word for stop_word, tokens in pairs if len(tokens) > 1)
        normalized = set(filter(None, map(table.normalize_text, phrases)))
        return re.compile(f"({_build_trie_pattern(sorted(normalized), 0)})") if normalized else None

    def _encode_strings(self, texts: list[str]) -> bytes:
        """Return the input of `split_documents`. Raises `TypeError` for a non-string."""
        is_segmented = self.tokens == "word"
        if self._phrase_pattern is None:
            return join_documents(segment_chinese(texts, self.normalize) if is_segmented else texts)
        normalize_text = self._character_table.normalize_text
        # `str.__str__` rejects non-strings. After the split, phrases are at the odd indices.
        split_texts = [
            self._phrase_pattern.split(normalize_text(str.__str__(text))) for text in texts
        ]
        fragments = [fragment for parts in split_texts for fragment in parts[::2]]
        encoded = map(encode_utf8, segment_chinese(fragments) if is_segmented else fragments)
        documents = []
        for parts in split_texts:
            encoded_parts = [
                encode_verbatim([part]) if index % 2 else next(encoded)
                for index, part in enumerate(parts)
            ]
            documents.append(NORMALIZED_BYTE + b"".join(encoded_parts))
        return END_BYTE.join(documents)

    def _encode_mixed_values(self, texts: ListTable) -> bytes:
        """Compute `_encode_strings` for a column with missing values, numbers or token lists."""
        strings = [""] * texts.row_count
        pretokenized: dict[int, bytes] = {}
        for row_index, value in enumerate(texts.values):
            if isinstance(value, str):
                strings[row_index] = value
            elif is_token_list(value):
                tokens = map(self._character_table.normalize_text, value)
                pretokenized[row_index] = NORMALIZED_BYTE + encode_verbatim(tokens)
            elif is_missing(value):
                continue
            elif isinstance(value, Real):  # a spreadsheet stores the message "110" as a number
                strings[row_index] = str(value)
            else:
                reason = Message("preprocessing.invalid_text", type_name=type(value).__name__)
                raise texts.make_cell_error(reason, row_index, 0)
        documents = self._encode_strings(strings).split(END_BYTE)
        for row_index, document in pretokenized.items():
            documents[row_index] = document
        return END_BYTE.join(documents)


def _build_trie_pattern(phrases: list[str], depth: int) -> str:
    """Return a pattern for the longest match among sorted `phrases`, after a prefix of `depth`.

    Branching on the next character avoids trying every phrase at every position. In scripts with
    spaces, a phrase matches only at word boundaries.
    """
    branches = []
    for character, grouped in groupby(phrases, lambda phrase: phrase[depth : depth + 1]):
        group = list(grouped)
        if not character:  # the phrase ends here
            needs_boundary = re.match(_SPACED_LETTER, group[0][-1])
            branches.append(f"(?!{_SPACED_LETTER})" if needs_boundary else "")
            continue
        branch = re.escape(character)
        if depth == 0 and re.match(_SPACED_LETTER, character):
            branch += f"(?<!{_SPACED_LETTER}.)"
        prefix_length = _measure_common_prefix(group[0], group[-1])
        branch += re.escape(group[0][depth + 1 : prefix_length])
        branches.append(branch + _build_trie_pattern(group, prefix_length))
    branches.reverse()  # the phrase that ends here is the last alternative
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def _measure_common_prefix(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
