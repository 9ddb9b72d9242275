"""The immune algorithm as Cai, Si, Sun and Dui published it (BN-IA), step for step."""

import math
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from random import Random

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError, suggestion
from faultwise.structure.knowledge import Parents, Rules, parents_in
from faultwise.structure.methods.climbing import Steps
from faultwise.structure.scores.cache import Cache, families_of, parents_of, score_of

VACCINES = ("both", "local", "root", "none")
"""The paper calls these variants BN-IA, BN-LIA, BN-RIA and BN-NIA."""

_CACHE_SIZE = 1024

Gene = tuple[int, ...]
"""Step 1, coding: a node's parents are its "father node gene", and an individual has one a node."""


@dataclass(frozen=True)
class PublishedSettings:
    """The defaults are those of the paper's section 5.2."""

    vaccines: str = "both"
    population: int = 20
    generations: int = 400
    fitness_scale: float = 20_000
    crossover: float = 0.5
    mutation: float = 0.01
    vaccination: float = 0.3
    temperature: float = 100
    gene_length: int = 4
    """The most parents of a node, unless the knowledge sets a limit."""

    def __post_init__(self) -> None:
        if self.vaccines not in VACCINES:
            raise FaultwiseError(
                f"vaccines is {self.vaccines!r}; {suggestion(self.vaccines, VACCINES)}"
            )
        for name in ("crossover", "mutation", "vaccination"):
            if not 0 <= getattr(self, name) <= 1:
                raise FaultwiseError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        for name in ("population", "generations", "fitness_scale", "temperature", "gene_length"):
            if not getattr(self, name) > 0:
                raise FaultwiseError(f"{name} must be above 0, not {getattr(self, name)}")


@dataclass(frozen=True)
class _Operators:
    """The paper's changes to an individual. None of them breaks a rule other than acyclicity."""

    required: Parents
    candidates: Parents
    gene_length: int
    random: Random

    def random_individual(self) -> Parents:
        """Step 3, population initialization: a random graph without loops."""
        nodes = self.random.sample(range(len(self.required)), len(self.required))
        order = TopologicalSorter({node: self.required[node] for node in nodes}).static_order()
        later, genes = set(nodes), list(self.required)
        for node in order:
            if node in later:
                earlier = [parent for parent in self.candidates[node] if parent not in later]
                room = min(self.gene_length - len(genes[node]), len(earlier))
                genes[node] += tuple(self.random.sample(earlier, self.random.randint(0, room)))
                later.remove(node)
        return tuple(genes)

    def crossover(self, first: list[Gene], second: list[Gene]) -> None:
        """Step 5: exchange a single gene, or two."""
        count = min(self.random.randint(1, 2), len(first))
        for node in self.random.sample(range(len(first)), count):
            first[node], second[node] = second[node], first[node]

    def mutate(self, node: int, gene: Gene, bit: int) -> Gene:
        """Step 6: an empty bit gains an edge, and a filled one has its edge deleted or replaced."""
        choices = [parent for parent in self.candidates[node] if parent not in gene]
        new = (self.random.choice(choices),) if choices else ()
        if bit >= len(gene):
            return gene + new
        if gene[bit] in self.required[node]:
            return gene
        return gene[:bit] + self.random.choice([(), new]) + gene[bit + 1 :]


def published_search(
    cache: Cache, rules: Rules, best: Ints, seed: int, settings: PublishedSettings
) -> Steps:
    """Improve the graph `best` in place. A start graph with arcs joins the first population."""
    random, start = Random(seed), parents_of(cache, best)
    required = parents_in(rules.required)
    candidates = parents_in(np.isfinite(rules.bonus) & ~rules.required)
    operators = _Operators(required, candidates, rules.max_parents, random)
    vaccines = _extract_vaccines(cache, required, settings.vaccines)

    @lru_cache(maxsize=_CACHE_SIZE)
    def score(individual: Parents) -> float:
        return score_of(cache, families_of(cache, individual))

    has_loop = lru_cache(maxsize=_CACHE_SIZE)(_has_loop)

    population = [operators.random_individual() for _ in range(settings.population)]
    if start != required:
        population[0] = start
    scores = [score(individual) for individual in population]
    for generation in range(1, settings.generations + 1):
        fittest = max(zip(scores, population, strict=True))
        for index, changed in enumerate(_offspring(population, operators, vaccines, settings)):
            if changed != population[index]:
                # Step 8: an individual with a loop gives way to the last generation's fittest.
                new = fittest if has_loop(changed) else (score(changed), changed)
                if new[0] >= scores[index]:  # Step 9: immune verification.
                    scores[index], population[index] = new
        cache.work["steps"] += len(population)
        if max(scores) > score_of(cache, best):
            best[:] = families_of(cache, population[scores.index(max(scores))])
        yield generation / settings.generations
        chosen = _select(scores, generation, settings, random)
        population, scores = [population[i] for i in chosen], [scores[i] for i in chosen]
    return f"ran its {settings.generations} generations"


def _extract_vaccines(cache: Cache, required: Parents, which: str) -> list[Parents]:
    """Step 2: the root node mode vaccine, and the local optimal structure, grown as K2 does."""
    vaccines = [required] if which in {"both", "root"} else []
    if which in {"both", "local"}:
        grown: Parents = required
        while (larger := _grow(cache, grown)) != grown:
            grown = larger
        vaccines.append(grown)
    return vaccines


def _grow(cache: Cache, genes: Parents) -> Parents:
    """Give each node the one parent that raises its score most, if any does."""
    families, variables = cache.families[families_of(cache, genes)], cache.moves["variable"]
    return tuple(
        gene + tuple(variables[family["additions"] : family["end"]][:1].tolist())
        for gene, family in zip(genes, families, strict=True)
    )


def _offspring(
    population: list[Parents],
    operators: _Operators,
    vaccines: list[Parents],
    settings: PublishedSettings,
) -> list[Parents]:
    random, length = operators.random, operators.gene_length
    offspring = [list(individual) for individual in population]
    for first, second in zip(offspring[::2], offspring[1::2], strict=False):
        if random.random() < settings.crossover:
            operators.crossover(first, second)
    for genes in offspring:
        for place in range(len(genes) * length):
            if random.random() < settings.mutation:
                node, bit = divmod(place, length)
                genes[node] = operators.mutate(node, genes[node], bit)
        if vaccines and random.random() < settings.vaccination:  # Step 7: immune vaccination.
            node = random.randrange(len(genes))
            genes[node] = random.choice(vaccines)[node]
    return [tuple(genes) for genes in offspring]


def _has_loop(individual: Parents) -> bool:
    try:
        TopologicalSorter(dict(enumerate(individual))).prepare()
    except CycleError:
        return True
    return False


def _select(
    scores: list[float], generation: int, settings: PublishedSettings, random: Random
) -> list[int]:
    """Step 11: P(i) ∝ exp(fitness(i) / T), with T = ln(T0 / k + 1).

    The fitness of step 4 is -K / BIC. It rises with the score, which the other steps compare.
    """
    # A Gaussian score or a prior can lift the score above 0, where the formula would turn over.
    shift = max(max(scores) + 1, 0)
    fitness = [-settings.fitness_scale / (score - shift) for score in scores]
    temperature = math.log(settings.temperature / generation + 1)
    weights = [math.exp((own - max(fitness)) / temperature) for own in fitness]
    return random.choices(range(len(scores)), weights, k=len(scores))
