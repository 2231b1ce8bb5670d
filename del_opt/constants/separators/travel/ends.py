"""The two ends as they stand during a search, each with what proves it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.constants.proofs.forms import UpperProof
from del_opt.constants.separators.parameters.cuts import Cut as Step
from del_opt.constants.separators.stages.cuts import Cut as StageCut
from del_opt.constants.separators.travel.flows import Duals
from del_opt.constants.separators.travel.loops import Loops, witness_of
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network

Cut = Loops | Witness | Step | StageCut


@dataclass(frozen=True, eq=False)
class Lower:
    cuts: tuple[Cut, ...]
    weights: sparse.csr_array
    """A row for each of the cuts' MDPs, in their order."""
    duals: Duals

    @classmethod
    def none(cls, network: Network) -> "Lower":
        duals = Duals(np.zeros(0), np.zeros(network.n_nodes))
        return cls((), sparse.csr_array((0, len(network.columns))), duals)

    @property
    def value(self) -> float:
        return float(self.duals.weights.sum())

    def lifted(self, network: Network) -> Ints:
        """The pair that names each row."""
        pairs = [network.columns[cut.anchors] if isinstance(cut, Loops) else [cut.lifted] for cut in self.cuts]
        return np.concatenate([np.zeros(0, int), *pairs])

    def cuts_at(self, rows: list[int]) -> list[Cut]:
        """The one MDP behind each of these rows."""
        starts = np.cumsum([0, *(len(cut.anchors) if isinstance(cut, Loops) else 1 for cut in self.cuts)])
        found = []
        for row, number in zip(rows, np.searchsorted(starts, rows, side="right") - 1, strict=True):
            cut = self.cuts[number]
            found.append(cut.only(row - starts[number]) if isinstance(cut, Loops) else cut)
        return found


@dataclass(frozen=True, eq=False)
class Upper:
    value: float
    rates: Floats
    """A feasible flow that costs `value`."""
    proof: Callable[[], UpperProof | None]
    """A tree is written out only when a certificate asks for it."""

    @classmethod
    def of(cls, network: Network, rates: Floats, proof: UpperProof) -> "Upper":
        return cls(cost_of(network, rates), rates, partial(_itself, proof))

    @classmethod
    def none(cls, network: Network) -> "Upper":
        return cls(np.inf, np.zeros(len(network.columns)), partial(_itself, None))


class Ends:
    """The best of each that has been offered."""

    def __init__(self, network: Network, tol: float, report: Callable[[float, float], None]) -> None:
        self.tol = tol
        self.report = report
        self.lower = Lower.none(network)
        self.upper = Upper.none(network)

    def offer_lower(self, lower: Lower) -> None:
        if lower.value >= self.lower.value:
            self.lower = lower
        self.report(self.lower.value, self.upper.value)

    def offer_upper(self, upper: Upper) -> None:
        if upper.value < self.upper.value:
            self.upper = upper
        self.report(self.lower.value, self.upper.value)

    @property
    def closed(self) -> bool:
        return self.upper.value - self.lower.value <= self.tol * self.lower.value


def cost_of(network: Network, rates: Floats) -> float:
    """Σ η δ, with the gaps at their greatest."""
    errors = network.question.rounding.gap_errors[network.columns]
    return float(rates @ (network.gaps + errors)) * (1 + 1e-13)


def least_over_regions(network: Network, weights: sparse.csr_array, duals: Floats) -> float:
    """The lower end from any start. Play stays in one region, and pays only for the rows that lie within it."""
    if network.homes.n_regions == 1:
        return float(duals.sum())
    rows = entry_rows(weights.indptr)
    regions = network.region[network.source[weights.indices]]
    own = regions[weights.indptr[:-1]]
    lies_within = np.bincount(rows, regions != own[rows], len(duals)) == 0
    return float(np.bincount(own, duals * lies_within, network.homes.n_regions).min())


def _itself(proof: UpperProof | None) -> UpperProof | None:
    return proof


def written_out(network: Network, cut: Cut) -> Witness:
    if isinstance(cut, Loops):
        return witness_of(network, cut)
    return cut if isinstance(cut, Witness) else cut.witness(network)
