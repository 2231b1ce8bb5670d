"""The nearest-confusing-model programme, written out plainly in CVXPY and Pyomo."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.errors import MethodError
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.nearest import Lift
from del_opt.formulations.views.linear_pyomo import pyomo_row
from del_opt.model.rewards.base import Side
from del_opt.structures.cvxpy_constraints import domain_of
from del_opt.structures.cvxpy_view import cvxpy_rows
from del_opt.structures.region import AT_MOST, EQUAL, Region


class _LogTerms(NamedTuple):
    """price · p log(p / q) at some coordinates of (P, R), where q is the chance of `side`."""

    places: Ints
    prices: Floats
    chances: Floats
    side: Side


class _SquareTerms(NamedTuple):
    """price · (x − mean)² at some coordinates."""

    places: Ints
    prices: Floats
    means: Floats


def nearest_cvxpy(space: Alternatives, branch: Region, lift: Lift, weights: Floats) -> Any:
    import cvxpy as cp

    mdp = space.mdp
    model = mdp.reward_model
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
    if model.bounded:
        constraints += [means[pairs] >= model.low, means[pairs] <= model.high]

    terms = []
    for places, prices, chances, side in _log_terms(space, weights):
        terms.append(prices @ cp.rel_entr(chances, side.chance(everything[places])))
    for places, prices, old_means in _square_terms(space, weights):
        terms.append(prices @ cp.square(everything[places] - old_means))
    return cp.Problem(cp.Minimize(sum(terms)), constraints)


def nearest_pyomo(space: Alternatives, branch: Region, lift: Lift, weights: Floats) -> Any:
    import pyomo.environ as pyo

    mdp = space.mdp
    lazy = [family.region(np.arange(family.count)) for family in space.families]
    region = Region.intersection([space.structure.region(mdp), branch, *lazy]).tidied()

    model = pyo.ConcreteModel("nearest_confusing_model")
    model.states = pyo.Set(initialize=mdp.state_labels)
    model.actions = pyo.Set(initialize=mdp.action_labels)
    model.P = pyo.Var(model.states, model.actions, model.states, bounds=(0, 1))
    model.R = pyo.Var(model.states, model.actions, bounds=(mdp.reward_model.low, mdp.reward_model.high))
    model.helper = pyo.Var(range(len(region.helper_cap)), initialize=dict(enumerate(region.helper_start.tolist())))
    coordinates = [*model.P.values(), *model.R.values()]
    for variable, value, free in zip(coordinates, space.origin.tolist(), space.free, strict=True):
        variable.set_value(value, skip_validation=True)
        variable.fixed = not free

    model.laws = pyo.Constraint(model.states, model.actions)
    for state, action in map(mdp.pair_labels, np.flatnonzero(space.free_rows.any(axis=1))):
        model.laws[state, action] = sum(model.P[state, action, there] for there in model.states) == 1

    own = mdp.pair_labels(lift.pair)
    ahead = sum(height * model.P[*own, there] for there, height in zip(model.states, lift.bias.tolist(), strict=True))
    model.target = pyo.Constraint(expr=model.R[own] + ahead >= _target(space, lift))

    model.structure = pyo.ConstraintList()
    for constraint in _pyomo_constraints(region, [*coordinates, *model.helper.values()]):
        if constraint is not True:
            model.structure.add(constraint)

    terms = []
    for places, prices, chances, side in _log_terms(space, weights):
        for place, price, chance in zip(places, prices.tolist(), chances.tolist(), strict=True):
            terms.append(price * chance * (pyo.log(chance) - pyo.log(side.chance(coordinates[place]))))
    for places, prices, means in _square_terms(space, weights):
        for place, price, mean in zip(places, prices.tolist(), means.tolist(), strict=True):
            terms.append(price * (coordinates[place] - mean) ** 2)
    model.divergence = pyo.Objective(expr=pyo.quicksum(terms))
    return model


def _target(space: Alternatives, lift: Lift) -> float:
    return float(space.means[lift.pair] + space.rows[lift.pair] @ lift.bias + lift.gap)


def _priced_places(space: Alternatives, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """The coordinates of P, and those of R, that can move at a price; and the price of every coordinate."""
    prices = weights[space.block % len(weights)]
    places = np.flatnonzero(space.free & (prices > 0))
    return places[places < space.rows.size], places[places >= space.rows.size], prices


def _log_terms(space: Alternatives, weights: Floats) -> list[_LogTerms]:
    of_rows, of_rewards, prices = _priced_places(space, weights)
    itself = Side(zero_at=0, width=1)
    groups = [(of_rows, itself), *((of_rewards, side) for side in space.reward_form.sides)]
    terms = []
    for places, side in groups:
        possible = places[side.chance(space.origin[places]) > 0]
        if len(possible):
            terms.append(_LogTerms(possible, prices[possible], side.chance(space.origin[possible]), side))
    return terms


def _square_terms(space: Alternatives, weights: Floats) -> list[_SquareTerms]:
    _, places, prices = _priced_places(space, weights)
    sigma = space.reward_form.sigma
    if not sigma or not len(places):
        return []
    return [_SquareTerms(places, prices[places] / (2 * sigma**2), space.origin[places])]


def _pyomo_constraints(region: Region, variables: list[Any]) -> list[Any]:
    import pyomo.environ as pyo

    matrix = sparse.hstack([region.matrix, region.helpers], format="csr")
    slacks = [bound - pyomo_row(matrix, row, variables) for row, bound in enumerate(region.bound.tolist())]
    found = [slacks[row] == 0 for row in np.flatnonzero(region.cone_of == EQUAL)]
    found += [slacks[row] >= 0 for row in np.flatnonzero(region.cone_of == AT_MOST)]
    for number, (kind, exponent) in enumerate(region.cones):
        first, *rest = [slacks[row] for row in np.flatnonzero(region.cone_of == number)]
        if kind == "soc":
            found += [first >= 0, sum(each**2 for each in rest) <= first**2]
        elif kind == "exp":
            found += [rest[0] >= 0, rest[0] * pyo.exp(first / rest[0]) <= rest[1]]
        elif kind == "power":
            found += [first >= 0, rest[0] >= 0, abs(rest[1]) <= first**exponent * rest[0] ** (1 - exponent)]
        else:
            raise MethodError("Pyomo cannot express this structure's semidefinite constraint; use to_cvxpy()")
    return found
