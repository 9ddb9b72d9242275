"""Scores of graphs, and searches for the graph that scores best."""

from typing import TYPE_CHECKING

from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.structure.bootstrap import ArcStrength as ArcStrength
    from faultwise.structure.bootstrap import arc_strength as arc_strength
    from faultwise.structure.comparison import compare_structures as compare_structures
    from faultwise.structure.comparison import equivalence_class as equivalence_class
    from faultwise.structure.knowledge import Constraints as Constraints
    from faultwise.structure.knowledge import Knowledge as Knowledge
    from faultwise.structure.learner import Structure as Structure
    from faultwise.structure.learner import learn_structure as learn_structure
    from faultwise.structure.learner import score_structure as score_structure
    from faultwise.structure.methods.published import PublishedSettings as PublishedSettings
    from faultwise.structure.scores.discrete import DiscreteScore as DiscreteScore
    from faultwise.structure.scores.gaussian import GaussianScore as GaussianScore
    from faultwise.structure.searches import SearchResult as SearchResult
    from faultwise.structure.searches import search as search

# Names load on first use, so that stating knowledge does not wait for numba.
_HOMES = {
    "ArcStrength": "bootstrap",
    "arc_strength": "bootstrap",
    "compare_structures": "comparison",
    "equivalence_class": "comparison",
    "Structure": "learner",
    "learn_structure": "learner",
    "score_structure": "learner",
    "Constraints": "knowledge",
    "DiscreteScore": "scores.discrete",
    "GaussianScore": "scores.gaussian",
    "Knowledge": "knowledge",
    "PublishedSettings": "methods.published",
    "SearchResult": "searches",
    "search": "searches",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
