"""The few edges of a structure's distances that nearly imply all the others."""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import in_blocks
from del_opt._support.cutoff import check_time

_EDGES_A_PAIR = 12
_CANDIDATES = 120  # the nearest pairs, among which those edges are sought


def short_edges(distances: Floats, means: Floats, free: Ints, fixed: Ints, widest: float) -> Ints:
    """A table of pairs. Of `free` pairs at the distance 0, the first stands for all, and is joined to each.

    It also has its shortest edges below `widest` that no two others imply, and its tightest to a `fixed` pair.
    """
    leaders = free[(distances[np.ix_(free, free)] == 0).argmax(axis=1)]
    edges = [np.column_stack([leaders, free])[leaders != free]]
    pairs = np.unique(leaders)
    within = distances[np.ix_(pairs, pairs)]
    np.fill_diagonal(within, np.inf)
    for block in in_blocks(np.arange(len(pairs)), 50):
        check_time()
        nearest = np.argsort(within[block], axis=1, kind="stable")[:, : min(_CANDIDATES, len(pairs) - 1)]
        direct = np.take_along_axis(within[block], nearest, axis=1)
        second_legs = within[nearest[:, :, None], nearest[:, None]]
        is_shorter = np.maximum(direct[:, :, None], second_legs) < direct[:, None]
        is_implied = (is_shorter & (direct[:, :, None] + second_legs <= direct[:, None] * (1 + 1e-12))).any(axis=1)
        is_used = ~is_implied & (direct < widest)
        owners, places = np.nonzero(is_used & (is_used.cumsum(axis=1) <= _EDGES_A_PAIR))
        edges.append(np.sort(np.column_stack([pairs[block[owners]], pairs[nearest[owners, places]]])))
    for sign in (1, -1) if len(fixed) else ():
        tightest = fixed[(distances[np.ix_(pairs, fixed)] + sign * means[fixed]).argmin(axis=1)]
        edges.append(np.column_stack([pairs, tightest])[np.isfinite(distances[pairs, tightest])])
    return np.unique(np.concatenate(edges), axis=0)
