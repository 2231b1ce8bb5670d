"""Many witnesses as a few arrays, so that the work on them follows their non-zeros."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.divergences.held_rows import MOST_DENSE, Entries, row_divergences
from del_opt.divergences.laws import joint_divergences
from del_opt.divergences.witness import Witness
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes

_LAWS_AT_ONCE = 4_000  # Their rows may be long.


@dataclass(frozen=True, eq=False)
class WitnessTable(Sequence[Witness]):
    """Witnesses with no policy, θ or observations. They become objects only if one is asked for.

    A *law* is one changed pair of one witness, and the laws are listed by witness.
    """

    lifted: Ints
    starts: Ints
    """Witness c has the laws starts[c]:starts[c + 1]."""
    pairs: Ints
    rows: sparse.csr_array
    means: Floats
    outcomes: Outcomes | None = None
    weights: Floats | float = 0.0

    @classmethod
    def of(cls, witnesses: Sequence[Witness]) -> "WitnessTable":
        """Of one or more witnesses, all with `outcomes` or all without."""
        if isinstance(witnesses, WitnessTable):
            return witnesses
        outcomes = None
        if laws := [each.outcomes for each in witnesses if each.outcomes is not None]:
            indptrs, *columns = zip(*laws, strict=True)
            counts = np.concatenate([indptr[1:] - indptr[:-1] for indptr in indptrs])
            outcomes = Outcomes(np.append(0, np.cumsum(counts)), *map(np.concatenate, columns))
        return cls(
            lifted=np.array([each.lifted for each in witnesses]),
            starts=np.cumsum([0, *(len(each.pairs) for each in witnesses)]),
            pairs=np.concatenate([each.pairs for each in witnesses]),
            rows=Entries.stacked([Entries.of(each._held) for each in witnesses]).array(),
            means=np.concatenate([each.means for each in witnesses]),
            outcomes=outcomes,
            weights=weights_of(witnesses),
        )

    @classmethod
    def of_outcomes(cls, lifted: Ints, starts: Ints, pairs: Ints, outcomes: Outcomes, n_states: int) -> "WitnessTable":
        rows = Entries.of(outcomes.kernel(n_states)).array()
        return cls(lifted, starts, pairs, rows, outcomes.mean_rewards(), outcomes)

    def __len__(self) -> int:
        return len(self.lifted)

    def __getitem__(self, at: Any) -> Any:
        return self._objects[at]

    def __iter__(self) -> Iterator[Witness]:
        return iter(self._objects)

    @cached_property
    def _objects(self) -> tuple[Witness, ...]:
        count = len(self)
        spans = [slice(*ends) for ends in pairwise(self.starts.tolist())]
        columns = (
            self.lifted.tolist(),
            [self.pairs[span] for span in spans],
            self._rows_in(spans),
            [self.means[span] for span in spans],
            weights_of(self).tolist(),
            [None] * count,
            [None] * count if self.outcomes is None else [_laws_in(self.outcomes, span) for span in spans],
        )
        return tuple(map(Witness, *columns))

    def _rows_in(self, spans: list[slice]) -> list:
        rows = self.rows
        if rows.shape[0] * rows.shape[1] <= MOST_DENSE:
            dense = rows.toarray()
            return [dense[span] for span in spans]
        counts, states, chances, n_states = Entries(np.diff(rows.indptr), rows.indices, rows.data, rows.shape[1])
        ends = pairwise(rows.indptr[self.starts].tolist())
        return [
            Entries(counts[span], states[start:stop], chances[start:stop], n_states)
            for span, (start, stop) in zip(spans, ends, strict=True)
        ]

    @cached_property
    def owners(self) -> Ints:
        """The witness of each law."""
        return entry_rows(self.starts)

    def divergences(self, mdp: MDP) -> Floats:
        """KL from φ to each law. Observations are not told apart."""
        if mdp.outcomes is not None and self.outcomes is not None:
            return joint_divergences(mdp.outcomes, self.pairs, self.outcomes)
        of_means = mdp.reward_model.divergence(mdp.rewards.ravel()[self.pairs], self.means)
        return row_divergences(mdp.kernel[self.pairs], self.rows) + of_means


def weights_of(witnesses: Sequence[Witness]) -> Floats:
    if isinstance(witnesses, WitnessTable):
        return np.zeros(len(witnesses)) + witnesses.weights
    return np.array([each.weight for each in witnesses], dtype=np.float64)


def weighted(witnesses: Sequence[Witness], weights: Floats) -> Sequence[Witness]:
    """The witnesses with these weights in place of their own."""
    if isinstance(witnesses, WitnessTable):
        return replace(witnesses, weights=weights)
    return tuple(each._with(weight=weight) for each, weight in zip(witnesses, weights.tolist(), strict=True))


def with_extras(witnesses: Sequence[Witness]) -> dict[int, Witness]:
    """By position, those that have more than a table holds."""
    if isinstance(witnesses, WitnessTable):
        return {}
    return {
        at: each
        for at, each in enumerate(witnesses)
        if not (each.policy is None and each.theta is None and each.observations is None)
    }


class HeldWitnesses:
    """A dataclass field that takes a table too, and reads as a tuple."""

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        # Once a user has the objects, they are what is saved and checked.
        held = owner.__dict__["witnesses"] = tuple(owner.__dict__["witnesses"])
        return held

    def __set__(self, owner: Any, witnesses: Sequence[Witness]) -> None:
        owner.__dict__["witnesses"] = witnesses


def information_of(mdp: MDP, witnesses: Sequence[Witness]) -> sparse.csr_array:
    """The KL of each witness at each pair."""
    shape = (len(witnesses), mdp.available.size)
    if not witnesses:
        return sparse.csr_array(shape)
    may_halve = len(witnesses) > 1 and not isinstance(witnesses, WitnessTable)  # A table holds its rows already.
    if may_halve and sum(len(each.pairs) for each in witnesses) > _LAWS_AT_ONCE:
        half = len(witnesses) // 2
        return sparse.vstack([information_of(mdp, witnesses[:half]), information_of(mdp, witnesses[half:])], "csr")
    table = WitnessTable.of(witnesses)
    if any(each.observations is not None for each in with_extras(witnesses).values()):
        divergences = np.concatenate([each.divergences(mdp) for each in witnesses])
    else:
        divergences = table.divergences(mdp)
    return sparse.csr_array((divergences, table.pairs, table.starts), shape=shape)


def _laws_in(outcomes: Outcomes, span: slice) -> Outcomes:
    indptr = outcomes.indptr[span.start : span.stop + 1]
    own = slice(indptr[0], indptr[-1])
    return Outcomes(indptr - indptr[0], outcomes.next_states[own], outcomes.probabilities[own], outcomes.rewards[own])
