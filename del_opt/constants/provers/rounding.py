"""Fewer digits in a large proof under Lipschitz constraints, wherever the checker still accepts it.

Its numbers are most of a certificate's file, and the bits that are 0 take no room there.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.multipliers import EdgeMultipliers, Multipliers
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.witness_files import FINEST_CHANGE
from del_opt.constants.proofs.witnesses import lift_flaw
from del_opt.divergences.held_rows import dense_rows
from del_opt.divergences.witness import Witness
from del_opt.files.packing import MOST_PLAIN
from del_opt.structures.lipschitz_nearby import has_only_edges

_WITNESS_BITS = (12, 15, 19, 24)
_MULTIPLIER_BITS = (9, 13, 18)


def rounded_witnesses(setting: Setting, witnesses: Sequence[Witness]) -> Sequence[Witness]:
    """For single lifts. No KL grows, so their weights stay feasible."""
    mdp = setting.mdp
    if not has_only_edges(setting.structure, mdp):
        return witnesses
    lengths = np.diff(mdp.kernel.indptr)
    if sum(lengths[each.pairs].sum() for each in witnesses) <= MOST_PLAIN:
        return witnesses
    return tuple(_rounded_witness(setting, each) for each in witnesses)


def _rounded_witness(setting: Setting, witness: Witness) -> Witness:
    old = dense_rows(setting.mdp.kernel, witness.pairs)
    changes = witness.rows - old
    if not changes.any():
        return witness
    for bits in _WITNESS_BITS:
        grid = max(_grid(np.abs(changes).mean(axis=1), bits), FINEST_CHANGE)
        rounded = witness._with(rows=old + grid * _balanced(np.trunc(changes / grid)))
        if not lift_flaw(setting, rounded):
            return rounded
    return witness


def _balanced(steps: Floats) -> Floats:
    """Whole steps with a sum of 0 in each row. The side that has more gives some up, each entry by its size."""
    surpluses = steps.sum(axis=1, keepdims=True)
    spare = np.maximum(steps * np.sign(surpluses), 0)
    totals = np.maximum(spare.sum(axis=1, keepdims=True), 1)
    given_so_far = np.round(spare.cumsum(axis=1) / totals * surpluses)
    return steps - np.diff(given_so_far, axis=1, prepend=0)


def coarse_to_fine(multipliers: Multipliers) -> Iterator[Multipliers]:
    """These multipliers with ever more digits, and last as they are."""
    if sum(len(each.values) for each in multipliers.edges) > MOST_PLAIN:
        for bits in _MULTIPLIER_BITS:
            yield Multipliers(edges=tuple(_rounded_edges(each, bits) for each in multipliers.edges))
    yield multipliers


def _rounded_edges(edges: EdgeMultipliers, bits: int) -> EdgeMultipliers:
    grid = _grid(edges.values, bits)
    return edges._replace(values=grid * np.round(edges.values / grid) + 0.0)  # which turns −0 into 0


def _grid(numbers: Floats, bits: int) -> float:
    """The power of 2 that leaves the greatest of the numbers so many bits."""
    return float(np.ldexp(1.0, np.frexp(np.abs(numbers).max(initial=0))[1] - bits))
