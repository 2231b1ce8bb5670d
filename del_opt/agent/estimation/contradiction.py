"""Whether the samples rule out the declared structure.

Each mean reward, transition probability and row gets a confidence region that holds at all times at once,
by the method of mixtures. A true structure meets them all, except with a probability of at most RISK.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from del_opt._support.arrays import Bools, Floats
from del_opt.agent.estimation.knowledge import Knowledge
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Distances, Structure
from del_opt.structures.region import EQUAL, Region, coordinates

RISK = 1e-3


class _Radii(NamedTuple):
    """For each pair, how far the truth can be from the empirical values."""

    reward: Floats
    chance: Floats
    row: Floats
    """In the L1 norm."""


def contradiction(
    knowledge: Knowledge, samples: Samples, available: Bools, reward_model: RewardModel, seek_member: bool
) -> str | None:
    """What the samples show to be untrue of the structure, if anything. It is slow to `seek_member`."""
    structure = knowledge.structure
    distances = structure.distances(*available.shape)
    if all(structure.freedom) and distances is None and not seek_member:
        return None
    model = estimate_model(samples, {}, available, reward_model, 0.0, None)
    radii = _radii(samples, reward_model)

    found = _against_known(knowledge, model, radii, samples)
    if found is None and distances is not None:
        found = _against_distances(distances, model, radii)
    if found is None and seek_member and not _has_member(structure, model, radii):
        found = "no member lies within their confidence intervals"
    return found


def _radii(samples: Samples, reward_model: RewardModel) -> _Radii:
    counts = np.maximum(samples.counts.ravel(), 1e-3)
    n_pairs, n_states = samples.moves.shape

    def radius(log_events: float) -> Floats:
        """For variables in [0, 1], and so many one-sided events for each pair."""
        level = log_events + np.log(3 * n_pairs * np.sqrt(counts + 1) / RISK)
        return np.sqrt((1 + 1 / counts) * level / (2 * counts))

    of_reward = np.where(samples.counts.ravel() > 0, reward_model.sample_width * radius(np.log(2)), 1e30)
    return _Radii(of_reward, radius(np.log(2 * n_states)), 2 * radius(n_states * np.log(2)))


def _name(model: Model, pair: int) -> str:
    return "(state {}, action {})".format(*divmod(int(pair), model.available.shape[1]))


def _far_from(other: MDP, model: Model, radii: _Radii) -> tuple[Bools, Bools]:
    """The pairs whose rewards, and whose rows, rule out those of `other`."""
    apart = np.abs(other.dense_kernel() - model.transitions)
    rows = (apart.max(axis=1) > radii.chance) | (apart.sum(axis=1) > radii.row)
    return np.abs(other.rewards - model.rewards).ravel() > radii.reward, rows


def _against_known(knowledge: Knowledge, model: Model, radii: _Radii, samples: Samples) -> str | None:
    if knowledge.known is None:
        return None
    outside = ((samples.moves > 0) & (knowledge.known.dense_kernel() == 0)).any(axis=1)
    rewards, rows = _far_from(knowledge.known, model, radii)
    freedom = knowledge.structure.freedom
    for kind, free, wrong in zip(freedom._fields, freedom, (rewards, rows | outside, outside), strict=True):
        if not free and wrong.any():
            return f"{_name(model, int(wrong.argmax()))} does not have the known {kind}"
    return None


def _against_distances(limits: Distances, model: Model, radii: _Radii) -> str | None:
    pairs = np.flatnonzero(model.sizes)
    means = model.rewards.ravel()[pairs]
    rows = model.transitions[pairs]
    unit = model.reward_model.unit
    apart = Distances(np.abs(means[:, None] - means) / unit, squareform(pdist(rows, "cityblock")))
    slacks = Distances(radii.reward[pairs] / unit, radii.row[pairs])
    for kind, found, slack, limit in zip(Distances._fields, apart, slacks, limits, strict=True):
        least = found - slack[:, None] - slack
        allowed = limit[np.ix_(pairs, pairs)]
        if (least > allowed).any():
            first, second = np.unravel_index((least - allowed).argmax(), least.shape)
            return (
                f"the {kind} of {_name(model, pairs[first])} and {_name(model, pairs[second])} are at least "
                f"{least[first, second]:.3g} apart, where {allowed[first, second]:.3g} is allowed"
            )
    return None


def _has_member(structure: Structure, model: Model, radii: _Radii) -> bool:
    mdp = model.to_mdp()
    members = structure.members(mdp)
    if members is not None:
        return any(not np.any(_far_from(member, model, radii)) for member in members)
    centre = coordinates(model.transitions, model.rewards)
    reach = coordinates(np.repeat(radii.chance, mdp.n_states), radii.reward)

    def is_out_of_reach(part: Region) -> bool:
        excess = part.matrix @ centre - part.bound
        return bool((np.where(part.cone_of == EQUAL, np.abs(excess), excess) > abs(part.matrix) @ reach).any())

    for first_pair in range(0, mdp.available.size, mdp.n_actions):
        if all(map(is_out_of_reach, structure.branches(mdp, first_pair, False))):
            return False
    return _meets_box(structure, mdp, model, radii)


def _meets_box(structure: Structure, mdp: MDP, model: Model, radii: _Radii) -> bool:
    import cvxpy as cp

    rows = cp.Variable(model.transitions.shape)
    means = cp.Variable(mdp.available.size)
    tried = np.flatnonzero(model.sizes)
    box = [
        cp.abs(rows[tried] - model.transitions[tried]) <= radii.chance[tried, None],
        cp.abs(means[tried] - model.rewards.ravel()[tried]) <= radii.reward[tried],
    ]
    problem = cp.Problem(cp.Minimize(0), [*box, *structure.cvxpy_constraints(mdp, rows, means)])
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            problem.solve(cp.CLARABEL)
    except cp.SolverError:
        return True
    return problem.status != cp.INFEASIBLE
