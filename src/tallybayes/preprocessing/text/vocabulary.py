"""An exact, growing vocabulary that stores its terms as UTF-8 bytes."""

from collections.abc import Iterable
from typing import Self, TypedDict

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.hashing import SEED
from tallybayes.kernels.jit import Array
from tallybayes.kernels.term_table import compute_sort_keys, look_up_terms, rehash_slots
from tallybayes.kernels.tokenization import PADDING
from tallybayes.utils.serialization import serializable

MAX_VOCABULARY_BYTES = 2**31 - 1 - PADDING

_INITIAL_SLOT_COUNT = 512
_INITIAL_STORAGE_BYTES = 4096
# Smaller tables grow four times faster, because rehashing is their main cost.
_MIN_LARGE_SLOT_COUNT = 1 << 16
_SORT_KEY_BYTES = 7
# Terms with a longer common prefix are rare, and are sorted in Python.
_MAX_SORT_DEPTH = 70


def decode_utf8(data: bytes) -> str:
    """Decode UTF-8, allowing lone surrogates."""
    return data.decode("utf-8", "surrogatepass")


def encode_utf8(text: str) -> bytes:
    """Encode `text` as UTF-8, allowing lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


class VocabularyState(TypedDict):
    """The concatenated bytes of the terms in order of id, and the byte length of each."""

    text: Array
    lengths: Array


@serializable("vocabulary", "text", "lengths")
class Vocabulary:
    """Assigns consecutive ids to terms in order of insertion.

    It starts empty, or from the fields of a `VocabularyState`.

    >>> vocabulary = Vocabulary.from_terms(["spam", "火腿", "spam"])
    >>> vocabulary.get_terms()
    ['spam', '火腿']
    >>> vocabulary.find_all(Vocabulary.from_terms(["火腿", "eggs"])).tolist()
    [1, -1]
    """

    def __init__(self, text: Array | None = None, lengths: Array | None = None) -> None:
        self.size = 0
        self._sorted_indices: dict[str, int] = {}
        # See `kernels.term_table` for the layout of these arrays.
        self._slots = np.zeros((_INITIAL_SLOT_COUNT, 2), np.uint64)
        self._storage = np.zeros(_INITIAL_STORAGE_BYTES, np.uint8)
        self._extents = np.zeros(_INITIAL_SLOT_COUNT, np.int32)
        if text is not None and lengths is not None:
            bounds = _compute_bounds(text, lengths)
            self._reserve_capacity(len(lengths), len(text))
            self.add(np.pad(text, (0, PADDING)), bounds)

    @classmethod
    def from_terms(cls, terms: Iterable[str]) -> Self:
        """Build a vocabulary of the unique `terms`."""
        encoded = [encode_utf8(term) for term in terms]
        lengths = np.array([len(term) for term in encoded], np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), lengths)

    def __len__(self) -> int:
        return self.size

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return False
        state = self.get_state()
        other_state = other.get_state()
        has_equal_lengths = np.array_equal(state["lengths"], other_state["lengths"])
        return has_equal_lengths and np.array_equal(state["text"], other_state["text"])

    def __reduce__(self) -> tuple[type[Vocabulary], tuple[Array, Array]]:
        # The hash table depends on this process's `SEED`, so it is rebuilt rather than pickled.
        state = self.get_state()
        return Vocabulary, (state["text"], state["lengths"])

    def get_state(self) -> VocabularyState:
        """Return the constructor arguments that reproduce this vocabulary."""
        text, bounds = self.get_spans()
        lengths = bounds[1::2] - bounds[::2]
        return {"text": text[: lengths.sum()], "lengths": lengths}

    def get_spans(self) -> tuple[Array, Array]:
        """Return the byte buffer, and the interleaved start and end offsets of the terms."""
        return self._storage, self._extents[: 2 * self.size]

    def get_terms(self, term_ids: Array | None = None) -> list[str]:
        """Return the terms with `term_ids`, or all terms in order of id."""
        bounds = self.get_spans()[1].reshape(-1, 2)
        starts, stops = (bounds if term_ids is None else bounds[term_ids]).T.tolist()
        text = self._storage.tobytes()
        return [decode_utf8(text[start:stop]) for start, stop in zip(starts, stops, strict=True)]

    def get_sorted_indices(self) -> dict[str, int]:
        """Return each term's index in sorted order. The result is cached until a term is added."""
        if len(self._sorted_indices) != self.size:
            sorted_terms = self.get_terms(self.argsort())
            self._sorted_indices = dict(zip(sorted_terms, range(self.size), strict=True))
        return self._sorted_indices

    def argsort(self) -> Array:
        """Return the term ids in code point order."""
        text, bounds = self.get_spans()
        order = np.arange(self.size)
        # An MSD radix sort: each round sorts the terms that are still tied by their next bytes.
        tied = order.copy()  # indices into `order`
        tie_groups = np.zeros(self.size, np.int64)
        depth = 0
        while len(tied) and depth < _MAX_SORT_DEPTH:
            keys = np.empty(len(tied), np.uint64)
            compute_sort_keys(text, bounds, order[tied], depth, keys)
            permutation = np.argsort(keys)
            if depth:
                permutation = permutation[np.argsort(tie_groups[permutation], kind="stable")]
            order[tied] = order[tied[permutation]]
            keys = keys[permutation]
            equals_next = (keys[1:] == keys[:-1]) & (tie_groups[1:] == tie_groups[:-1])
            is_tied = np.append(equals_next, False) | np.append(False, equals_next)
            tied = tied[is_tied]
            tie_groups = np.cumsum(np.append(True, ~equals_next))[is_tied]
            depth += _SORT_KEY_BYTES
        if len(tied):
            pairs = sorted(zip(self.get_terms(order[tied]), order[tied], strict=True))
            order[tied] = [term_id for _, term_id in pairs]
        return order

    def find(self, text: Array, bounds: Array) -> Array:
        """Return the id of each slice of `text`, or -1."""
        term_ids = np.empty(len(bounds) // 2, np.int32)
        look_up_terms(
            text, bounds, term_ids, 0, self._slots, self._storage, self._extents, SEED, -1
        )
        return term_ids

    def add(self, text: Array, bounds: Array) -> Array:
        """Return the id of each slice of `text`, inserting those that are new."""
        term_ids = np.empty(len(bounds) // 2, np.int32)
        token = 0
        while True:
            token, self.size = look_up_terms(
                text,
                bounds,
                term_ids,
                token,
                self._slots,
                self._storage,
                self._extents,
                SEED,
                self.size,
            )
            if token == len(term_ids):
                return term_ids
            self._reserve_capacity(1, int(bounds[2 * token + 1] - bounds[2 * token]))

    def find_all(self, other: Vocabulary) -> Array:
        """Return the id in `self` of each term of `other`, or -1."""
        return self.find(*other.get_spans())

    def add_all(self, other: Vocabulary) -> Array:
        """Return the id in `self` of each term of `other`, inserting those that are new."""
        return self.add(*other.get_spans())

    def take(self, term_ids: Array) -> Vocabulary:
        """Return a new vocabulary of the terms with `term_ids`, in that order."""
        subset = Vocabulary()
        subset._reserve_capacity(len(term_ids), 0)
        subset.add(self._storage, self._extents.reshape(-1, 2)[term_ids].ravel())
        return subset

    def _reserve_capacity(self, term_count: int, byte_count: int) -> None:
        """Grow the arrays to hold `term_count` more terms with `byte_count` more bytes."""
        required_bytes = byte_count + (int(self._extents[2 * self.size - 1]) if self.size else 0)
        if required_bytes > MAX_VOCABULARY_BYTES:
            raise InputError("preprocessing.vocabulary_too_large")
        if required_bytes + PADDING > len(self._storage):
            capacity = min(3 * required_bytes, MAX_VOCABULARY_BYTES) + PADDING
            self._storage = _extend_array(self._storage, capacity)
        required_slots = 2 * (self.size + term_count)  # for a load factor of at most 1/2
        if required_slots > len(self._extents):
            slot_count = 1 << (required_slots - 1).bit_length()
            if slot_count < _MIN_LARGE_SLOT_COUNT:
                slot_count *= 4
            slots = np.zeros((slot_count, 2), np.uint64)
            rehash_slots(self._slots, slots, SEED)
            extents = _extend_array(self._extents, slot_count)
            self._slots = slots
            self._extents = extents


def _compute_bounds(text: Array, lengths: Array) -> Array:
    """Validate the fields of a `VocabularyState`, and return the terms' interleaved bounds."""
    has_valid_types = text.dtype == np.uint8 and lengths.dtype.kind == "i" and lengths.ndim == 1
    if (
        not has_valid_types
        or text.shape != (lengths.sum(),)
        or lengths.min(initial=0) < 0
        or lengths.max(initial=0) > len(text)
    ):
        raise InputError("preprocessing.vocabulary_length_mismatch")
    decode_utf8(text.tobytes())  # raises for invalid UTF-8
    end_offsets = np.cumsum(lengths)
    if (text[end_offsets[end_offsets < len(text)]] >> 6 == 0b10).any():  # a continuation byte
        raise InputError("preprocessing.vocabulary_split_character")
    return np.column_stack([end_offsets - lengths, end_offsets]).astype(np.int32).ravel()


def _extend_array(array: Array, length: int) -> Array:
    extended = np.zeros(length, array.dtype)
    extended[: len(array)] = array
    return extended
