"""One function per figure. Each draws on Matplotlib axes and changes no global setting."""

from tallybayes.plot._canvas import NothingToDraw, caption
from tallybayes.plot.bayes import draw_bayes
from tallybayes.plot.boundary import draw_boundary
from tallybayes.plot.confusion import draw_confusion, draw_confusion_of_metrics
from tallybayes.plot.correlations import draw_correlations
from tallybayes.plot.evidence import draw_evidence
from tallybayes.plot.likelihoods import draw_likelihoods
from tallybayes.plot.network import draw_graph, draw_network
from tallybayes.plot.qq import draw_qq
from tallybayes.plot.reliability import draw_reliability
from tallybayes.plot.roc import draw_precision_recall, draw_roc, draw_roc_of_scores
from tallybayes.plot.score_curves import draw_alpha, draw_learning_curves
from tallybayes.plot.structure import draw_structure
from tallybayes.plot.threshold import draw_threshold
from tallybayes.plot.top_features import draw_top_features

__all__ = [
    "NothingToDraw",
    "caption",
    "draw_alpha",
    "draw_bayes",
    "draw_boundary",
    "draw_confusion",
    "draw_confusion_of_metrics",
    "draw_correlations",
    "draw_evidence",
    "draw_graph",
    "draw_learning_curves",
    "draw_likelihoods",
    "draw_network",
    "draw_precision_recall",
    "draw_qq",
    "draw_reliability",
    "draw_roc",
    "draw_roc_of_scores",
    "draw_structure",
    "draw_threshold",
    "draw_top_features",
]
