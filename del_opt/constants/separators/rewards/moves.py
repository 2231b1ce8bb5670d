"""What a column can gain by changing its own next-state law, under a potential that is known only to within radii.

With α the multiplier of its lift, and a bias w(y) ± ρ(y), the greatest α (q − p)·w − KL is at most the *surplus*

    Σ_y p(y) max_± f(ν − α (w(y) ± ρ(y))),   where f(x) = x − 1 − log x,   for any ν ≥ α max (w + ρ).
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, totals_by
from del_opt.formulations.network import Network

_BISECTIONS = 18


class Tilt(NamedTuple):
    """The best law of each column. Its tables are by node."""

    surplus: Floats
    divergence: Floats
    chances: Floats
    """q at the column's own next states, as they are listed in `Moves`."""
    to_top: Floats
    """The mass that goes to the best state, wherever that is."""
    top: Floats
    """Its spread over the nodes, since the greatest w is smoothed."""


class Moves:
    def __init__(self, network: Network, can_move: Bools) -> None:
        question = network.question
        mdp = question.mdp
        self.n_nodes = network.n_nodes
        self.can_move = can_move
        rows = mdp.kernel[network.columns].toarray()
        next_states = np.argsort(-rows, axis=1, kind="stable")[:, : np.count_nonzero(rows, axis=1).max()]
        self.chances = np.take_along_axis(rows, next_states, axis=1)
        next_states = np.where(self.chances > 0, next_states, next_states[:, :1])
        self.nodes = network.node[next_states]
        self.heights = question.plan.heights[next_states]
        self.by_node = self.on_nodes(self.chances)
        """p, by node."""

        allowed = rows > 0
        if question.structure.freedom.support:
            allowed |= True if question.scope is None else question.scope.free_entries(network.columns)
        self.top_heights = np.full((len(rows), self.n_nodes), -np.inf)
        """For each column, the greatest h that it can reach in each node."""
        states = np.flatnonzero(network.node >= 0)
        np.maximum.at(
            self.top_heights.T, network.node[states], np.where(allowed, question.plan.heights, -np.inf).T[states]
        )

    def on_nodes(self, values: Floats) -> Floats:
        """From one number for each listed next state to one for each node."""
        places = self.n_nodes * np.arange(len(values))[:, None] + self.nodes
        return totals_by(places.ravel(), values.ravel(), len(values) * self.n_nodes).reshape(len(values), -1)

    def radii(self, slopes: Floats, gives: Floats) -> Floats:
        """ρ: how far (WΔ)(y) can be from its mean under each column's p, while Σ Δ² / 2·gives ≤ 1."""
        gram = (slopes * (2 * gives)) @ slopes.T
        mixed = self.by_node @ gram
        squares = np.diagonal(gram) - 2 * mixed + (mixed * self.by_node).sum(axis=1, keepdims=True)
        return np.sqrt(np.maximum(squares, 0) + 1e-11 * gram.max())

    def tilt(self, multipliers: Floats, potential: Floats, radii: Floats, blur: float = 0.0) -> Tilt:
        """`blur` is the width over which the greatest w is smoothed, upwards."""
        tops = self.top_heights + potential + radii
        top = tops.max(axis=1, keepdims=True)
        spread = np.exp((tops - top) / blur) if blur else 1.0 * (tops == top)
        total = spread.sum(axis=1, keepdims=True)
        top += blur * np.log(total)

        alpha = (multipliers * self.can_move)[:, None]
        own_radii = np.take_along_axis(radii, self.nodes, axis=1)
        shallow = alpha * np.maximum(top - (self.heights + potential[self.nodes]) - own_radii, 0)
        widths = np.maximum(2 * alpha * own_radii, 1e-300)
        with np.errstate(over="ignore"):
            switches = widths / np.expm1(widths) - 1  # Below this x − 1, the shallow end has the greater f.

        def offsets(shift: Floats) -> Floats:
            """x − 1, at ν = α·top + 1 + shift."""
            near = shift + shallow
            return np.where(near < switches, near, near + widths)

        low = least = np.maximum(-(shallow + widths).max(axis=1, keepdims=True), -1)
        high = np.zeros(top.shape)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            at = offsets(middle)
            is_low = (self.chances * at / (1 + at)).sum(axis=1, keepdims=True) < 0
            low = np.where(is_low, middle, low)
            high = np.where(is_low, high, middle)
        at = offsets(high)
        logs = np.log1p(at)
        chances = self.chances / (1 + at)
        to_top = np.where((low == least) & (least == -1), 1 - chances.sum(axis=1, keepdims=True), 0).clip(min=0)
        chances *= (1 - to_top) / chances.sum(axis=1, keepdims=True)
        surplus = (self.chances * (at - logs)).sum(axis=1)
        return Tilt(surplus, np.maximum((self.chances * logs).sum(axis=1), 0), chances, to_top[:, 0], spread / total)

    def shifts(self, tilt: Tilt) -> Floats:
        """q − p, by node."""
        return self.on_nodes(tilt.chances - self.chances) + tilt.to_top[:, None] * tilt.top

    def moved_mass(self, tilt: Tilt) -> Floats:
        """|q − p|, by node: the slopes of the surplus in ρ, over α."""
        return self.on_nodes(np.abs(tilt.chances - self.chances)) + tilt.to_top[:, None] * tilt.top

    def bends(self, tilt: Tilt, weights: Floats, multipliers: Floats, blur: float) -> Floats:
        """The second derivatives in the potential of Σ weights · surplus / α."""
        of_atoms = self.on_nodes(tilt.chances**2 / np.maximum(self.chances, 1e-300))
        centres = np.where(tilt.to_top[:, None] > 0, tilt.top, of_atoms / of_atoms.sum(axis=1, keepdims=True))
        of_laws = scatter(of_atoms * (weights * multipliers * self.can_move)[:, None], centres)
        return of_laws + scatter(tilt.top * (weights * tilt.to_top / blur)[:, None], tilt.top)


def scatter(weights: Floats, centres: Floats) -> Floats:
    """Σ_j Σ_y weights(j, y) (e_y − centre_j)(e_y − centre_j)ᵀ."""
    crossed = weights.T @ centres
    return np.diag(weights.sum(axis=0)) - crossed - crossed.T + (centres.T * weights.sum(axis=1)) @ centres
