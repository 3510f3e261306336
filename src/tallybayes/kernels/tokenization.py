"""Tokenization of UTF-8 into normalized text and the bounds of its tokens and n-grams.

Token t is `normalized[bounds[2 * t] : bounds[2 * t + 1]]`, and document d has the tokens from
`indptr[d]` to `indptr[d + 1]`. One space follows each word, so an n-gram is also a single slice.

A character table defines the normalization and the role of each character. It is an int64 array
with one entry per code point, followed by the same for text that is already normalized. An entry
packs up to four UTF-8 bytes, their count, a role and, if the character expands to several, the
index of the next entry. An entry of 0 marks a character that the kernel cannot handle.
"""

import numpy as np

from tallybayes.kernels.jit import Array, Output, inline, kernel
from tallybayes.kernels.simd import load_uint64, store_uint64

# Character roles. The fast paths of `split_tokens` do arithmetic on the first three values.
SEPARATOR = 0  # ends a word
LETTER = 1  # starts or continues a word
SINGLE = 2  # is a token by itself
MARK = 3  # extends the preceding token, and is otherwise a separator
JOINER = 4  # is part of a word between two letters, and otherwise a separator
WHITESPACE = 5  # is a token by itself, but a run collapses to one space
IGNORED = 6

# The bit offsets of the fields of an entry.
LENGTH_SHIFT = 32
ROLE_SHIFT = 36
NEXT_SHIFT = 40
CODE_POINT_COUNT = 0x110000

# Control bytes, which never occur in UTF-8.
END_MARKER = 0xFF  # follows each document
NORMALIZED_MARKER = 0xFE  # starts a document that is already normalized
VERBATIM_MARKER = 0xFD  # encloses a token that must not be split

PADDING = 8  # bytes after the last token, so that it can be read in 64-bit words
_SPACE = ord(" ")


@inline
def _decode_character(text: bytes, position: int) -> tuple[np.int64, int]:
    """Return the code point at `position`, and the position of the next one."""
    lead = np.int64(text[np.uint64(position)])
    if lead < 0x80:
        return lead, position + 1
    second = np.int64(text[np.uint64(position + 1)]) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, position + 2
    third = np.int64(text[np.uint64(position + 2)]) & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, position + 3
    fourth = np.int64(text[np.uint64(position + 3)]) & 0x3F
    return (lead & 0x07) << 18 | second << 12 | third << 6 | fourth, position + 4


@kernel
def split_tokens(
    text: bytes,
    position: int,
    document: int,
    character_table: Array,
    normalized: Output,
    bounds: Output,
    indptr: Output,
) -> tuple[int, int]:
    """Normalize and split the documents in `text[position:]`, the first of which is `document`.

    `normalized` needs three bytes, and `bounds` two items, per byte of `text`.

    Returns the position and the index of the first document with a character whose entry is 0, or
    of the end of `text`. A later call can resume from them.
    """
    table_offset = in_word = 0
    n_bounds = 2 * indptr[document] if document else 0  # odd inside a word
    joiner_start = -1  # the output position of a joiner that no letter has followed yet
    whitespace_bounds = -1  # `n_bounds` after the last WHITESPACE token
    single_end = -1  # the input position after the last SINGLE token
    indptr[0] = 0
    document_start = position
    n_bytes = bounds[n_bounds - 1] + 1 if n_bounds else 1
    normalized[n_bytes - 1] = _SPACE
    while position < len(text):
        byte = np.int64(text[np.uint64(position)])
        entry = character_table[np.uint64(table_offset + (byte & 0x7F))]
        role = entry >> ROLE_SHIFT
        if byte < 0x80 and role <= LETTER and entry != 0 and joiner_start < 0:
            # Fast path for ASCII letters and separators, without a branch on word boundaries.
            normalized[np.uint64(n_bytes)] = entry
            bounds[np.uint64(n_bounds)] = n_bytes
            n_bounds += role ^ in_word
            n_bytes += role | in_word
            in_word = role
            position += 1
            continue
        follows_single = position == single_end
        if byte >= VERBATIM_MARKER:
            entry = np.int64(1 << LENGTH_SHIFT | SEPARATOR << ROLE_SHIFT)
            position += 1
        else:
            code_point, position = _decode_character(text, position)
            entry = character_table[np.uint64(table_offset + code_point)]
            if entry == 0:
                return document_start, document
            role = entry >> ROLE_SHIFT
            if not (in_word or role & ~SINGLE):
                # Branch-free fast path for Chinese characters and the separators between them.
                store_uint64(normalized, n_bytes, entry)
                bounds[np.uint64(n_bounds)] = n_bytes
                n_bytes += (entry >> LENGTH_SHIFT & 0xF) * (role >> 1)
                bounds[np.uint64(n_bounds + 1)] = n_bytes
                n_bounds += role
                single_end = position * (role >> 1) - (role == SEPARATOR)
                continue
        while True:  # over the characters of the expansion
            role = entry >> ROLE_SHIFT & 0xF
            length = entry >> LENGTH_SHIFT & 0xF
            if role == MARK and not follows_single:
                role = LETTER if in_word else SEPARATOR
            if role != IGNORED:
                follows_single = SINGLE <= role <= MARK
            if role == JOINER and in_word and joiner_start < 0:
                joiner_start = n_bytes
                store_uint64(normalized, n_bytes, entry)
                n_bytes += length
            elif role == LETTER:
                bounds[np.uint64(n_bounds)] = n_bytes
                n_bounds += 1 - in_word
                in_word = 1
                joiner_start = -1
                store_uint64(normalized, n_bytes, entry)
                n_bytes += length
            elif role != IGNORED:
                if in_word:
                    n_bytes = n_bytes if joiner_start < 0 else joiner_start
                    bounds[n_bounds] = n_bytes
                    normalized[n_bytes] = _SPACE
                    n_bounds += 1
                    n_bytes += 1
                    in_word = 0
                    joiner_start = -1
                if role == WHITESPACE and whitespace_bounds == n_bounds:
                    n_bytes = bounds[n_bounds - 2] + 1
                    normalized[n_bytes - 1] = _SPACE
                    bounds[n_bounds - 1] = n_bytes
                elif role == MARK:
                    store_uint64(normalized, n_bytes, entry)
                    n_bytes += length
                    bounds[n_bounds - 1] = n_bytes
                elif role == SINGLE or role == WHITESPACE:  # noqa: SIM109
                    store_uint64(normalized, n_bytes, entry)
                    bounds[np.uint64(n_bounds)] = n_bytes
                    bounds[np.uint64(n_bounds + 1)] = n_bytes + length
                    n_bounds += 2
                    n_bytes += length
                    whitespace_bounds = n_bounds if role == WHITESPACE else -1
            if entry >> NEXT_SHIFT == 0:
                break
            entry = character_table[entry >> NEXT_SHIFT]
        single_end = position if follows_single else -1
        if byte == END_MARKER:
            document += 1
            indptr[document] = n_bounds // 2
            table_offset = 0
            whitespace_bounds = -1
            document_start = position
        elif byte == NORMALIZED_MARKER:
            table_offset = CODE_POINT_COUNT
        elif byte == VERBATIM_MARKER:
            bounds[n_bounds] = n_bytes
            while text[position] != VERBATIM_MARKER:
                # Statement order matters: storing before advancing changes LLVM's register
                # allocation, and slows the ASCII fast path by 30%.
                token_byte = text[position]
                position += 1
                normalized[n_bytes] = token_byte
                n_bytes += 1
            position += 1
            in_word = 0
            if n_bytes > bounds[n_bounds]:
                bounds[n_bounds + 1] = n_bytes
                normalized[n_bytes] = _SPACE
                n_bounds += 2
                n_bytes += 1
    return position, document


