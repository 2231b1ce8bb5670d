"""The multipliers of Result 9a, from one more solve of each pair's cone programme at the certificate's rates."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from del_opt._support.arrays import Floats, totals_by
from del_opt.constants.proofs.lifts import Lifts, unsettled
from del_opt.constants.proofs.multipliers import EdgeMultipliers, Multipliers, RowMultipliers
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.provers.rounding import coarse_to_fine
from del_opt.constants.separators.cones.nearby import NearbySubproblem
from del_opt.constants.separators.cones.subproblem import Solved, Subproblem
from del_opt.constants.separators.cones.subproblems import positive_weights, subproblems_of
from del_opt.errors import LimitError
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.half_space import HalfSpace
from del_opt.formulations.question import Question
from del_opt.structures.lipschitz_nearby import has_only_edges

# What to try in turn: the share of the cost that raises small rates, in units of `tol`, and the size below which a
# multiplier is left out. Rates of fewer orders of magnitude are easier on the solver, and may do as well.
_ATTEMPTS = ((1e-2, 1e-9), (1e-2, 0.0), (1.0, 0.0), (1e2, 0.0), (1e4, 0.0))


def with_half_spaces(found: Multipliers, lifts: Lifts, question: Question) -> Multipliers:
    tol = 1 - lifts.needed
    for attempt, (floor, negligible) in enumerate(_ATTEMPTS):
        if not len(lifts.pairs):
            break
        weights = positive_weights(question, lifts.rates[question.suboptimal], floor * tol)
        enough = np.inf if attempt else 1 - tol / 2
        rows: list[RowMultipliers] = []
        edges: list[EdgeMultipliers] = []
        refuted = []
        for branch, subproblem in _subproblems(question, lifts, rows, in_full=attempt > 1):
            nearest = subproblem.solve(weights, tol / (20 if attempt else 2), enough=enough)
            if nearest.upper < lifts.needed:
                refuted.append(subproblem.pair)
            if isinstance(subproblem, NearbySubproblem):
                edges += _of_edges(subproblem, weights, negligible)
            general = subproblem.fallback if isinstance(subproblem, NearbySubproblem) else subproblem
            if general is not None:
                rows += row_multipliers(general, branch, weights, negligible)
        exact = Multipliers(tuple(rows), tuple(edges))
        for new in coarse_to_fine(exact):
            with suppress(Damaged):
                left = unsettled(lifts, new)
                served = set(lifts.pairs.tolist()) - set(() if new is exact else left.pairs.tolist())
                needed = tuple(each for each in new.edges if each.pair in served)
                found = found._replace(rows=found.rows + new.rows, edges=found.edges + needed)
                lifts = left
        if refuted:
            break
    return found


def _subproblems(
    question: Question, lifts: Lifts, rows: list[RowMultipliers], in_full: bool
) -> Iterator[tuple[int, Subproblem | NearbySubproblem]]:
    """Each with its branch, one at a time, since a solved one is large. Branches that need no solve go into `rows`."""
    if has_only_edges(question.structure, question.mdp) and not in_full:
        waiting = subproblems_of(question, lifts.pairs)
        while waiting:
            subproblem = waiting.pop()
            assert isinstance(subproblem, NearbySubproblem)
            subproblem.keeps_last = True
            yield 0, subproblem
        return
    try:
        space = Alternatives(question.mdp, question.structure, question.gaps == 0)
    except LimitError:
        return
    for pair in lifts.pairs.tolist():
        for number, branch in enumerate(space.all_branches(pair)):
            forcing = space.forcing_a_certainty(branch)
            if forcing is None:
                yield number, Subproblem(question, space, pair, branch)
            else:
                used = np.flatnonzero(forcing)
                rows.append(RowMultipliers(pair, number, 0.0, len(space.base.bound) + used, forcing[used]))


def _best_scale(half_space: HalfSpace, weights: Floats) -> float:
    """The multipliers of an infeasible problem come at no particular scale."""
    if half_space.information(weights) > 0.5:
        return 1.0
    return float(max(np.logspace(-12, 12, 25), key=lambda scale: half_space.information(weights, scale)))


def row_multipliers(subproblem: Subproblem, branch: int, weights: Floats, negligible: float) -> list[RowMultipliers]:
    if subproblem.empty and subproblem.emptied_by is None:
        return [_of_a_contradiction(subproblem, branch)]
    solved: Solved | None = subproblem.emptied_by or subproblem.last
    if solved is None:
        return []
    programme, solution, members = solved
    part = programme.part
    values, price = programme.balanced_multipliers(solution, on_normal_means=subproblem.empty)
    scale = 1.0 if subproblem.empty else _best_scale(programme.half_space(solution), weights)
    # Those that must cancel on a helper, or stay in a cone, are kept whole.
    is_tied = (part.cone_of >= 0) | (abs(part.matrix[:, len(part.places) :]) @ np.isinf(part.helper_high) > 0)
    matters = is_tied | subproblem.empty | (scale * np.abs(solution.duals[: len(values)]) > negligible)
    used = np.flatnonzero(matters & (values != 0))
    rows = part.source_rows[used]
    return [RowMultipliers(subproblem.pair, branch, scale * price, rows, scale * values[used], tuple(members))]


def _of_a_contradiction(subproblem: Subproblem, branch: int) -> RowMultipliers:
    """A row of the branch that φ breaks, and that nothing which may move can mend."""
    part = subproblem.programme().part
    rows = part.contradictions[:1]
    members = tuple(map(np.flatnonzero, subproblem.active))
    return RowMultipliers(subproblem.pair, branch, 0.0, rows, -np.sign(part.source.bound[rows]), members)


def _of_edges(subproblem: NearbySubproblem, weights: Floats, negligible: float) -> list[EdgeMultipliers]:
    if subproblem.last is None:
        return []
    near, multipliers = subproblem.last
    scale = 1.0 if subproblem.empty else _best_scale(near.half_space(multipliers), weights)
    price, vectors, of_paths = (scale * np.asarray(each) for each in multipliers)
    rewards = near.rewards
    if subproblem.empty and subproblem.space.reward_form.sigma:  # They must cancel on every normal mean.
        of_paths = np.append(price, np.zeros(len(of_paths) - 1))
    least = negligible * (not subproblem.empty)

    # The multiplier of a neighbour's reward is that of each edge on its path from the lifted pair.
    ends = np.append(rewards.capping, rewards.pairs[1:])
    of_paths = np.where(of_paths > least * price, of_paths, 0)
    flows = np.zeros(len(rewards.parents))
    while (is_far := ends != subproblem.pair).any():
        flows += totals_by(ends[is_far], of_paths[is_far], len(flows))
        ends = rewards.parents[ends]
    children = np.flatnonzero(flows)

    # A constant adds nothing to an edge's vector, so that of the largest cluster is made 0.
    binding = vectors.max(axis=1) > least * price * subproblem.question.gaps[subproblem.pair]
    clusters = near.clusters.of_states
    vectors = (vectors - vectors[:, [np.bincount(clusters).argmax()]])[binding][:, clusters]
    owners, states = np.nonzero(vectors)
    proof = EdgeMultipliers(
        pair=subproblem.pair,
        price=float(price),
        reward_edges=np.column_stack([rewards.parents[children], children]).ravel(),
        reward_values=flows[children],
        row_edges=near.nodes[near.edges[binding]].ravel(),
        counts=np.bincount(owners, minlength=len(vectors)),
        states=states,
        values=vectors[owners, states],
    )
    return [proof]
