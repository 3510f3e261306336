"""Semi-naive likelihoods, in which a column depends on other columns as well as on the class."""

from tallybayes.likelihoods.semi_naive.likelihood import SemiNaiveLikelihood

__all__ = ["SemiNaiveLikelihood"]
