"""Scores of rows under models that were not trained on them."""
