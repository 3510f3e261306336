"""Tokens and n-grams as slices of one byte buffer, without a Python object for each."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels import tokenization
from tallybayes.kernels.jit import Array
from tallybayes.kernels.tokenization import PADDING, split_tokens
from tallybayes.preprocessing.text.character_table import CharacterTable
from tallybayes.preprocessing.text.vocabulary import Vocabulary, decode_utf8, encode_utf8

END_BYTE = bytes([tokenization.END_MARKER])
NORMALIZED_BYTE = bytes([tokenization.NORMALIZED_MARKER])
VERBATIM_BYTE = bytes([tokenization.VERBATIM_MARKER])
MAX_TEXT_BYTES = 500_000_000


class TokenSpans(NamedTuple):
    """The terms of a batch of documents. See `kernels.tokenization` for the layout."""

    text: Array
    bounds: Array
    indptr: Array

    def to_terms(self) -> list[list[str]]:
        """Decode the terms of each document."""
        text = self.text.tobytes()
        bounds = self.bounds.reshape(-1, 2).tolist()
        terms = [decode_utf8(text[start:stop]) for start, stop in bounds]
        return [terms[start:stop] for start, stop in pairwise(self.indptr.tolist())]


def join_documents(texts: Iterable[str]) -> bytes:
    """Encode `texts` and join them with end markers. Raises `TypeError` for a non-string."""
    try:
        return END_BYTE.join(map(str.encode, texts))
    except UnicodeEncodeError:
        return END_BYTE.join(str.encode(text, "utf-8", "surrogatepass") for text in texts)


def encode_verbatim(tokens: Iterable[str]) -> bytes:
    """Encode `tokens` as part of a document, marked so that the kernel does not split them."""
    return VERBATIM_BYTE + (VERBATIM_BYTE * 2).join(map(encode_utf8, tokens)) + VERBATIM_BYTE


def split_documents(documents: bytes, document_count: int, table: CharacterTable) -> TokenSpans:
    """Tokenize one or more `documents` that are separated by end markers."""
    documents += END_BYTE
    byte_count = len(documents)
    indptr = np.empty(document_count + 1, np.int32)
    text, bounds = _allocate_buffers(byte_count)
    position, index = split_tokens(documents, 0, 0, table.entries, text, bounds, indptr)
    while index < document_count:  # the kernel stopped at a character without an entry
        end = documents.index(END_BYTE, position)
        document = _prepare_document(documents[position:end], table)
        byte_count += max(0, len(document) - (end - position))
        if byte_count > len(bounds) // 2 - PADDING:  # normalization expanded the text
            larger_text, larger_bounds = _allocate_buffers(byte_count + byte_count // 4)
            larger_text[: len(text)] = text
            larger_bounds[: len(bounds)] = bounds
            text = larger_text
            bounds = larger_bounds
        arrays = (table.entries, text, bounds, indptr)
        split_tokens(document + END_BYTE, 0, index, *arrays)
        position, index = split_tokens(documents, end + 1, index + 1, *arrays)
    return TokenSpans(text, bounds[: 2 * indptr[document_count]], indptr)


def filter_tokens(
    spans: TokenSpans, stop_words: Vocabulary | None, drop_single_characters: bool = False
) -> TokenSpans:
    """Drop stop words and, optionally, one-character tokens. Overwrites the arrays of `spans`."""
    text, bounds, indptr = spans
    stop_word_ids = None if stop_words is None else stop_words.find(text, bounds)
    output_text = np.empty(len(text), np.uint8)
    token_count = tokenization.drop_tokens(
        text, bounds, indptr, stop_word_ids, drop_single_characters, output_text
    )
    return TokenSpans(output_text, bounds[: 2 * token_count], indptr)


def build_token_ngrams(spans: TokenSpans, min_n: int, max_n: int) -> TokenSpans:
    """Return the runs of `min_n` to `max_n` tokens. Overwrites `spans.indptr`."""
    text, bounds, indptr = spans
    ngram_bounds = _allocate_ngram_bounds(len(bounds) // 2, min_n, max_n)
    ngram_count = tokenization.find_token_ngrams(bounds, indptr, min_n, max_n, ngram_bounds)
    return TokenSpans(text, ngram_bounds[: 2 * ngram_count], indptr)


def build_character_ngrams(spans: TokenSpans, min_n: int, max_n: int) -> TokenSpans:
    """Return the character n-grams of each space-padded word. Overwrites `spans.indptr`."""
    word_count = len(spans.bounds) // 2
    max_character_count = int(spans.bounds[-1]) + word_count + 1 if word_count else 0
    ngram_bounds = _allocate_ngram_bounds(max_character_count, min_n, max_n)
    ngram_count = tokenization.find_character_ngrams(*spans, min_n, max_n, ngram_bounds)
    return TokenSpans(spans.text, ngram_bounds[: 2 * ngram_count], spans.indptr)


def _allocate_buffers(byte_count: int) -> tuple[Array, Array]:
    """Allocate the output text and bounds of `split_tokens` for an input of `byte_count`."""
    if byte_count > MAX_TEXT_BYTES:
        raise InputError("preprocessing.text_too_long", limit=MAX_TEXT_BYTES // 10**6)
    capacity = byte_count + PADDING + byte_count // 16
    return np.empty(3 * capacity, np.uint8), np.empty(2 * capacity, np.int32)


def _allocate_ngram_bounds(unit_count: int, min_n: int, max_n: int) -> Array:
    max_ngram_count = unit_count * (max_n - min_n + 1)
    if max_ngram_count >= 2**31:
        raise InputError("preprocessing.too_many_ngrams")
    return np.empty(2 * max_ngram_count, np.int32)


def _prepare_document(document: bytes, table: CharacterTable) -> bytes:
    """Add the characters of `document` to `table`, and normalize it if the kernel cannot."""
    text = decode_utf8(document.translate(None, NORMALIZED_BYTE + VERBATIM_BYTE))
    table.add_characters(text)
    if document.startswith(NORMALIZED_BYTE) or table.fallback_characters.isdisjoint(text):
        return document
    normalized = table.normalize_text(text)
    table.add_characters(normalized)
    return NORMALIZED_BYTE + encode_utf8(normalized)
