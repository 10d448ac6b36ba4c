"""Solvers: each fits a head to frozen features, all at once."""

from typing import Any

from da_train.solvers.align import Align
from da_train.solvers.asking import to_ask
from da_train.solvers.familiar import fit_familiarity
from da_train.solvers.probe import Probe, held_out_accuracy
from da_train.solvers.problem import Problem, Solution, Solver

SOLVERS: dict[str, type[Solver[Any]]] = {"align": Align, "probe": Probe}

__all__ = [
    "SOLVERS",
    "Align",
    "Probe",
    "Problem",
    "Solution",
    "Solver",
    "fit_familiarity",
    "held_out_accuracy",
    "to_ask",
]
