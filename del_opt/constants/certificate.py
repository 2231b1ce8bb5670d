"""The evidence for a bracket on K_Φ, and its file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, finite, integer, number, read_only
from del_opt.errors import InputError
from del_opt.files.dicts import mdp_from_dict, mdp_to_dict, structure_from_dict, structure_to_dict
from del_opt.files.documents import FilePath, check_format, check_keys, located, read_json, write_json
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure

FORMAT = "del_opt.certificate"
VERSION = 1
_KEYS = ("format", "version", "lower", "upper", "tie_tol", "rates", "witnesses", "structure", "model")
_WITNESS_KEYS = ("lifted", "weight", "pairs", "rows", "means")


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """The claim `lower` ≤ K_Φ(`mdp`) ≤ `upper`, with all that `verify` needs to check it.

    Attributes:
        mdp: φ.
        structure: Φ; None when loaded from a file that could not hold it, as for `Convex`.
        tie_tol: gaps at or below this were taken as ties.
        lower, upper: the two ends.
        rates: feasible rates as (S, A), with 0 at optimal pairs. They prove `upper`.
        witnesses: confusing MDPs, whose weights prove `lower`.
    """

    mdp: MDP
    structure: Structure | None
    tie_tol: float
    lower: float
    upper: float
    rates: Floats
    witnesses: tuple[Witness, ...]

    def save(self, path: FilePath) -> None:
        """Write it as JSON. A structure that is code is left out, and must be handed to `verify`."""
        try:
            structure = None if self.structure is None else structure_to_dict(self.structure)
        except InputError:
            structure = None
        document = {
            "format": FORMAT,
            "version": VERSION,
            "lower": self.lower,
            "upper": self.upper if np.isfinite(self.upper) else None,
            "tie_tol": self.tie_tol,
            "rates": self.rates,
            "witnesses": [{key: getattr(witness, key) for key in _WITNESS_KEYS} for witness in self.witnesses],
            "structure": structure,
            "model": mdp_to_dict(self.mdp),
        }
        write_json(path, document)

    @classmethod
    def load(cls, path: FilePath) -> "Certificate":
        """The certificate in a file that `save` wrote. It is read, and not verified."""
        document = read_json(path)
        with located(path):
            check_format(document, FORMAT, VERSION)
            check_keys(document, _KEYS, what="the certificate")
            mdp = mdp_from_dict(document["model"])
            if not isinstance(document["witnesses"], list):
                raise InputError('"witnesses" must be a list')
            return cls(
                mdp,
                None if document["structure"] is None else structure_from_dict(document["structure"]),
                number(document["tie_tol"], '"tie_tol"', least=0),
                number(document["lower"], '"lower"'),
                np.inf if document["upper"] is None else number(document["upper"], '"upper"'),
                _shaped(document["rates"], '"rates"', mdp.available.shape),
                tuple(_witness(each, f"witness {at}", mdp) for at, each in enumerate(document["witnesses"])),
            )

    def __repr__(self) -> str:
        return f"<Certificate: {self.lower:.7g} <= K <= {self.upper:.7g}, {len(self.witnesses)} witnesses>"


def certificate_of(question: Question, witnesses: tuple[Witness, ...], upper: float, rates: Floats) -> Certificate:
    """The certificate, with each weight shrunk by as much as the pairs that it changes are overloaded."""
    overloads = np.ones(len(question.gaps))
    overloads[question.suboptimal] = loads(question, witnesses)
    witnesses = tuple(replace(each, weight=each.weight / overloads[each.pairs].max(initial=1)) for each in witnesses)
    lower = min(upper, sum(witness.weight for witness in witnesses))
    rates = read_only(np.where(question.plan.suboptimal, rates, 0))
    return Certificate(question.mdp, question.stated, question.plan.tie_tol, float(lower), upper, rates, witnesses)


def loads(question: Question, witnesses: tuple[Witness, ...]) -> Floats:
    """Σ weight·KL / δ at each suboptimal pair. The weights are feasible duals if none exceeds 1."""
    totals = np.zeros(len(question.gaps))
    for witness in witnesses:
        totals[witness.pairs] += witness.weight * witness.divergences(question.mdp)
    return totals[question.suboptimal] / question.targets.least_gaps[question.suboptimal]


def _shaped(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    array = finite(values, name)
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def _witness(document: Any, name: str, mdp: MDP) -> Witness:
    check_keys(document, _WITNESS_KEYS, what=name)
    with located(name):
        if not isinstance(document["pairs"], list) or not document["pairs"]:
            raise InputError('"pairs" must be a list of one or more indices')
        lifted = integer(document["lifted"], "a pair", least=0)
        pairs = [integer(pair, "a pair", least=0) for pair in document["pairs"]]
        if max(lifted, *pairs) >= mdp.available.size:
            raise InputError(f"the model has no pair {max(lifted, *pairs)}")
        rows = _shaped(document["rows"], '"rows"', (len(pairs), mdp.n_states))
        means = _shaped(document["means"], '"means"', (len(pairs),))
        return Witness(lifted, np.array(pairs), rows, means, number(document["weight"], '"weight"'))
