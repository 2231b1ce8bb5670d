"""Whether the samples rule out the declared structure.

Each mean reward, transition probability and row gets a confidence region that holds at all times at once,
by the method of mixtures. A true structure meets them all, except with a probability of at most RISK.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from del_opt._support.arrays import Bools, Floats
from del_opt.agent.estimation.counts import Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.agent.knowledge.entries import successor_sets
from del_opt.agent.knowledge.structure import Knowledge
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


def against_known_entries(
    knowledge: Knowledge, known: KnownEntries, stats: Statistics, reward_model: RewardModel
) -> str | None:
    """Which known reward, transition or support the samples rule out, in words; or None."""
    n_states, n_actions = stats.counts.shape
    if all(knowledge.structure.freedom) and knowledge.structure.scope(n_states, n_actions) is None:
        return None
    counts = stats.counts.ravel()
    seen = stats.seen
    radii = _radii(stats.counts, reward_model)
    means = stats.reward_sums.ravel() / np.maximum(counts, 1)
    faults = {"rewards": np.abs(means - known.means) > radii.reward}

    fixed = known.known_moves(n_states)
    rows = sparse.csr_array((seen.weights / counts[seen.pairs], (seen.pairs, seen.next_states)), fixed.shape)
    apart = abs(rows.multiply(fixed > 0) - fixed)
    faults["transitions"] = (apart.max(axis=1).toarray().ravel() > radii.chance) | (apart.sum(axis=1) > radii.row)

    strays = (rows - rows.multiply(fixed > 0)).tocoo()
    is_outside = (strays.data > 0) & ~successor_sets(known, n_states).holds(strays.row, strays.col)
    outside = np.isin(np.arange(len(counts)), strays.row[is_outside])
    has_set = np.diff(known.set_starts)[known.set_of] > 0
    faults["transitions"] |= outside & ~has_set
    faults["support"] = outside & has_set
    for kind, wrong in faults.items():
        if wrong.any():
            return f"{_name(n_actions, int(wrong.argmax()))} does not have the known {kind}"
    return None


def against_constraints(
    knowledge: Knowledge, stats: Statistics, available: Bools, reward_model: RewardModel, seek_member: bool
) -> str | None:
    """The same for the constraints that link pairs. `seek_member` adds a slow search for a member near the samples."""
    structure = knowledge.structure
    distances = structure.distances(*available.shape)
    if distances is None and not seek_member:
        return None
    model = estimate_model(Samples.of(stats), None, available, reward_model, 0.0, None)
    radii = _radii(stats.counts, reward_model)
    found = None if distances is None else _against_distances(distances, model, radii)
    if found is None and seek_member and not _has_member(structure, model, radii):
        found = "no member lies within their confidence intervals"
    return found


def _radii(sizes: Floats, reward_model: RewardModel) -> _Radii:
    counts = np.maximum(sizes.ravel(), 1e-3)
    n_pairs = sizes.size
    n_states = len(sizes)

    def radius(log_events: float) -> Floats:
        """For variables in [0, 1], and so many one-sided events for each pair."""
        level = log_events + np.log(3 * n_pairs * np.sqrt(counts + 1) / RISK)
        return np.sqrt((1 + 1 / counts) * level / (2 * counts))

    of_reward = np.where(sizes.ravel() > 0, reward_model.sample_width * radius(np.log(2)), 1e30)
    return _Radii(of_reward, radius(np.log(2 * n_states)), 2 * radius(n_states * np.log(2)))


def _name(n_actions: int, pair: int) -> str:
    return "(state {}, action {})".format(*divmod(int(pair), n_actions))


def _far_from(other: MDP, model: Model, radii: _Radii) -> tuple[Bools, Bools]:
    """The pairs whose rewards, and whose rows, rule out those of `other`."""
    apart = np.abs(other.dense_kernel() - model.transitions)
    rows = (apart.max(axis=1) > radii.chance) | (apart.sum(axis=1) > radii.row)
    return np.abs(other.rewards - model.rewards).ravel() > radii.reward, rows


def _against_distances(limits: Distances, model: Model, radii: _Radii) -> str | None:
    pairs = np.flatnonzero(model.sizes)
    means = model.rewards.ravel()[pairs]
    rows = model.transitions[pairs]
    unit = model.reward_model.unit
    n_actions = model.available.shape[1]
    apart = Distances(np.abs(means[:, None] - means) / unit, squareform(pdist(rows, "cityblock")))
    slacks = Distances(radii.reward[pairs] / unit, radii.row[pairs])
    for kind, found, slack, limit in zip(Distances._fields, apart, slacks, limits, strict=True):
        least = found - slack[:, None] - slack
        allowed = limit[np.ix_(pairs, pairs)]
        if (least > allowed).any():
            first, second = np.unravel_index((least - allowed).argmax(), least.shape)
            return (
                f"the {kind} of {_name(n_actions, pairs[first])} and {_name(n_actions, pairs[second])} are at least "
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
