"""Likelihood families: their sufficient statistics, smoothed parameters and log-likelihoods."""
