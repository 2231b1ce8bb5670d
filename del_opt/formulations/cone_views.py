"""The exponential-cone programmes, written out plainly in CVXPY and Pyomo for users to read and extend."""

from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt.errors import MethodError
from del_opt.formulations.alternatives import Alternatives
from del_opt.formulations.nearest import Lift
from del_opt.formulations.programme import LinearProgramme
from del_opt.model.rewards import Gaussian
from del_opt.solvers.backends import pyomo_row
from del_opt.structures.cvxpy_view import cvxpy_rows
from del_opt.structures.region import AT_MOST, EQUAL, Region
from del_opt.structures.written import domain_of


def split_cone_problem(programme: LinearProgramme) -> Any:
    """The problem of a structure that splits, with the dual of each K_inf in place of its value.

    η K_inf is the greatest  Σ_laws [η − T − Σ p η log(η / (T + Λ d))] − Λ·room  over Λ ≥ 0 and one T ≥ 0 for each
    law that may move, where d is an atom's depth below the ceiling. It is concave in (η, Λ, T).
    """
    import cvxpy as cp

    question = programme.question
    lifted = programme.lifted
    if not len(lifted):
        return programme.to_cvxpy()
    laws = question.laws
    bias = question.plan.heights
    count = len(lifted)
    rate = cp.Variable(len(question.suboptimal), name="rate")
    multiplier = cp.Variable(count, name="multiplier", nonneg=True)
    visits = (programme.weights != 0).astype(float) @ rate
    information = cp.multiply(question.gaps[lifted], multiplier)

    def dual(name: str, owners: np.ndarray, chances: Floats, depths: Floats) -> Any:
        owners, chances, depths = owners[chances > 0], chances[chances > 0], depths[chances > 0]
        floor = cp.Variable(count, name=name, nonneg=True)
        terms = cp.rel_entr(visits[owners], floor[owners] + cp.multiply(depths, multiplier[owners]))
        means = sparse.csr_array((chances, (owners, np.arange(len(owners)))), shape=(count, len(owners)))
        return visits - floor - means @ terms - cp.multiply(means @ depths, multiplier)

    if laws.moves:
        entries = np.flatnonzero(np.isin(entry_rows(laws.indptr), lifted))
        order = np.argsort(lifted)
        owners = order[np.searchsorted(lifted[order], entry_rows(laws.indptr)[entries])]
        heights = bias[laws.next_states[entries]]
        tops = np.full(count, -np.inf if laws.keeps_support else bias.max())
        np.maximum.at(tops, owners, heights)
        depths = (
            tops[owners] - heights + (laws.high - laws.outcome_rewards[entries] if len(laws.outcome_rewards) else 0)
        )
        information += dual("row_floor", owners, laws.probabilities[entries], depths)
    if laws.width:
        misses = (laws.high - laws.means[lifted]) / laws.width
        coins = np.concatenate([1 - misses, misses])
        information += dual("reward_floor", np.tile(np.arange(count), 2), coins, np.repeat([0, laws.width], count))
    if laws.sigma:
        squares = [cp.quad_over_lin(multiplier[row], visits[row]) for row in range(count)]
        information -= laws.sigma**2 / 2 * cp.hstack(squares)
    return cp.Problem(cp.Minimize(programme.costs @ rate), [(information >= 1).set_label("information"), rate >= 0])


def nearest_cvxpy(space: Alternatives, branch: Region, lift: Lift, weights: Floats) -> Any:
    import cvxpy as cp

    mdp = space.mdp
    model = space.mdp.reward_model
    rows = cp.Variable(space.rows.shape, name="P")
    means = cp.Variable(len(space.means), name="R")
    everything = cp.hstack([cp.vec(rows, order="C"), means])
    pairs = np.flatnonzero(mdp.available)
    stated = space.structure.cvxpy_constraints(mdp, rows, means)
    constraints = [
        (means[lift.pair] + rows[lift.pair] @ lift.bias >= _target(space, lift)).set_label("target"),
        (everything[~space.free] == space.origin[~space.free]).set_label("pinned"),
        (cp.sum(rows[pairs], axis=1) == 1).set_label("laws"),
        rows >= 0,
        *stated,
        *(each for one in stated for each in domain_of(one) if each.is_dcp()),
        *cvxpy_rows(branch, rows, means),
    ]
    if not isinstance(model, Gaussian):
        constraints += [means[pairs] >= model.low, means[pairs] <= model.high]
    terms = []
    for places, prices, old, offset, slope in _divergence_terms(space, weights):
        new = offset + slope * everything[places]
        terms.append(prices @ (cp.square(new) if old is None else cp.rel_entr(old, new)))
    return cp.Problem(cp.Minimize(sum(terms)), constraints)


