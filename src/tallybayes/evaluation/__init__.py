"""Model evaluation: cross-validation, tuning, metrics, confidence intervals and baselines."""
