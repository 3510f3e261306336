"""A fitted model: its likelihoods and statistics, priors, calibration and decision rule."""
