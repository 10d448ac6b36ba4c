"""The default over frozen features."""

from torch import Tensor

from da_train.solvers.probe import Probe
from da_train.solvers.problem import Problem


class Align(Probe):
    summary = "aligns the domains' frozen features"

    def centre(self, problem: Problem) -> Tensor:
        return problem.source if problem.target is None else problem.target
