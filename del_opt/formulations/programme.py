"""A linear programme over exploration rates: the form that every route ends in."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, read_only
from del_opt._support.atomic import replacing
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.formulations.backends import Names, solver_for
from del_opt.formulations.constraints import Constraints
from del_opt.formulations.question import Question
from del_opt.formulations.views.linear_files import file_format, file_names, in_readers_range
from del_opt.model.validation import Label
from del_opt.solvers import highs
from del_opt.solvers.checked import solve_checked
from del_opt.solvers.covering import Covering, solve_covering
from del_opt.solvers.extended import solve_extended


class Shape(Enum):
    """How a programme's weights are made, which is how Pyomo and CVXPY show its rows."""

    OWN_KL = auto()
    """η(j) kl(j) ≥ 1."""
    KL = auto()
    """Σ_i η(i) kl(i, j) ≥ 1."""
    F_UN = auto()
    F_LIP = auto()

    @property
    def bound(self) -> int:
        """The right side of each row, as it is written."""
        return 2 if self in (Shape.F_UN, Shape.F_LIP) else 1


class Flow(NamedTuple):
    """Equality rows on the rates: matrix @ η = 0."""

    matrix: sparse.csr_array
    labels: tuple[Label, ...]
    kept: Bools
    """The pairs that optimal play uses for ever, as (S, A). They have no variable."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """A checked solution of a `LinearProgramme`, or of a model made from one.

    Attributes:
        value: the least Σ η δ, or the value of your own objective.
        rates: η as (S, A), with inf on the pairs that optimal play uses for ever.
        duals: the dual of every row by its name, in the units in which the row was written. For a Pyomo model,
            each is the slope of `value` in the row's right side: a number, or a dict by index. For a CVXPY problem
            the name is a constraint's label, or else its position, and the dual is its `dual_value`.
    """

    value: float
    rates: Floats
    duals: dict[Any, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class LinearProgramme:
    """min Σ η δ over η ≥ 0, subject to weights @ η ≥ 1, and to any `flow` rows and `constraints`.

    Attributes:
        question: the MDP, its structure and its plan.
        weights: a sparse row for each alternative, and a column for each variable.
        lifted: for each row, the pair (x*A + a) whose rise above its target the row covers.
        columns: for each variable, the pair whose rate it is, in rising order. A pair with no gap costs nothing.
        shape: how the weights are made. The models write F_un and F_lip as the paper does, with both sides doubled.
        flow: equality rows on the rates, or None.
        constraints: the rows that were given to `regret_constant` as its `constraints`, or None.
    """

    question: Question
    weights: sparse.csr_array
    lifted: Ints
    columns: Ints
    shape: Shape = Shape.KL
    flow: Flow | None = None
    constraints: Constraints | None = None

    @classmethod
    def of(
        cls, question: Question, weights: sparse.csr_array, lifted: Ints, shape: Shape = Shape.KL
    ) -> "LinearProgramme":
        """The programme with one variable for each suboptimal pair."""
        return cls(question, weights, lifted, question.suboptimal, shape)

    @classmethod
    def of_own_rows(cls, question: Question, lifted: Ints, weights: Floats, shape: Shape) -> "LinearProgramme":
        """The programme in which each of `lifted` has a row to itself, with one of `weights`."""
        columns = np.searchsorted(question.suboptimal, lifted)
        starts = np.arange(len(lifted) + 1)
        matrix = sparse.csr_array((weights, columns, starts), shape=(len(lifted), len(question.suboptimal)))
        return cls.of(question, matrix, lifted, shape)

    @property
    def costs(self) -> Floats:
        """δ of each variable."""
        return self.question.gaps[self.columns]

    @property
    def variables(self) -> list[tuple[Label, Label]]:
        """The (state, action) labels of each variable."""
        return [self.question.mdp.pair_labels(pair) for pair in self.columns]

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

    def _names(self) -> Names:
        return Names(
            self.variables,
            self.rows,
            None if self.flow is None else self.flow.labels,
            None if self.constraints is None else self.constraints.names,
            self.question.objective,
        )

    def _problem(self) -> highs.Problem:
        """As numbers. The information rows come first, then the flow rows, and then the constraints."""
        problem = highs.Problem.covering(self.costs, self.weights, np.ones(len(self.lifted)))
        if self.flow is not None:
            zeros = np.zeros(len(self.flow.labels))
            problem = problem.with_rows(self.flow.matrix, zeros, zeros)
        if self.constraints is not None:
            problem = problem.with_rows(self.constraints.matrix, self.constraints.low, self.constraints.high)
        return problem

    def _by_kind(self, duals: np.ndarray) -> list[np.ndarray]:
        """The duals of `_problem` as those of its three kinds of row."""
        n_nodes = 0 if self.flow is None else len(self.flow.labels)
        return np.split(duals, [len(self.lifted), len(self.lifted) + n_nodes])

    def cover(self, backend: str = "highs") -> Covering:
        """The checked solution and its duals, in the order of `variables` and `rows`, for right sides of 1."""
        return self._cover(backend)

    def _cover(self, backend: str, budget: Budget = UNLIMITED, *, any_gap: bool = False) -> Covering:
        solve = solver_for(backend, self._names)
        if self.flow is None and self.constraints is None and self.costs.all():
            own = np.searchsorted(self.columns, self.lifted).clip(max=len(self.columns) - 1)
            return solve_covering(self.costs, self.weights, solve, any_gap=any_gap, own=own, budget=budget)

        # This answer cannot be mended row by row, so it is feasible only to within the check's tolerance.
        problem = self._problem()
        rates = np.zeros(len(self.columns))
        duals = np.zeros(len(problem.row_low))
        if (problem.row_low > 0).any() or (problem.row_high < 0).any():
            rates, duals = solve_checked(problem, solve)
        value = float(self.costs @ rates)
        of_rows, of_nodes, multipliers = self._by_kind(duals)
        of_rows = np.maximum(of_rows, 0)
        lower = of_rows.sum() + (0.0 if self.constraints is None else self.constraints.dual_value(multipliers))
        return Covering(value, min(value, float(lower)), rates, of_rows, of_nodes, multipliers)

    def solve(self, model: Any = None, *, backend: str = "highs") -> Allocation:
        """The `Allocation` that solves this programme, or a `model` from `to_pyomo` or `to_cvxpy`.

        You may have changed the model's parameters, and added linear rows and variables. It is scaled for the solver,
        the answer is checked for feasibility and duality gap, and the model's variables get their values.
        """
        if model is not None:
            value, rates, duals = solve_extended(model)
        else:
            solution = self.cover(backend)
            value = solution.value
            rates = solution.rates
            duals = {"information": dict(zip(self.rows, (solution.duals / self.shape.bound).tolist(), strict=True))}
            if self.flow is not None:
                duals["flow"] = dict(zip(self.flow.labels, solution.potentials.tolist(), strict=True))
            if self.constraints is not None:
                duals["constraints"] = self.constraints.by_name(solution.multipliers)
        return Allocation(value, read_only(self.rates_table(rates)), duals)

    def rates_table(self, rates: Floats) -> Floats:
        """The variables' values as (S, A), with inf on the pairs that optimal play uses for ever."""
        solved = self.question.plan
        kept = solved.optimal & solved.recurrent[:, None] if self.flow is None else self.flow.kept
        table = np.where(kept, np.inf, 0.0)
        table.flat[self.columns] = rates
        return table

    def to_pyomo(self) -> Any:
        """A `ConcreteModel` with the variables `rate[state, action]`, the objective `regret` and rows `information`.

        Its mutable Params are `gap` (δ) and, as the rows need them, `span` (H), `distance` (ℓ) or `kl`. For T*, the
        objective is `samples`, and every `gap` is 1.
        """
        from del_opt.formulations.views.linear_pyomo import pyomo_model

        return pyomo_model(self)

    def to_cvxpy(self) -> Any:
        """A `Problem` in the vector `problem.var_dict["rate"]`, which is ordered as `variables`.

        `problem.constraints[0]`, labelled "information", holds the rows. `problem.param_dict` has the Parameters
        "gap" (δ) and, as the rows need them, "span" (H), "distance" (ℓ) or "kl".
        """
        from del_opt.formulations.views.linear_cvxpy import cvxpy_problem

        return cvxpy_problem(self)

    def write(self, path: str | PathLike[str]) -> None:
        """Write a .lp or .mps file, with every digit.

        Each row is multiplied by a power of 2, which rounds nothing, since solvers drop tiny coefficients.
        """
        lines_of = file_format(path)
        problem = replace(self, constraints=None)._problem()
        rows = file_names("information", self.rows)
        if self.flow is not None:
            rows += file_names("flow", [(label,) for label in self.flow.labels])
        if self.constraints is not None:
            one_sided = self.constraints.one_sided()
            problem = problem.with_rows(one_sided.matrix, one_sided.low, one_sided.high)
            rows += file_names("constraints", [(name,) for name in one_sided.names])
        lines = lines_of(in_readers_range(problem), file_names("rate", self.variables), rows, self.question.objective)
        with replacing(path) as temporary, temporary.open("w", encoding="ascii") as file:
            file.writelines(f"{line}\n" for line in lines)
