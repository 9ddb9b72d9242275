"""Compile a network to an arithmetic circuit, and evaluate it.

`jointree` and `factors` make a `program`, which `native` and `runners` run, or `c_source` prints.
`dense` passes whole tables instead. `queries` and `sampling` answer a network's queries.
"""

from faultwise.circuit.compiler import circuit_size, compile
from faultwise.circuit.factors import TooLargeError
from faultwise.circuit.queries import Circuit
from faultwise.circuit.questions import Explanation, ImpossibleEvidenceError, NextTest
from faultwise.circuit.states import Fault, Posteriors

__all__ = [
    "Circuit",
    "Explanation",
    "Fault",
    "ImpossibleEvidenceError",
    "NextTest",
    "Posteriors",
    "TooLargeError",
    "circuit_size",
    "compile",
]
