"""Fault indicators: readable relations that hold while a plant is healthy, and their tree."""

from typing import TYPE_CHECKING

from faultwise.indicators.expressions.expression import Expression
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.relations.discovery import find_relations
from faultwise.indicators.relations.relation import Relation
from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.indicators.estimator import IndicatorTree

__all__ = ["Expression", "IndicatorTree", "Relation", "Series", "find_relations"]

# The tree loads on first use, since it alone needs scikit-learn.
__getattr__ = lazy_names(__name__, {"IndicatorTree": "estimator"})
