"""Open-addressing hash tables: the shared primitives, and factorization of fixed-size items.

A table is a zero-initialized uint64 array `slots` of shape (2**n, 2). A slot holds a key and an
id plus 1. Collisions are resolved by linear probing.
"""

import secrets

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, inline, kernel
from tallybayes.kernels.simd import load_uint64

# Random, so that input cannot be crafted to collide. Kernels take it as an argument, because a
# global would be frozen into their cached code.
SEED = secrets.randbits(62)
FIRST_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SECOND_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
HALF_SHIFT = np.uint64(32)


@inline
def get_initial_slot(key: np.uint64, seed: int, slots: Array) -> np.uint64:
    """Return the slot at which probing for `key` starts."""
    mixed = (key ^ np.uint64(seed)) * FIRST_MULTIPLIER
    mixed = (mixed ^ (mixed >> HALF_SHIFT)) * SECOND_MULTIPLIER
    return np.uint64(mixed >> HALF_SHIFT & np.uint64(len(slots) - 1))


@inline
def are_bytes_equal(a: Array, a_start: Index, b: Array, b_start: Index, length: int) -> bool:
    """Return whether two byte ranges are equal. `length` must be at least 8."""
    difference = load_uint64(a, a_start + length - 8) ^ load_uint64(b, b_start + length - 8)
    for offset in range(0, length - 8, 8):
        difference |= load_uint64(a, a_start + offset) ^ load_uint64(b, b_start + offset)
    return bool(difference == 0)


@kernel
def factorize_items(
    items: Array, item_size: int, seed: int, slots: Output, first_rows: Output, codes: Output
) -> int:
    """Assign codes to fixed-size items in order of first occurrence.

    items : uint8 (n_rows * item_size,), with `item_size` at least 8.
    slots : an empty hash table with more slots than `first_rows` has items.
    first_rows : (capacity,), receives the first row of each unique item.
    codes : (n_rows,), receives each row's code.

    Returns the number of unique items, or -1 if it exceeds the capacity.
    """
    n_unique = 0
    slot_mask = np.uint64(len(slots) - 1)
    for i in range(len(codes)):
        start = i * item_size
        multiplier = np.uint64(seed) | np.uint64(1)
        key = load_uint64(items, start + item_size - 8)  # an 8-byte item is its own key
        for offset in range(start, start + item_size - 8, 8):
            word = load_uint64(items, offset)
            multiplier = multiplier * FIRST_MULTIPLIER
            key += (word ^ (word >> HALF_SHIFT)) * multiplier
        slot = get_initial_slot(key, seed, slots)
        while True:
            code = np.int64(slots[slot, 1]) - 1
            if code < 0 or (
                slots[slot, 0] == key
                and (
                    item_size == 8
                    or are_bytes_equal(
                        items, start, items, first_rows[np.uint64(code)] * item_size, item_size
                    )
                )
            ):
                break
            slot = (slot + np.uint64(1)) & slot_mask
        if code < 0:
            if n_unique == len(first_rows):
                return -1
            first_rows[n_unique] = i
            code = np.int64(n_unique)
            n_unique += 1
            slots[slot, 0] = key
            slots[slot, 1] = n_unique
        codes[i] = code
    return n_unique