def nearest_pyomo(space: Alternatives, branch: Region, lift: Lift, weights: Floats) -> Any:
    import pyomo.environ as pyo

    mdp = space.mdp
    structure = space.structure
    rewards = space.mdp.reward_model
    lazy = [family.region(np.arange(family.count)) for family in space.families]
    region = Region.intersection([structure.region(mdp), branch, *lazy]).tidied()
    model = pyo.ConcreteModel("nearest_confusing_model")
    model.states = pyo.Set(initialize=mdp.state_labels)
    model.actions = pyo.Set(initialize=mdp.action_labels)
    model.P = pyo.Var(model.states, model.actions, model.states, bounds=(0, 1))
    model.R = pyo.Var(model.states, model.actions, bounds=(rewards.low, rewards.high))
    model.helper = pyo.Var(range(len(region.helper_cap)), initialize=dict(enumerate(region.helper_start.tolist())))
    variables = [*model.P.values(), *model.R.values(), *model.helper.values()]
    for variable, value, free in zip(variables, space.origin.tolist(), space.free, strict=False):
        variable.set_value(value, skip_validation=True)
        variable.fixed = not free
    model.laws = pyo.Constraint(model.states, model.actions)
    for state, action in map(mdp.pair_labels, np.flatnonzero(space.free_rows.any(axis=1))):
        model.laws[state, action] = sum(model.P[state, action, there] for there in model.states) == 1
    own = mdp.pair_labels(lift.pair)
    ahead = sum(height * model.P[(*own, there)] for there, height in zip(model.states, lift.bias.tolist(), strict=True))
    model.target = pyo.Constraint(expr=model.R[own] + ahead >= _target(space, lift))
    model.structure = pyo.ConstraintList()
    for constraint in _pyomo_constraints(region, variables):
        if constraint is not True:
            model.structure.add(constraint)
    terms = []
    for places, prices, old, offset, slope in _divergence_terms(space, weights):
        for at, (place, price, shift) in enumerate(zip(places, prices.tolist(), offset.tolist(), strict=True)):
            new = shift + slope * variables[place]
            terms.append(price * (new**2 if old is None else old[at] * (np.log(old[at]) - pyo.log(new))))
    model.divergence = pyo.Objective(expr=pyo.quicksum(terms))
    return model


def _target(space: Alternatives, lift: Lift) -> float:
    return float(space.means[lift.pair] + space.rows[lift.pair] @ lift.bias + lift.gap)


def _divergence_terms(space: Alternatives, weights: Floats) -> list[tuple[Any, Floats, Floats | None, Floats, float]]:
    """Groups (places, prices, p, offset, slope) of terms p·log(p / q), or q² with no p, in q = offset + slope·x."""
    model = space.mdp.reward_model
    origin = space.origin
    prices = weights[space.block % len(weights)]
    counted = space.free & (prices > 0)
    of_rows = np.arange(len(origin)) < space.rows.size
    groups = [(of_rows, 0.0, 1.0)]
    if not isinstance(model, Gaussian):
        groups += [
            (~of_rows, -model.low / model.unit, 1 / model.unit),
            (~of_rows, model.high / model.unit, -1 / model.unit),
        ]
    terms: list[tuple[Any, Floats, Floats | None, Floats, float]] = []
    for kind, offset, slope in groups:
        places = np.flatnonzero(counted & kind & (offset + slope * origin > 0))
        terms.append((places, prices[places], offset + slope * origin[places], np.full(len(places), offset), slope))
    if isinstance(model, Gaussian):
        places = np.flatnonzero(counted & ~of_rows)
        terms.append((places, prices[places] / (2 * model.sigma**2), None, -origin[places], 1.0))
    return [group for group in terms if len(group[0])]


def _pyomo_constraints(region: Region, variables: list[Any]) -> list[Any]:
    import pyomo.environ as pyo

    matrix = sparse.hstack([region.matrix, region.helpers], format="csr")
    slacks = [bound - pyomo_row(matrix, row, variables) for row, bound in enumerate(region.bound.tolist())]
    found = [slacks[row] == 0 for row in np.flatnonzero(region.cone_of == EQUAL)]
    found += [slacks[row] >= 0 for row in np.flatnonzero(region.cone_of == AT_MOST)]
    for number, (kind, exponent) in enumerate(region.cones):
        first, *rest = (slacks[row] for row in np.flatnonzero(region.cone_of == number))
        if kind == "soc":
            found += [first >= 0, sum(each**2 for each in rest) <= first**2]
        elif kind == "exp":
            found += [rest[0] >= 0, rest[0] * pyo.exp(first / rest[0]) <= rest[1]]
        elif kind == "power":
            found += [first >= 0, rest[0] >= 0, abs(rest[1]) <= first**exponent * rest[0] ** (1 - exponent)]
        else:
            raise MethodError("Pyomo cannot express this structure's semidefinite constraint; use to_cvxpy()")
    return found
