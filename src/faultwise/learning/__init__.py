"""A whole network from data and knowledge, and its likelihood of new rows."""

from faultwise.learning.likelihood import log_likelihood, sample
from faultwise.learning.networks import learn_network, learn_parameters

__all__ = ["learn_network", "learn_parameters", "log_likelihood", "sample"]
