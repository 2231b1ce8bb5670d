"""A cut is a confusing MDP ψ with its row of the master LP, Σ η KL(ψ) ≥ 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.engine.instance import Instance
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import information_of


class CompactModel(Protocol):
    """ψ in a separator's own coordinates, such as a θ. Most are never written out, which would take far more memory."""

    def witness(self, lifted: int) -> Witness:
        """The MDP of the row that this pair names."""


@dataclass(frozen=True, eq=False)
class Cuts:
    """Each field has one entry for each cut."""

    rows: sparse.csr_array
    """The KL at each column."""
    lifted: Ints
    """The pair that names the row: the one that ψ lifts above its target, or that pays the most."""
    models: tuple[Any, ...]
    """ψ, as a `Witness` or a `CompactModel`."""

    @classmethod
    def none(cls, instance: Instance) -> "Cuts":
        return cls(sparse.csr_array((0, len(instance.columns))), np.zeros(0, int), ())

    @classmethod
    def of(cls, instance: Instance, models: Sequence[Any], rows: Sequence[Floats] | sparse.csr_array) -> "Cuts":
        """From models that each know their `lifted` pair."""
        if not sparse.issparse(rows):
            rows = sparse.csr_array(np.reshape(rows, (len(models), len(instance.columns))))
        return cls(rows, np.array([model.lifted for model in models], dtype=int), tuple(models))

    @classmethod
    def of_witnesses(cls, instance: Instance, witnesses: Sequence[Witness]) -> "Cuts":
        rows = information_of(instance.question.mdp, witnesses)[:, instance.columns]
        rows.eliminate_zeros()
        return cls.of(instance, witnesses, rows)

    def __len__(self) -> int:
        return len(self.models)

    def __add__(self, other: "Cuts") -> "Cuts":
        if not (self and other):
            return self or other
        rows = sparse.vstack([self.rows, other.rows], format="csr")
        return Cuts(rows, np.append(self.lifted, other.lifted), self.models + other.models)

    def at(self, places: Ints) -> "Cuts":
        return Cuts(self.rows[places], self.lifted[places], tuple(self.models[place] for place in places.tolist()))

    def witness(self, row: int) -> Witness:
        model: Witness | CompactModel = self.models[row]
        return model if isinstance(model, Witness) else model.witness(int(self.lifted[row]))

    def witnesses(self) -> tuple[Witness, ...]:
        return tuple(map(self.witness, range(len(self))))
