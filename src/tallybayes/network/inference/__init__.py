"""Exact inference on junction trees, and sampling. Variables and states are indices."""
