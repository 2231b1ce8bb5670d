"""The leaves of a tree of boxes. Wherever its splits are, they cover its root."""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.shapes import below, require, table


def leaves_of(axes: Ints, middles: Floats, low: Floats, high: Floats) -> Floats:
    """Indexed by the leaf, by its lower or upper end, and by the axis. The tree is as in a `LiftProof`."""
    places = iter(table(middles, int(np.count_nonzero(axes))))
    waiting = [np.array([low, high])]
    leaves = []
    for axis in below(axes, len(low) + 1):
        require(bool(waiting), "a tree goes on after its last leaf")
        box = waiting.pop()
        if axis == 0:
            leaves.append(box)
            continue
        upper_half = box.copy()
        box[1, axis - 1] = upper_half[0, axis - 1] = next(places)
        waiting += [upper_half, box]
    require(not waiting, "a tree ends before its last leaf")
    return np.array(leaves)
