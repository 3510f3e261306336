"""Discrete Bayesian networks: construction, learning, inference, sampling and file formats."""

from tallybayes.network.constructors import learn_network, read_network
from tallybayes.network.model import BayesianNetwork
lazy from tallybayes.network.learning.independence import independence_test

__all__ = ["BayesianNetwork", "independence_test", "learn_network", "read_network"]
