"""The evidence for a bracket on K_Φ, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass

from del_opt._support.arrays import Floats
from del_opt._support.digits import Bounds
from del_opt.constants.proofs.forms import FlowProof
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.samples.forms import SampleProof
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import HeldWitnesses
from del_opt.episodic.problem import Episodic
from del_opt.files.documents import FilePath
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
        multipliers: what makes the check of `upper` pure arithmetic. With None, as from a file before version 6,
            `verify` has the solvers suggest them.
        samples: if the claim is on T* in place of K, its discount, its sampling and the rest of its proof; else None.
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
    multipliers: Multipliers | None = None
    samples: SampleProof | None = None

    @property
    def _held(self) -> Sequence[Witness]:
        """`witnesses`, which may still be a table."""
        return self.__dict__["witnesses"]

    def save(self, path: FilePath) -> None:
        """Write it as JSON. A structure that is code is left out, and must be handed to `verify`."""
        from del_opt.constants.proofs.certificate_files import write_certificate

        write_certificate(self, path)

    @classmethod
    def load(cls, path: FilePath) -> "Certificate":
        """The certificate in a file that `save` wrote. It is read, and not verified."""
        from del_opt.constants.proofs.certificate_files import read_fields

        return cls(**read_fields(path))

    @property
    def _bracket(self) -> str:
        return Bounds(self.lower, self.upper).around("K" if self.samples is None else "T*")

    def __repr__(self) -> str:
        return f"<Certificate: {self._bracket}, {len(self._held)} witnesses>"


Certificate.witnesses = HeldWitnesses()  # type: ignore[assignment]
