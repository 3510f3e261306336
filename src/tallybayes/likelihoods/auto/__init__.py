"""The likelihoods of `AutoNB`: weighted sums of count-based components."""

from tallybayes.likelihoods.auto.text import AdditiveTextLikelihood
from tallybayes.likelihoods.auto.tokenizer import PunctuationTokenizer
from tallybayes.likelihoods.auto.trees import AdditiveTreeLikelihood

__all__ = ["AdditiveTextLikelihood", "AdditiveTreeLikelihood", "PunctuationTokenizer"]
