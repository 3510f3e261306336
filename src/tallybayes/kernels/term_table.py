"""An exact hash table from byte strings to consecutive ids. See `hashing` for the slot layout.

The bytes of term t are `storage[extents[2 * t] : extents[2 * t + 1]]`. A term of up to seven bytes
is its own key. A longer term is keyed by its hash and compared byte by byte. Every byte buffer ends
in eight bytes of padding.
"""

import numpy as np

from tallybayes.kernels.hashing import (
    FIRST_MULTIPLIER,
    HALF_SHIFT,
    SECOND_MULTIPLIER,
    are_bytes_equal,
    get_initial_slot,
)
from tallybayes.kernels.jit import Array, Index, Output, inline, kernel
from tallybayes.kernels.simd import load_uint64, prefetch, store_uint64

_ONE = np.uint64(1)
# The top byte of a key is the length of a short term, or 0xFF for a hashed term.
_TOP_BYTE_SHIFT = np.uint64(56)
_HASHED_KEY_TAG = np.uint64(0xFF << 56)
# A table with more slots than this exceeds the L2 cache, and its slots are prefetched.
_MAX_CACHED_SLOT_COUNT = 1 << 16
_PREFETCH_DISTANCE = 12  # in tokens


@inline
def _compute_key(text: Array, start: Index, length: int, seed: int) -> np.uint64:
    if length < 8:
        mask = (_ONE << np.uint64(8 * length)) - _ONE
        return np.uint64(load_uint64(text, start) & mask | np.uint64(length) << _TOP_BYTE_SHIFT)
    mixed = np.uint64(seed + length)
    for offset in range(start, start + length - 8, 8):
        mixed = (mixed ^ load_uint64(text, offset)) * FIRST_MULTIPLIER
        mixed = (mixed ^ (mixed >> HALF_SHIFT)) * SECOND_MULTIPLIER
        mixed ^= mixed >> HALF_SHIFT
    mixed = (mixed ^ load_uint64(text, start + length - 8)) * FIRST_MULTIPLIER
    return np.uint64((mixed ^ (mixed >> HALF_SHIFT)) | _HASHED_KEY_TAG)


@inline
def _matches_term(
    text: Array, start: Index, length: int, storage: Array, extents: Array, term_id: Index
) -> bool:
    term_start = extents[2 * term_id]
    term_stop = extents[2 * term_id + 1]
    return bool(term_stop - term_start == length) and are_bytes_equal(
        text, start, storage, term_start, length
    )


@kernel
def look_up_terms(
    text: Array,
    bounds: Array,
    term_ids: Output,
    first_token: int,
    slots: Output,
    storage: Output,
    extents: Output,
    seed: int,
    n_terms: int,
) -> tuple[int, int]:
    """Set `term_ids[t]` to the id of `text[bounds[2 * t] : bounds[2 * t + 1]]`, from `first_token`.

    If `n_terms` is -1, an unknown term gets the id -1. Otherwise `n_terms` is the table's size, and
    unknown terms are inserted until `storage` or `extents` is full.

    Returns the first token that was not processed, and the new `n_terms`.
    """
    slot_mask = np.uint64(len(slots) - 1)
    is_large_table = len(slots) > _MAX_CACHED_SLOT_COUNT
    for token in range(first_token, len(term_ids)):
        if is_large_table and token + _PREFETCH_DISTANCE < len(term_ids):
            future = np.uint64(2 * (token + _PREFETCH_DISTANCE))
            key = _compute_key(text, bounds[future], bounds[future + _ONE] - bounds[future], seed)
            prefetch(slots, 16 * np.int64(get_initial_slot(key, seed, slots)))
        start = np.int64(bounds[np.uint64(2 * token)])
        length = bounds[np.uint64(2 * token + 1)] - start
        key = _compute_key(text, start, length, seed)
        slot = get_initial_slot(key, seed, slots)
        while True:
            term_id = np.int64(slots[slot, 1]) - 1
            if term_id < 0 or (
                slots[slot, 0] == key
                and (length < 8 or _matches_term(text, start, length, storage, extents, term_id))
            ):
                break
            slot = (slot + _ONE) & slot_mask
        if term_id < 0 and n_terms >= 0:
            storage_start = extents[2 * n_terms - 1] if n_terms else 0
            if 2 * n_terms == len(extents) or storage_start + length + 8 > len(storage):
                return token, n_terms
            for offset in range(0, length, 8):
                store_uint64(storage, storage_start + offset, load_uint64(text, start + offset))
            extents[2 * n_terms] = storage_start
            extents[2 * n_terms + 1] = storage_start + length
            term_id = np.int64(n_terms)
            n_terms += 1
            slots[slot, 0] = key
            slots[slot, 1] = n_terms
        term_ids[np.uint64(token)] = term_id
    return len(term_ids), n_terms


@kernel
def rehash_slots(old_slots: Array, slots: Output, seed: int) -> None:
    """Insert the occupied `old_slots` into the empty, larger table `slots`."""
    slot_mask = np.uint64(len(slots) - 1)
    for old_slot in range(len(old_slots)):
        key = old_slots[old_slot, 0]
        value = old_slots[old_slot, 1]
        if value != 0:
            slot = get_initial_slot(key, seed, slots)
            while slots[slot, 1] != 0:
                slot = (slot + _ONE) & slot_mask
            slots[slot, 0] = key
            slots[slot, 1] = value


@kernel
def compute_sort_keys(
    storage: Array, extents: Array, term_ids: Array, depth: int, keys: Output
) -> None:
    """Set `keys` to each term's seven bytes from `depth`, big-endian, and `min(bytes left, 8)`."""
    for index, term_id in enumerate(term_ids):
        start = extents[2 * term_id] + depth
        length = min(extents[2 * term_id + 1] - start, 8)
        key = np.uint64(0)
        for offset in range(7):
            byte = np.uint64(storage[start + offset] if offset < length else 0)
            key = (key | byte) << np.uint64(8)
        keys[index] = key | np.uint64(length)
