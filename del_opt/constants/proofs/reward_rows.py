"""Rows  low ≤ D Δ ≤ high  that hold for the change Δ of the columns' rewards, in every ψ of Φ that keeps X.

A row is an edge of the structure's distances, or a sum of its region's constraints with multipliers in their dual
cones. What such a sum leaves on anything else that can move is charged to its limits. Where rounding puts φ itself
just outside a row, the row gives way.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.constants.proofs.constraints import CANCELLED, Constraints
from del_opt.constants.proofs.dual_cones import sizes_in_dual_cones
from del_opt.constants.proofs.forms import RewardRows
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.shapes import below, require
from del_opt.model.validation import FLOAT64
from del_opt.structures.lipschitz_nearby import DistanceRows
from del_opt.structures.membership import coordinate_units
from del_opt.structures.region import AT_MOST, EQUAL, Region
from del_opt.structures.scaling import completed_units


@dataclass(frozen=True, eq=False)
class RewardLimits:
    network: Network

    def of_edges(self, edges: Ints) -> RewardRows:
        setting = self.network.setting
        mdp = setting.mdp
        means = mdp.rewards.ravel()
        require(edges.size % 2 == 0, "a list has the wrong length")
        require(mdp.available.flat[below(edges, len(means))].all(), "an edge has an unavailable pair")
        require(not self._dropped[edges].any(), "an edge has a dropped pair")
        firsts, seconds = edges.reshape(-1, 2).T
        limits = np.zeros(0)
        if len(firsts):
            distances = DistanceRows(setting.structure, *mdp.available.shape)
            require(distances.has_any, "the structure has no distances")
            distinct, places = np.unique(firsts, return_inverse=True)
            limits = mdp.reward_model.unit * distances(distinct).rewards[places, seconds]
        each = sparse.eye_array(len(means), format="csr")
        apart = means[firsts] - means[seconds]
        matrix = (each[firsts] - each[seconds])[:, self.network.columns]
        return RewardRows(matrix, np.minimum(-limits - apart, 0), np.maximum(limits - apart, 0))

    def of_sums(self, multipliers: sparse.csr_array) -> RewardRows:
        """Each row of `multipliers` makes one. It has no limits unless they cancel on all that has no bounds."""
        region = self.region
        sizes = _sizes_in_dual_cones(region, multipliers)
        sums = multipliers @ self._variables
        units, is_loose, has_no_bounds = self._roles
        n_chances = region.matrix.shape[1] - len(self._dropped)
        matrix = sums[:, n_chances + self.network.columns]
        levels = multipliers @ region.bound

        charges = abs(sums) @ (units * is_loose)
        left_over = abs(sums[:, has_no_bounds])
        uncancelled = (left_over - CANCELLED * sizes @ abs(self._variables[:, has_no_bounds])).maximum(0).sum(axis=1)
        # Multipliers that cancel each other could pad their own size, so the whole row's is a yardstick too.
        wholes = abs(matrix) @ units[n_chances + self.network.columns] + np.abs(levels)
        cancel = (uncancelled == 0) & (left_over @ units[has_no_bounds] <= CANCELLED * wholes)
        roundings = 4 * FLOAT64 * (abs(multipliers) @ (np.abs(region.bound) + abs(self._variables) @ units))
        margins = np.where(cancel, charges + roundings, np.inf)
        is_equality = abs(multipliers) @ (region.cone_of != EQUAL) == 0
        low = np.where(is_equality, np.minimum(levels, 0) - margins, -np.inf)
        return RewardRows(matrix, low, np.maximum(levels, 0) + margins)

    @cached_property
    def moving(self) -> Bools:
        """The columns whose next-state laws can change."""
        setting = self.network.setting
        moving = setting.laws.moving_rows()
        if moving.any() and self._has_region:
            moving = moving & ~self._constraints.held[: -len(moving)].reshape(len(moving), -1).all(axis=1)
        return moving[self.network.columns]

    @cached_property
    def region(self) -> Region:
        return self._constraints.base

    @cached_property
    def _has_region(self) -> bool:
        return len(self._constraints.stated.bound) > 0

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self.network.setting)

    @cached_property
    def _dropped(self) -> Bools:
        setting = self.network.setting
        return np.repeat(setting.homes.dropped, setting.mdp.n_actions) & setting.mdp.available.ravel()

    @cached_property
    def _variables(self) -> sparse.csr_array:
        """The region's coefficients: of the chances, the rewards, and then its helpers."""
        return sparse.hstack([self.region.matrix, self.region.helpers], format="csr")

    @cached_property
    def _roles(self) -> tuple[Floats, Bools, Bools]:
        """For each variable: its unit, whether it can move and is not in Δ, and whether its unit is no bound then."""
        setting = self.network.setting
        mdp = setting.mdp
        moving = self._dropped & setting.laws.moving_rows()
        moving[self.network.columns] = self.moving
        helpers = np.ones(self.region.helpers.shape[1], dtype=bool)
        units = np.append(coordinate_units(mdp, mdp.rewards), np.zeros(len(helpers)))
        units = completed_units(self._variables, self.region.bound, self.region.cone_of, units)
        is_loose = np.concatenate([np.repeat(moving, mdp.n_states), self._dropped & setting.laws.free_rewards, helpers])
        return units, is_loose, is_loose & (np.arange(len(units)) >= len(moving) * mdp.n_states)


def _sizes_in_dual_cones(region: Region, multipliers: sparse.csr_array) -> sparse.csr_array:
    senses = region.cone_of[multipliers.indices]
    require((multipliers.data[senses == AT_MOST] >= 0).all(), "an inequality has a negative multiplier")
    sizes = abs(multipliers)
    for row in np.unique(entry_rows(multipliers.indptr)[senses >= 0]).tolist():
        own = slice(*sizes.indptr[row : row + 2])
        sizes.data[own] = sizes_in_dual_cones(region, multipliers[[row]].toarray()[0])[sizes.indices[own]]
    return sizes
