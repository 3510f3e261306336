"""Conversion of user input (arrays, frames, labels and texts) to the arrays that kernels read."""
