"""A filter's step as self-contained C99, for use on board."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.c_source import (
    c_array,
    c_function,
    c_names,
    c_string,
    c_strings,
    check_c_name,
)
from faultwise.circuit.factors import Factor, compile_factors, plan
from faultwise.circuit.program import SMALLEST_TRUSTED
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.dynamic_circuit import DynamicCircuit
from faultwise.filtering.engines.engine import Plant
from faultwise.filtering.engines.inference import FLOOR
from faultwise.filtering.methods import (
    exact_circuit,
    factored_circuit,
    independent_groups,
    too_large,
)
from faultwise.filtering.readings.samples import SampleEncoder
from faultwise.network import DynamicNetwork, Network, Node

if TYPE_CHECKING:
    from faultwise.filtering.readings.formulas import Formulas

# This makes about ten megabytes of source, and a few of tables on board.
_MOST_ENTRIES = 200_000


def to_c(network: DynamicNetwork | Network, name: str = "model", method: str = "exact") -> str:
    """A C file that defines `<name>_reset` and `<name>_step`, and allocates nothing.

    For a network with formulas, `<name>_read` takes the place of the step, and takes raw readings.
    """
    if method not in ("exact", "factored"):
        raise FaultwiseError(f'the method in C is "exact" or "factored", not {method!r}')
    plant = Plant(network)
    if method == "exact":
        circuits = exact_circuit(plant, plant.sizes, independent_groups(plant, plant.sizes))
        remedy = (
            'ask for method="factored" (--method factored), which can accuse a healthy part '
            "that shares a symptom with a failed one"
        )
    else:
        circuits = factored_circuit(plant, list(plant.sizes))
        remedy = "simplify the model"
    formulas = SampleEncoder(plant).formulas
    step = formulas and _ReadingStep(circuits, formulas)
    if (size := (step or circuits).size(_MOST_ENTRIES)) > _MOST_ENTRIES:
        raise FaultwiseError(f"the {method} step in C {too_large(size, _MOST_ENTRIES)}; {remedy}")
    return step.source(name, method) if step else _source(circuits, name, method)


def _source(circuits: DynamicCircuit, name: str, method: str) -> str:
    network, carried = circuits.plant.network.later, circuits.carried
    first, later = circuits.first.native.program, circuits.full.native.program
    return f"""\
/* The {method} filter of {c_string(network.name)}, written by Faultwise. C99, no allocation. */

{c_names(network, name)}
enum {{ {name}_carried = {carried} }};

/* All that is remembered of one system. */
typedef struct {{
    int started;
    double clusters[{name}_carried + 1];
}} {name}_belief;

{c_array(f"double {name}_uniform", circuits.uniform().tolist())}
{c_function(first, f"{name}_first")}
{c_function(later, f"{name}_later")}
void {name}_reset({name}_belief *belief)
{{
    long i;

    belief->started = 0;
    for (i = 0; i != {name}_carried; ++i) belief->clusters[i] = {name}_uniform[i];
}}

/* Takes in one sample, fills posterior[{name}_states], and gives P(sample | earlier ones).
 * likelihood[{name}_states] is from 0 to 1: all 1 for a node not read, and otherwise 1 for the
 * state read and 0 for the rest, or any weights for soft evidence.
 * Gives 0, and steps on without the sample, if it is less likely than {SMALLEST_TRUSTED}.
 * Not re-entrant. */
double {name}_step({name}_belief *belief, const double *likelihood, double *posterior)
{{
    static double in[{later.input_count}], out[{len(later.outputs)}];
    void (*passes)(const double *, double *) = belief->started ? {name}_later : {name}_first;
    const double *nodes = out + 1 + {name}_carried;
    double probability;
    long i;

    for (i = 0; i != {name}_states; ++i) in[i] = likelihood[i];
    for (i = 0; i != {name}_carried; ++i) {{
        in[{name}_states + i] = 1.0;
        in[{name}_states + {name}_carried + i] = belief->clusters[i];
    }}
    passes(in, out);
    probability = out[0];
    if (!(probability >= {SMALLEST_TRUSTED})) {{
        probability = 0.0;
        for (i = 0; i != {name}_states; ++i) in[i] = 1.0;
        passes(in, out);
    }}
    for (i = 0; i != {name}_states; ++i) posterior[i] = nodes[i] / out[0];
{_carry_over(name)}
    belief->started = 1;
    return probability;
}}
"""


def _carry_over(name: str) -> str:
    return f"""\
    for (i = 0; i != {name}_carried; ++i) {{
        /* A probability that underflowed to 0 could never rise again. */
        double share = out[1 + i] / out[0];
        belief->clusters[i] = share > 0.0 && share < {FLOOR} ? {FLOOR} : share;
    }}"""


class _Slice(NamedTuple):
    sizes: list[int]
    factors: list[Factor]
    """Inputs first: the clusters before, then now, the health nodes, and the sets of parents."""
    lookups: list[tuple[int, Floats]]
    """For each read node, its factor, and that factor's entries for each of its states."""


