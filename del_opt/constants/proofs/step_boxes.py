"""Whether boxes of steps prove that no θ with Σ η KL < 1 is confusing (Result 21).

At the step u, under the potential v, the column i at the node n passes its target by its *excess*

    s_i·u − δ(i) + Σ_y p_u(y|i) (v(y) − v(n)).

No policy gains more than g if some v leaves no excess positive. Each leaf has a v that is affine in u, so that each
excess is a quadratic. It is bounded by its linear part, over the box and its planes, plus the sizes of the other terms.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.multipliers import ParameterProof, StepBox
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.planes import combined
from del_opt.constants.proofs.shapes import require, table
from del_opt.constants.proofs.steps import Steps, Terms
from del_opt.model.validation import FLOAT64
from del_opt.structures.family import Limits

_NOT_SHOWN = "the rates are not shown to give 1 against every confusing θ"


def step_box_flaws(network: Network, rates: Floats, proof: ParameterProof | None, tol: float) -> Iterator[str]:
    if proof is None:
        yield _NOT_SHOWN
        return
    steps = Steps.of(network.setting, network.kept, network.node < 0, proof)
    if not (steps.family.slopes.any() or steps.family.mean_slopes.any()):
        return
    if not proof.boxes:
        yield _NOT_SHOWN
        return
    terms = steps.terms(network.flat(rates))
    excesses = _Excesses(network, steps)
    allowed = 2 * network.setting.rounding.of_values[network.columns]
    waiting = [first_box(steps, terms, proof, 1 - tol)]
    for box in proof.boxes:
        require(len(waiting) > 0, "there are entries after the last box")
        planes = _planes(steps, terms, box, 1 - tol)
        low, high = _trimmed(*waiting.pop(), planes)
        if box.axis is not None:
            require(0 <= box.axis < steps.size and np.isfinite(box.middle), "a box is split along no axis")
            is_split = np.arange(steps.size) == box.axis
            waiting.append((low, np.where(is_split, np.minimum(high, box.middle), high)))
            waiting.append((np.where(is_split, np.maximum(low, box.middle), low), high))
        elif (low > high).any():
            continue
        elif not (len(box.potential) and (excesses.greatest(box, low, high, planes) <= allowed).all()):
            theta = np.array2string(steps.family.theta_at((low + high) / 2), precision=6)
            yield f"near θ = {theta}, {_NOT_SHOWN}"
            return
    require(not waiting, "some boxes have no entry")


def first_box(steps: Steps, terms: Terms, proof: ParameterProof, level: float) -> tuple[Floats, Floats]:
    """The two corners of a box that holds every step with Σ η KL below `level`."""
    axes = np.vstack([np.eye(steps.size), -np.eye(steps.size)])
    shares, constants, _ = combined(steps, terms, proof, proof.sides, axes)
    reaches = shares * level + constants
    require(np.isfinite(reaches).all(), "the steps that the rates do not rule out are not shown to lie in a box")
    return -reaches[steps.size :], reaches[: steps.size]


def _planes(steps: Steps, terms: Terms, box: StepBox, level: float) -> Limits:
    """Planes that hold every step with Σ η KL below `level`."""
    offsets, slopes = steps.limits_at(box.limits)
    multipliers, _ = terms.tangent(table(box.point, steps.size))
    planes = Limits(
        np.append(offsets, level + terms.constant(multipliers)), np.vstack([slopes, multipliers @ terms.slopes])
    )
    require(np.isfinite(planes.offsets).all() and np.isfinite(planes.matrix).all(), "a tangent overflows")
    return planes


def _trimmed(low: Floats, high: Floats, planes: Limits) -> tuple[Floats, Floats]:
    """The least box that holds the part of this one within each plane. It has low > high if there is none."""
    for offset, normal in zip(*planes, strict=True):
        if (low > high).any():
            break
        tops = np.maximum(normal * low, normal * high)
        spare = offset + tops.sum() + 2 * FLOAT64 * np.abs(tops).sum()
        require(np.isfinite(spare), "a box overflows")
        kept = spare / np.abs(normal)
        new_low = np.where(normal > 0, np.maximum(low, high - kept), low)
        high = np.where(normal < 0, np.minimum(high, low + kept), high)
        low = new_low
    return low, high


class _Excesses:
    def __init__(self, network: Network, steps: Steps) -> None:
        self.network = network
        family = steps.family
        column_of = np.full(len(family.means), -1)
        column_of[network.columns] = np.arange(len(network.columns))
        columns = column_of[family.owners]
        tails = network.node[family.owners // steps.mdp.n_actions]
        heads = network.node[family.laws.next_states]
        is_move = (columns >= 0) & (heads != tails) & ((family.laws.probabilities > 0) | family.slopes.any(axis=1))

        # The outcomes that lead from a column to another node.
        self.tails = tails[is_move]
        self.heads = heads[is_move]
        self.chances = family.laws.probabilities[is_move]
        self.slopes = family.slopes[is_move]
        count = len(self.tails)
        places = (columns[is_move], np.arange(count))
        self.by_column = sparse.csr_array((np.ones(count), places), shape=(len(network.columns), count))
        self.lifts = steps.lift_slopes(network.setting.plan.heights)[network.columns]

    def greatest(self, box: StepBox, low: Floats, high: Floats, planes: Limits) -> Floats:
        """A bound on each column's excess, in x = u − reference."""
        size = len(low)
        reference = table(box.reference, size)
        potential = table(box.potential, self.network.n_nodes)
        turns = table(box.slopes, self.network.n_nodes, size)
        radii = np.maximum(reference - low, high - reference)
        chances = self.chances + self.slopes @ reference
        rises = potential[self.heads] - potential[self.tails]
        rise_slopes = turns[self.heads] - turns[self.tails]

        constant = self.lifts @ reference - self.network.gaps + self.by_column @ (chances * rises)
        slopes = self.lifts + self.by_column @ (self.slopes * rises[:, None] + chances[:, None] * rise_slopes)
        around = Limits(planes.offsets + planes.matrix @ reference, planes.matrix)
        linear = _tops(slopes, low - reference, high - reference, around)

        # A square with a negative coefficient adds nothing.
        products = (self.slopes * radii)[:, :, None] * (rise_slopes * radii)[:, None]
        forms = (self.by_column @ products.reshape(-1, size * size)).reshape(-1, size, size)
        forms = (forms + forms.transpose(0, 2, 1)) / 2
        quadratic = np.abs(forms).sum(axis=(1, 2)) + np.minimum(np.diagonal(forms, axis1=1, axis2=2), 0).sum(axis=1)

        heights = np.abs(potential) + np.abs(turns) @ radii
        moves = (self.chances + np.abs(self.slopes) @ np.abs(reference)) * (heights[self.heads] + heights[self.tails])
        rounding = 4 * FLOAT64 * (np.abs(self.lifts) @ np.abs(reference) + self.by_column @ moves)
        total = constant + linear + quadratic + rounding
        return np.where(np.isfinite(total), total, np.inf)


def _tops(slopes: Floats, low: Floats, high: Floats, planes: Limits) -> Floats:
    """For each row, a bound on slope·x in the box and the planes. Any multiple λ ≥ 0 of one plane gives one."""
    tops = np.maximum(slopes * low, slopes * high).sum(axis=1)
    for offset, normal in zip(*planes, strict=True):
        if offset + np.minimum(normal * low, normal * high).sum() >= 0:
            continue
        rounding = 2 * FLOAT64 * (abs(offset) + np.abs(normal) @ np.maximum(-low, high))
        for axis in np.flatnonzero(normal):  # The best multiple cancels the slope along some axis.
            multiples = np.maximum(-slopes[:, axis] / normal[axis], 0)
            tilted = slopes + multiples[:, None] * normal
            tops = np.fmin(tops, multiples * (offset + rounding) + np.maximum(tilted * low, tilted * high).sum(axis=1))
    return tops
