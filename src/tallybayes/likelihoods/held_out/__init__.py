"""Cross-validation folds, and the families' algorithms for scoring them without refitting."""
