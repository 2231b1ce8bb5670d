"""The base MDP behind some stages of a loop, as an affine function of the loop.

Some entries of the base MDP are *hidden*, since they appear nowhere in the loop: those of pairs that are not reached,
those of terminal states, and the transitions of the last stage. A hidden entry that the learner does not know is
*free*, and becomes a helper variable of the constraints.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.episodic.layout import NONE
from del_opt.episodic.problem import Episodic
from del_opt.structures.region import (
    AT_MOST,
    EQUAL,
    Region,
    coordinate_count,
    coordinates,
    reward_coordinates,
    row_coordinates,
)


@dataclass(frozen=True, eq=False)
class StageModel:
    """The base MDP of one stage, or of all if they are stationary. Coordinates are those of `Region`."""

    problem: Episodic
    pairs: Ints
    """The pairs of the loop that show this base MDP, by rising stage."""
    unknown: Bools
    """The base coordinates that the structure lets change."""

    @cached_property
    def _truth(self) -> Floats:
        mdp = self.problem.mdp
        return coordinates(mdp.dense_kernel(), mdp.rewards)

    @cached_property
    def _selection(self) -> tuple[sparse.csr_array, Bools]:
        """The matrix that picks the base coordinates from the loop's, and the mask of those that are not hidden."""
        mdp = self.problem.mdp
        loop = self.problem.loop
        layout = self.problem.layout
        paid, firsts = np.unique(layout.base_pairs[self.pairs], return_index=True)
        paying = self.pairs[firsts]
        # Only the last stage shows no row, so a base pair's first copy shows one if any does.
        moving = paying[layout.shows_row[paying]]
        next_states = layout.positions[layout.pair_next_layers[moving]]
        reached = (next_states != NONE).ravel()
        of_rows = row_coordinates(mdp, layout.base_pairs[moving])
        in_loop = (moving[:, None] * loop.n_states + next_states).ravel()

        rows = np.concatenate([of_rows[reached], reward_coordinates(mdp, paid)])
        columns = np.concatenate([in_loop[reached], reward_coordinates(loop, paying)])
        entries = np.ones(len(rows))
        entries[: np.count_nonzero(reached)] /= layout.row_weight
        shown = np.zeros(coordinate_count(mdp), dtype=bool)
        shown[of_rows] = True
        shown[rows] = True
        return sparse.csr_array((entries, (rows, columns)), (len(shown), coordinate_count(loop))), shown

    @property
    def shown(self) -> Bools:
        return self._selection[1]

    @cached_property
    def free(self) -> Bools:
        """The hidden coordinates that may be anything."""
        return self.unknown & ~self.shown

    def read(self, x: Floats) -> Floats:
        """The base coordinates behind the loop's `x`, with those of φ where they are hidden."""
        return np.where(self.shown, self._selection[0] @ x, self._truth)

    def arrays(self, x: Floats) -> tuple[Floats, Floats]:
        """The same as rows and means."""
        mdp = self.problem.mdp
        rows, means = np.split(self.read(x), [-mdp.available.size])
        return rows.reshape(-1, mdp.n_states), means

    def frees(self, region: Region) -> bool:
        """Whether the region involves a free coordinate."""
        return bool(self.free[region.matrix.indices].any())

    def on_loop(self, region: Region) -> Region:
        """The region of the loops whose base MDP can be completed to one in `region`."""
        region = region.tidied()
        helped = self._helped(region)
        if len(helped):
            region = Region.intersection([region, self._ranges(helped)])

        # A hidden coordinate is offset + unit · helper.
        model = self.problem.mdp.reward_model
        is_reward = helped >= len(self._truth) - self.problem.mdp.available.size
        units = np.where(is_reward, model.scale, 1.0)
        offsets = np.where(self.shown, 0.0, self._truth)
        offsets[helped] = np.where(is_reward, model.low if model.bounded else offsets[helped], 0.0)
        caps = np.where(is_reward, model.unit / model.scale if model.bounded else np.inf, 1.0)
        helpers = region.matrix[:, helped] @ sparse.diags_array(units)
        return Region(
            matrix=sparse.csr_array(region.matrix @ self._selection[0]),
            helpers=sparse.hstack([region.helpers, helpers], format="csr"),
            bound=region.bound - region.matrix @ offsets,
            cone_of=region.cone_of,
            cones=region.cones,
            helper_cap=np.concatenate([region.helper_cap, caps]),
            helper_start=np.concatenate([region.helper_start, (self._truth - offsets)[helped] / units]),
        )

    def _helped(self, region: Region) -> Ints:
        """The free coordinates that the region involves, with the rest of their rows."""
        mdp = self.problem.mdp
        touched = np.zeros(len(self.free), dtype=bool)
        touched[region.matrix.indices] = True
        of_rows = (touched & self.free)[: -mdp.available.size].reshape(-1, mdp.n_states)
        touched[: of_rows.size] = of_rows.any(axis=1).repeat(mdp.n_states)
        return np.flatnonzero(touched & self.free)

    def _ranges(self, helped: Ints) -> Region:
        """The constraints that hidden rows are probability laws, and that hidden rewards are in range."""
        mdp = self.problem.mdp
        count = len(self._truth)
        chances, rewards = np.split(helped, [np.searchsorted(helped, count - mdp.available.size)])
        pairs, owners = np.unique(chances // mdp.n_states, return_inverse=True)
        sums = sparse.csr_array((np.ones(len(chances)), (owners, chances)), (len(pairs), count))
        picks = sparse.eye_array(count, format="csr")
        model = mdp.reward_model
        parts = [
            Region.linear(sums, EQUAL, sums @ self._truth),
            Region.linear(-picks[chances], AT_MOST),
            Region.linear(picks[rewards] / model.scale, AT_MOST, model.high / model.scale),
            Region.linear(-picks[rewards] / model.scale, AT_MOST, -model.low / model.scale),
        ]
        return Region.intersection(parts).tidied()
