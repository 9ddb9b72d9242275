"""`faultwise query`: ask a static network for posteriors, explanations and the next test."""

from __future__ import annotations

import argparse
import json
import math
import re
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from faultwise.cli.options import given
from faultwise.cli.terminal import complain, say
from faultwise.errors import FaultwiseError

if TYPE_CHECKING:
    from faultwise.circuit import Circuit, Explanation, Fault, NextTest, Posteriors
    from faultwise.network import Network

_RANKS_SHOWN = 10


def add_query(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("network", metavar="NETWORK", help="a BIF, XMLBIF, Hugin, GeNIe or component file")
    # With nargs="*", argparse would refuse evidence that follows an option.
    add(
        "evidence",
        metavar="NODE=STATE",
        nargs="+",
        default=[],
        help="a reading, if any, or soft evidence as a weight for each state: NODE=0.8,0.2",
    ).required = False
    add("--show", metavar="NODE", action="append", help="print only this posterior; may repeat")
    add(
        "--fault",
        metavar="NODE=STATE",
        action="append",
        default=[],
        help="take this state as a fault, in place of those the file marks; may repeat",
    )
    add("--explain", action="store_true", help="give the most probable joint explanation")
    add("--next-test", action="store_true", help="rank tests by information gain per cost")
    add("--json", action="store_true", help="print one JSON object")
    add("--table", metavar="FILE", help="answer each row of this table, and write them to -o")
    add("-o", "--output", metavar="FILE", help="where to write the answers to --table")
    add("--flag-bad-rows", action="store_true", help="flag impossible rows and unknown values")
    add("--method", choices=["exact", "sampling"], default="exact", help="default: exact")
    add("--samples", type=int, metavar="N", help="effective samples (default: 10,000)")
    add("--seed", type=int, metavar="N", help="for sampling (default: 0)")
    add("--limit", type=int, metavar="N", help="refuse a circuit of more entries than this")


def run_query(arguments: argparse.Namespace) -> None:
    from faultwise.network import DynamicNetwork, read_network

    _check_options(arguments)
    network = read_network(arguments.network)
    if isinstance(network, DynamicNetwork):
        complain(f"{arguments.network} is dynamic; this is its first step. For a log, use diagnose")
        network = network.first
    try:
        circuit = _compiled(network, arguments)
    except FaultwiseError as error:
        raise FaultwiseError(f"{arguments.network}: {error}") from None
    if arguments.table:
        from faultwise.logs import write_table

        strict = not arguments.flag_bad_rows
        answers = circuit.query_batch(arguments.table, surprise=True, strict=strict)
        write_table(answers, arguments.output)
    else:
        _answer(circuit, arguments)


def _compiled(network: Network, arguments: argparse.Namespace) -> Any:
    from faultwise.circuit import compile
    from faultwise.circuit.compiler import exact_circuit

    if arguments.method == "exact":
        return exact_circuit(network, arguments.limit, is_quick=True)
    return compile(network, arguments.method, **given(arguments, "samples seed"))


def _check_options(arguments: argparse.Namespace) -> None:
    advice = arguments.explain or arguments.next_test
    if bool(arguments.table) != bool(arguments.output):
        raise FaultwiseError("--table and -o go together; give both or neither")
    if arguments.output:
        from faultwise.files import check_output

        check_output(arguments.output, [arguments.network, arguments.table])
    single = arguments.evidence or arguments.show or arguments.fault or arguments.json or advice
    if arguments.table and single:
        raise FaultwiseError(
            "--table takes its evidence from the table and writes every posterior; "
            "drop NODE=STATE, --show, --fault, --explain, --next-test and --json"
        )
    if advice and arguments.method != "exact":
        raise FaultwiseError("--explain and --next-test need the exact circuit; drop --method")


def _answer(circuit: Circuit, arguments: argparse.Namespace) -> None:
    evidence = _evidence(circuit.network, arguments.evidence)
    among = {node.name: list(node.faults) for node in circuit.network if node.faults}
    if arguments.fault:
        among = {}
        for word in arguments.fault:
            name, state = _split(circuit.network, word)
            among.setdefault(name, []).append(state)
    answer = (circuit.query_once if arguments.method == "exact" else circuit.query)(evidence)
    faults = answer.faults(among)
    explanation = circuit.explain(evidence, among or None) if arguments.explain else None
    tests = circuit.next_tests(evidence, about=among) if arguments.next_test else None
    if arguments.json:
        print(json.dumps(_document(answer, arguments.show, faults, explanation, tests)))
        return
    sections = [answer.table(arguments.show), _evidence_text(answer)]
    if defaults := _defaults(circuit.network, evidence):
        lines = [f"{name}={state}" for name, state in defaults.items()]
        sections.append(_section("Observed by default (NODE= leaves one unobserved)", lines))
    if faults:
        lines = [f"{fault.probability:<9.4g}  {fault.node}={fault.state}" for fault in faults]
        sections.append(_section("Faults, likeliest first", lines[:_RANKS_SHOWN]))
    if explanation:
        title = f"Most probable explanation (probability {explanation.probability:.4g})"
        sections.append(_section(title, [f"{n}={s}" for n, s in explanation.states.items()]))
    if tests is not None:
        lines = [f"{test.gain:.4f} bits at cost {test.cost:g}  {test.node}" for test in tests]
        sections.append(_section("Next tests, best first", lines[:_RANKS_SHOWN]))
    say("\n\n".join(sections))


def _split(network: Network, word: str) -> tuple[str, str]:
    """NODE=STATE, where either may hold an = of its own, as in age=>=65."""
    cuts = [(word[:at], word[at + 1 :]) for at, letter in enumerate(word) if letter == "="]
    if not cuts:
        raise FaultwiseError(f"{word!r} gives no state; write NODE=STATE")
    return next((cut for cut in cuts if cut[0] in network), cuts[0])


def _evidence(network: Network, words: list[str]) -> dict[str, Any]:
    evidence: dict[str, Any] = {}
    states = {state for node in network for state in node.states}
    for word in words:
        name, value = _split(network, word)
        reading = value.split(",") if "," in value and value not in states else value
        if reading != value and re.fullmatch(r"\d+,\d+", value) and _takes_numbers(network, name):
            raise FaultwiseError(
                f"{word!r} may be one reading or two weights; write {value.replace(',', '.')}, "
                "or give the weights a decimal point"
            )
        if evidence.setdefault(name, reading) != reading:
            raise FaultwiseError(f"node {name!r} is given two different states; keep one")
    return evidence


def _defaults(network: Network, evidence: dict[str, Any]) -> dict[str, str]:
    from faultwise.network import Encoder

    nodes = (network.nodes[position] for position in Encoder(network).unmentioned(evidence))
    return {node.name: node.default for node in nodes}


def _takes_numbers(network: Network, key: str) -> bool:
    from faultwise.network import Encoder

    return any(network.nodes[position].edges for position in Encoder(network).positions(key))


def _evidence_text(answer: Posteriors) -> str:
    chance = f"{answer.probability:.4g}"
    if not answer.probability:
        chance = f"about 1e{answer.log_probability / math.log(10):.0f}"
    text = f"Probability of the evidence: {chance} (surprise {round(answer.surprise, 1) + 0} bits)"
    if error := getattr(answer, "standard_error", None):
        text += f"\nEstimated by sampling, with a standard error of about {error:.1g}"
    return text


def _section(title: str, lines: list[str]) -> str:
    return "\n  ".join([title, *lines])


def _document(
    answer: Posteriors,
    shown: list[str] | None,
    faults: list[Fault],
    explanation: Explanation | None,
    tests: list[NextTest] | None,
) -> dict[str, Any]:
    return {
        "posteriors": {name: answer[name] for name in shown or answer},
        "log_probability": answer.log_probability,
        "surprise": answer.surprise,
        "standard_error": getattr(answer, "standard_error", 0.0),
        "faults": [fault._asdict() for fault in faults],
        "explanation": explanation and asdict(explanation),
        "next_tests": tests and [test._asdict() for test in tests],
    }
