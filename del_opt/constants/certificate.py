"""The evidence for a bracket on K_Φ, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, entry_rows, read_only
from del_opt.constants.figures import outwards
from del_opt.constants.proofs.forms import FlowProof
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import HeldWitnesses, information_of, weighted, weights_of
from del_opt.episodic.problem import Episodic
from del_opt.files.documents import FilePath
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """The claim `lower` ≤ K_Φ(`mdp`) ≤ `upper`, with all that `verify` needs to check it.

    Attributes:
        mdp: φ.
        structure: Φ; None when loaded from a file that could not hold it, as for `Convex`.
        tie_tol: gaps at or below this were taken as ties.
        lower, upper: the two ends.
        rates: feasible rates as (S, A), with 0 at the pairs that optimal play uses for ever. They prove `upper`.
        witnesses: a tuple of confusing MDPs, whose weights prove `lower`.
        flow: where optimal play leaves some states behind, the rest of the proof of both ends; otherwise None.
        problem: the `Episodic` whose loop `mdp` is, or None.
    """

    mdp: MDP
    structure: Structure | None
    tie_tol: float
    lower: float
    upper: float
    rates: Floats
    witnesses: Sequence[Witness]
    flow: FlowProof | None = None
    problem: Episodic | None = None

    @property
    def _held(self) -> Sequence[Witness]:
        """`witnesses`, which may still be a table."""
        return self.__dict__["witnesses"]

    def save(self, path: FilePath) -> None:
        """Write it as JSON. A structure that is code is left out, and must be handed to `verify`."""
        from del_opt.constants.certificate_files import write_certificate

        write_certificate(self, path)

    @classmethod
    def load(cls, path: FilePath) -> "Certificate":
        """The certificate in a file that `save` wrote. It is read, and not verified."""
        from del_opt.constants.certificate_files import read_fields

        return cls(**read_fields(path))

    def __repr__(self) -> str:
        return f"<Certificate: {outwards(self.lower, self.upper)}, {len(self._held)} witnesses>"


Certificate.witnesses = HeldWitnesses()  # type: ignore[assignment]


def certificate_of(question: Question, witnesses: Sequence[Witness], upper: float, rates: Floats) -> Certificate:
    """The certificate, with each weight shrunk by as much as the pairs that it changes are overloaded."""
    information = information_of(question.mdp, witnesses)
    weights = weights_of(witnesses)
    overloads = np.ones(len(question.gaps))
    overloads[question.suboptimal] = loads(question, information, weights)
    worst = np.ones(len(witnesses))
    np.maximum.at(worst, entry_rows(information.indptr), overloads[information.indices])
    witnesses = weighted(witnesses, weights / worst)
    lower = min(upper, weights_of(witnesses).sum())
    rates = read_only(np.where(question.plan.suboptimal, rates, 0))
    return Certificate(question.mdp, question.stated, question.plan.tie_tol, float(lower), upper, rates, witnesses)


def loads(question: Question, information: sparse.csr_array, weights: Floats) -> Floats:
    """Σ weight·KL / δ at each suboptimal pair. The weights are feasible duals if none exceeds 1."""
    return (information.T @ weights)[question.suboptimal] / question.targets.least_gaps[question.suboptimal]
