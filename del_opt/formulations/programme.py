"""A linear programme over exploration rates, and its Pyomo, CVXPY and file views."""

import re
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, read_only
from del_opt._support.atomic import replacing
from del_opt.errors import InputError
from del_opt.formulations.question import Question
from del_opt.model.validation import Label
from del_opt.solvers import backends, highs
from del_opt.solvers.covering import Covering, solve_covering
from del_opt.solvers.extended import solve_extended


@dataclass(frozen=True, eq=False)
class Allocation:
    """A checked solution of a `LinearProgramme`, or of a model made from one."""

    value: float
    rates: Floats
    """η as (S, A), with inf on the optimal pairs of R."""


@dataclass(frozen=True, eq=False)
class LinearProgramme:
    """min costs·η over η ≥ 0, subject to weights @ η ≥ 1, with one variable for each suboptimal pair.

    In the views, each row is divided by its largest weight, since solvers drop tiny coefficients.
    The variables keep their meaning: they are rates.
    """

    question: Question
    weights: sparse.csr_array
    lifted: Ints
    """For each row, the pair (x*A + a) whose rise above its target the row guards against."""

    @property
    def costs(self) -> Floats:
        return self.question.gaps[self.question.suboptimal]

    @property
    def variables(self) -> list[tuple[Label, Label]]:
        """The (state, action) labels of each variable."""
        return [self.question.mdp.pair_labels(pair) for pair in self.question.suboptimal]

    @property
    def rows(self) -> list[tuple[Label, ...]]:
        """The (state, action) labels of each row, and a running number if some pair has several rows."""
        labels = [self.question.mdp.pair_labels(pair) for pair in self.lifted]
        if len(set(labels)) == len(labels):
            return list(labels)
        seen: Counter[tuple[Label, Label]] = Counter()
        numbered: list[tuple[Label, ...]] = []
        for label in labels:
            numbered.append((*label, seen[label]))
            seen[label] += 1
        return numbered

    def cover(self, backend: str = "highs") -> Covering:
        """The checked solution, with its duals, in the order of `variables` and `rows`."""
        return solve_covering(self.costs, self.weights, backend)

    def solve(self, model: Any = None, *, backend: str = "highs") -> Allocation:
        """Solve this programme, or a `model` from `to_pyomo` or `to_cvxpy` to which you added linear rows.

        Either way it is scaled first, and checked for feasibility and duality gap afterwards.
        """
        if model is None:
            solution = self.cover(backend)
            value = solution.value
            rates = solution.rates
        else:
            value, rates = solve_extended(model)
        return Allocation(value, read_only(self.question.rates_table(rates)))

    def to_pyomo(self) -> Any:
        """A `ConcreteModel` with `rate[state, action]`, the rows `information[...]` and the objective `regret`."""
        return backends.pyomo_model(self.costs, *self._scaled_rows(), self.variables, self.rows)

    def to_cvxpy(self) -> Any:
        """A `Problem` in the vector `problem.var_dict["rate"]`, ordered as `variables`.

        `problem.constraints[0]`, labelled "information", holds the rows.
        """
        return backends.cvxpy_problem(self.costs, *self._scaled_rows())

    def write(self, path: str | PathLike[str]) -> None:
        """Write a .lp or .mps file."""
        if Path(path).suffix not in (".lp", ".mps"):
            raise InputError(f"a programme is written as .lp or .mps, not as {Path(path).name!r}")
        problem = highs.Problem.covering(self.costs, *self._scaled_rows())
        with replacing(path) as temporary:
            highs.write(problem, temporary, _file_names("rate", self.variables), _file_names("information", self.rows))

    def _scaled_rows(self) -> tuple[sparse.csr_array, Floats]:
        if not len(self.lifted):
            return self.weights, np.zeros(0)
        needs = 1 / self.weights.max(axis=1).toarray()
        return (sparse.diags_array(needs) @ self.weights).tocsr(), needs


def _file_names(stem: str, labels: list[Any]) -> list[str]:
    """Names that LP and MPS readers accept, numbered if dropping characters made two alike."""
    names = [re.sub(r"[^A-Za-z0-9]", "_", "_".join(map(str, (stem, *label))))[:200] for label in labels]
    return names if len(set(names)) == len(names) else [f"{name}_{at}" for at, name in enumerate(names)]