class _ReadingStep:
    """The step of a network with formulas, from raw readings to the belief.

    A read node's state is known, so its likelihood is looked up and is not summed over. The circuit
    then holds only the other nodes, and takes one input table for each set of parents.
    """

    def __init__(self, circuits: DynamicCircuit, formulas: "Formulas") -> None:
        self._circuits, self._plant = circuits, circuits.plant
        self._formulas, nodes = formulas, self._plant.nodes
        self._plain = [node for node in nodes if not node.formula and _is_read(node)]
        self._read = [*self._formulas.nodes, *self._plain]
        network = self._plant.network
        self._slices = self._slice(network.first), self._slice(network.later)

    def size(self, limit: int) -> int:
        if self._circuits.carried > limit:
            return self._circuits.carried
        return max(plan(own.sizes, own.factors).size for own in self._slices)

    def _slice(self, network: Network) -> _Slice:
        plant, clusters = self._plant, self._circuits.clusters
        inner = {*plant.health, *(parent for node in network for parent in node.parents)}
        leaves = {node.name for node in self._read} - inner
        names = [name for name in plant.sizes if name not in leaves]
        now = {name: at for at, name in enumerate(names)}
        before = {name: len(now) + at for at, name in enumerate(plant.health)}

        def parents(node: Node) -> tuple[int, ...]:
            return (
                *(before[name] for name in node.previous),
                *(now[name] for name in node.parents),
            )

        scopes = [tuple(own[name] for name in c) for own in (before, now) for c in clusters]
        scopes += [(now[name],) for name in plant.health]
        places, lookups = dict[tuple[int, ...], int](), list[tuple[int, Floats]]()
        for node in (network[node.name] for node in self._read):
            is_leaf, count = node.name in leaves, len(node.states)
            scope = parents(node) if is_leaf else (now[node.name],)
            table = node.table.reshape(-1, count).T if is_leaf else np.eye(count)
            lookups.append((places.setdefault(scope, len(scopes) + len(places)), table))
        factors = [*map(Factor, (*scopes, *places))]
        factors += [Factor((*parents(network[n]), now[n]), network[n].table) for n in names]
        return _Slice([plant.sizes[name] for name in (*now, *before)], factors, lookups)

    def source(self, name: str, method: str) -> str:
        from faultwise.indicators.expressions.c_source import c_stages
        from faultwise.indicators.expressions.derivation import LARGEST

        check_c_name(name)
        plant, circuits, signals = self._plant, self._circuits, self._formulas.layout.signals
        inputs = [*(own.name for own in signals), *(n.column or n.name for n in self._plain)]
        words = [
            *(own.states for own in signals),
            *(() if n.edges else n.states for n in self._plain),
        ]
        notes = (
            f" *   readings[{at}]: {c_string(column)}"
            + "".join(f", {code} for {c_string(word)}" for code, word in enumerate(own))
            for at, (column, own) in enumerate(zip(inputs, words, strict=True))
        )
        later = plant.network.later
        outputs = [f"{node}={state}" for node in plant.health for state in later[node].states]
        tables: dict[bytes, str] = {}
        steps = [
            self._step(own, name, part, tables)
            for own, part in zip(self._slices, ("first", "later"), strict=True)
        ]
        newline = "\n"
        return f"""\
/* The {method} filter of {c_string(later.name)}, written by Faultwise. C99, no allocation.
 * It needs NaN to keep its meaning, so do not compile it with -ffast-math. */

#include <math.h>
#include <string.h>

enum {{ {name}_inputs = {len(inputs)}, {name}_outputs = {len(outputs)} }};
enum {{ {name}_carried = {circuits.carried} }};

{c_strings(f"{name}_input_names", inputs)}
{c_strings(f"{name}_output_names", outputs)}
{c_stages(self._formulas.derivation, name)}
/* All that is remembered of one system. */
typedef struct {{
    int started;
    double clusters[{name}_carried];
    {name}_memory memory;
}} {name}_belief;

/* The i for which edges[i - 1] <= value < edges[i], or -1 for no reading. */
static int {name}_band(double value, const double *edges, const int *states, int count)
{{
    int band = 0;

    if (!(fabs(value) < {LARGEST})) return -1;
    while (band != count && value >= edges[band]) ++band;
    return states[band];
}}

/* Multiplies a factor by a state's row of a table, and scales it up before it underflows. */
static void {name}_weigh(double *factor, const double *table, long size, int state)
{{
    double most = 0.0, scale;
    long i;

    if (state < 0) return;
    for (i = 0; i != size; ++i) {{
        factor[i] *= table[state * size + i];
        if (factor[i] > most) most = factor[i];
    }}
    if (most > 1e-30 || most < {FLOOR}) return;
    for (i = 0, scale = 1.0 / most; i != size; ++i) factor[i] *= scale;
}}

{c_array(f"double {name}_uniform", circuits.uniform().tolist())}
{"".join(steps)}
/* One step, with the states of the read nodes or with none. Gives 0 if those are ruled out. */
static int {name}_advance({name}_belief *belief, const int *states, double *health)
{{
    static double out[1 + {name}_carried + {name}_outputs];
    long i;

    (belief->started ? {name}_later : {name}_first)(belief->clusters, states, out);
    if (states && !(out[0] >= {SMALLEST_TRUSTED})) return 0;
{_carry_over(name)}
    for (i = 0; i != {name}_outputs; ++i) health[i] = out[1 + {name}_carried + i] / out[0];
    return belief->started = 1;
}}

void {name}_reset({name}_belief *belief)
{{
    memset(belief, 0, sizeof *belief);
    memcpy(belief->clusters, {name}_uniform, sizeof belief->clusters);
}}

/* Takes in raw readings that come `steps` steps after the last, with NAN for any that is missing:
{newline.join(notes)}
 * Fills health[{name}_outputs] with the probability of each state in {name}_output_names.
 * Gives 0, and steps on without the readings, if the model rules them out. Not re-entrant. */
int {name}_read({name}_belief *belief, const double *readings, long steps, double *health)
{{
    const double *now = belief->memory.recent[0];
    int states[{len(self._read)}];

    steps = !belief->started ? 0 : steps < 1 ? 1 : steps;
    {name}_derive(&belief->memory, readings, steps);
{self._states(name)}
    for (; steps > 1; --steps) {name}_advance(belief, 0, health);
    if ({name}_advance(belief, states, health)) return 1;
    {name}_advance(belief, 0, health);
    return 0;
}}
"""

    def _states(self, name: str) -> str:
        first = len(self._formulas.layout.signals)
        values = [f"now[{source}]" for source in self._formulas.derivation.sources]
        values += [f"readings[{first + at}]" for at in range(len(self._plain))]
        lines = []
        for at, (node, value) in enumerate(zip(self._read, values, strict=True)):
            edges: Sequence[float] = node.edges
            bands = [*map(node.index, node.bands or node.states)]
            if not edges:  # The reading is a state's position, and any other number is missing.
                edges, bands = np.arange(-0.5, len(node.states)).tolist(), [-1, *bands, -1]
            lines.append(
                "    {\n"
                f"        static const double edges[] = {{{', '.join(map(repr, edges))}}};\n"
                f"        static const int bands[] = {{{', '.join(map(str, bands))}}};\n"
                f"        states[{at}] = {name}_band({value}, edges, bands, {len(edges)});\n    }}"
            )
        return "\n".join(lines)

    def _step(self, own: _Slice, name: str, part: str, tables: dict[bytes, str]) -> str:
        """`<name>_<part>`, after its program and those of its tables that are not in `tables`."""
        first = len(self._circuits.clusters)
        wanted = range(first, 2 * first + len(self._plant.health))
        program = compile_factors(own.sizes, own.factors, marginals=wanted)
        arrays, calls = [], []
        for at, (factor, table) in enumerate(own.lookups):
            if (key := table.tobytes()) not in tables:
                tables[key] = f"{name}_table{len(tables)}"
                arrays.append(c_array(f"double {tables[key]}", table.ravel().tolist()))
            place = f"in + {program.input_starts[factor]}, {tables[key]}, {table.shape[1]}"
            calls.append(f"        {name}_weigh({place}, states[{at}]);\n")
        return f"""\
{"".join(arrays)}
{c_function(program, f"{name}_{part}_passes")}
static void {name}_{part}(const double *clusters, const int *states, double *out)
{{
    static double in[{program.input_count}];
    long i;

    for (i = 0; i != {program.input_count}; ++i) in[i] = i < {name}_carried ? clusters[i] : 1.0;
    if (states) {{
{"".join(calls)}    }}
    {name}_{part}_passes(in, out);
}}

"""


def _is_read(node: Node) -> bool:
    return bool(node.column or node.edges or node.aliases or node.role == "observation")