@inline
def _skip_character(text: Array, position: int) -> int:
    lead = text[np.uint64(position)]
    return int(position + 1 + (lead >= 0x80) + (lead >= 0xE0) + (lead >= 0xF0))


@kernel
def drop_tokens(
    text: Array,
    bounds: Output,
    indptr: Output,
    stop_word_ids: Array | None,
    drop_single_characters: bool,
    output_text: Output,
) -> int:
    """Copy the tokens to `output_text`, except those with `stop_word_ids[t] >= 0`.

    `bounds` and `indptr` are updated in place. Returns the number of remaining tokens.
    """
    token = n_tokens = n_bytes = 0
    for document in range(1, len(indptr)):
        while token < indptr[document]:
            start = bounds[np.uint64(2 * token)]
            stop = bounds[np.uint64(2 * token + 1)]
            keep = not (drop_single_characters and stop == _skip_character(text, start))
            if stop_word_ids is not None:
                keep &= stop_word_ids[token] < 0
            token += 1
            has_trailing_space = token < indptr[document] and bounds[np.uint64(2 * token)] > stop
            for offset in range(0, stop - start + 1, 8):
                store_uint64(output_text, n_bytes + offset, load_uint64(text, start + offset))
            bounds[np.uint64(2 * n_tokens)] = n_bytes
            bounds[np.uint64(2 * n_tokens + 1)] = n_bytes + stop - start
            n_bytes += (stop - start + has_trailing_space) * keep
            n_tokens += keep
        indptr[document] = n_tokens
    return n_tokens


@kernel
def find_token_ngrams(
    bounds: Array, indptr: Output, min_n: int, max_n: int, ngram_bounds: Output
) -> int:
    """Write the bounds of each run of `min_n` to `max_n` tokens within a document.

    `indptr` is updated in place to index the n-grams. Returns their number.
    """
    token_start = n_ngrams = 0
    for document in range(1, len(indptr)):
        token_stop = indptr[document]
        for n in range(min_n, min(max_n, token_stop - token_start) + 1):
            for token in range(token_start, token_stop - n + 1):
                ngram_bounds[np.uint64(2 * n_ngrams)] = bounds[np.uint64(2 * token)]
                ngram_bounds[np.uint64(2 * n_ngrams + 1)] = bounds[np.uint64(2 * (token + n) - 1)]
                n_ngrams += 1
        token_start = token_stop
        indptr[document] = n_ngrams
    return n_ngrams


@kernel
def find_character_ngrams(
    text: Array, bounds: Array, indptr: Output, min_n: int, max_n: int, ngram_bounds: Output
) -> int:
    """Write the bounds of the character n-grams of each space-padded word, as "char_wb" does.

    A padded word shorter than n counts once. `indptr` is updated in place to index the n-grams.
    Returns their number.
    """
    token = n_ngrams = 0
    for document in range(1, len(indptr)):
        while token < indptr[document]:
            word_start = bounds[2 * token] - 1
            word_stop = bounds[2 * token + 1] + 1
            token += 1
            for n in range(min_n, max_n + 1):
                start = stop = word_start
                for _ in range(n):
                    stop = _skip_character(text, stop) if stop < word_stop else stop
                covers_word = stop == word_stop
                while True:
                    ngram_bounds[np.uint64(2 * n_ngrams)] = start
                    ngram_bounds[np.uint64(2 * n_ngrams + 1)] = stop
                    n_ngrams += 1
                    if stop == word_stop:
                        break
                    start = _skip_character(text, start)
                    stop = _skip_character(text, stop)
                if covers_word:
                    break
        indptr[document] = n_ngrams
    return n_ngrams
