"""A filter's step as self-contained C99, for use on board."""

from faultwise.circuit.c_source import c_array, c_function, c_names, c_string
from faultwise.circuit.program import SMALLEST_TRUSTED
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.dynamic_circuit import FLOOR, DynamicCircuit
from faultwise.filtering.engines.engine import Plant
from faultwise.filtering.engines.groups import independent_groups
from faultwise.filtering.engines.methods import exact_circuit, factored_circuit, too_large
from faultwise.network import DynamicNetwork, Network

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
    step = None
    if any(node.formula for node in plant.nodes):
        from faultwise.filtering.export.readings import ReadingStep

        step = ReadingStep(circuits)
    if (size := (step or circuits).size(_MOST_ENTRIES)) > _MOST_ENTRIES:
        raise FaultwiseError(f"the {method} step in C {too_large(size, _MOST_ENTRIES)}; {remedy}")
    return step.source(name, method) if step else _source(circuits, name, method)


def _source(circuits: DynamicCircuit, name: str, method: str) -> str:
    network, carried = circuits.plant.network.later, circuits.carried
    first, later = circuits.first.machine.program, circuits.full.machine.program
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
    const double *clusters = out + 1;
    const double *nodes = clusters + {name}_carried;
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
    for (i = 0; i != {name}_carried; ++i) {{
        /* A probability that underflowed to 0 could never rise again. */
        double share = clusters[i] / out[0];
        belief->clusters[i] = share > 0.0 && share < {FLOOR} ? {FLOOR} : share;
    }}
    belief->started = 1;
    return probability;
}}
"""
