"""The C99 back end: a program as a function that allocates nothing."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from textwrap import fill

from faultwise.circuit.program import SMALLEST_TRUSTED, Program
from faultwise.errors import FaultwiseError
from faultwise.network import Network

_PLAIN = frozenset(b" abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:()<>")


def c_string(text: str) -> str:
    """A literal that stays text even inside a comment. Octal escapes end after three digits."""
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in text.encode()) + '"'


def c_array(declaration: str, items: Iterable[object]) -> str:
    """`static const <declaration>[] = {items};`, for numbers. C has no empty arrays."""
    listed = ", ".join(map(str, items)) or "0"
    body = fill(
        listed, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"static const {declaration}[] = {{\n{body}\n}};\n"


def c_function(program: Program, name: str) -> str:
    """`static void name(const double *in, double *out)`, with `out` ordered as the outputs.

    The program is a constant table and one loop, which any compiler builds in moments and which
    can stay in read-only memory. The slots are static, so the function is not re-entrant.
    """
    index = "unsigned short" if program.slot_count <= 0xFFFF else "unsigned long"
    return f"""\
{c_array(f"double {name}_constants", program.constants.tolist())}
/* Pairs of (terms in each sum, number of sums). */
{c_array(f"unsigned long {name}_groups", program.groups.ravel().tolist())}
/* Pairs of slots to multiply. */
{c_array(f"{index} {name}_operands", program.operands.ravel().tolist())}
{c_array(f"{index} {name}_outputs", program.outputs.tolist())}
/* {program.input_count} inputs, {len(program.outputs)} outputs, {program.terms} multiply-adds. */
static void {name}(const double *in, double *out)
{{
    static double slots[{program.slot_count}];
    const {index} *pair = {name}_operands;
    double *next = slots;
    unsigned long i, group, term;

    for (i = 0; i != {program.input_count}; ++i) *next++ = in[i];
    for (i = 0; i != {len(program.constants)}; ++i) *next++ = {name}_constants[i];
    for (group = 0; group != {len(program.groups)}; ++group) {{
        for (i = 0; i != {name}_groups[2 * group + 1]; ++i) {{
            double sum = 0.0;
            for (term = 0; term != {name}_groups[2 * group]; ++term, pair += 2)
                sum += slots[pair[0]] * slots[pair[1]];
            *next++ = sum;
        }}
    }}
    for (i = 0; i != {len(program.outputs)}; ++i) out[i] = slots[{name}_outputs[i]];
}}
"""


def check_c_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise FaultwiseError(f"{name!r} is no C name; use a letter, then letters, digits and _")


def c_strings(name: str, texts: Sequence[str]) -> str:
    lines = "".join(f"    {c_string(text)},\n" for text in texts)
    return f"const char *const {name}[{len(texts)}] = {{\n{lines}}};\n"


def c_names(network: Network, name: str) -> str:
    """The counts of nodes and states, their names, and where each node's states start."""
    check_c_name(name)
    starts = [0, *accumulate(len(node.states) for node in network)]
    return f"""\
enum {{ {name}_nodes = {len(network)}, {name}_states = {starts[-1]} }};

{c_strings(f"{name}_node_names", [node.name for node in network])}
{c_strings(f"{name}_state_names", [state for node in network for state in node.states])}
/* Node n owns the states from {name}_first_state[n] up to {name}_first_state[n + 1]. */
const int {name}_first_state[{name}_nodes + 1] = {{{", ".join(map(str, starts))}}};
"""


def c_query(network: Network, program: Program, name: str) -> str:
    """A whole file, for a program with an indicator and a marginal for each state of `network`."""
    return f"""\
/* The arithmetic circuit of {c_string(network.name)}, written by Faultwise. C99, no allocation. */

{c_names(network, name)}
{c_function(program, f"{name}_passes")}
/* Gives P(evidence), and fills posterior[{name}_states]. Not re-entrant.
 * likelihood[{name}_states] is from 0 to 1: all 1 for a node not observed, and otherwise 1 for the
 * state seen and 0 for the rest, or any weights for soft evidence.
 * Gives 0, and leaves posterior as it was, if P(evidence) is below {SMALLEST_TRUSTED}. */
double {name}_query(const double *likelihood, double *posterior)
{{
    static double out[1 + {name}_states];
    long i;

    {name}_passes(likelihood, out);
    if (!(out[0] >= {SMALLEST_TRUSTED})) return 0.0;
    for (i = 0; i != {name}_states; ++i) posterior[i] = out[1 + i] / out[0];
    return out[0];
}}
"""
