"""Numba kernels over NumPy arrays, and the thread pool that runs them.

A kernel allocates nothing and does not check array shapes: its caller passes outputs and
workspaces of the documented sizes. Indices are cast to `np.uint64` in hot loops, which removes
Numba's wraparound branch for negative indices. Mixing `np.uint64` with a signed integer gives
float64 in Numba, so constants that are added to such an index are cast too.

In kernels, `i` is a row, `j` a column and `k` a class.
"""
