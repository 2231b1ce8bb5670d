"""A certificate as JSON.

Version 2 adds `flow`, and a witness's `policy` and `outcomes`, to version 1. Version 3 adds `episodes`, what version 2
of a model adds, and a witness's `theta` and `observations`. Version 4 adds a table of witnesses, `moves` and `shares`.
Version 5 adds what version 3 of a model adds, and the restart state of a horizon.
Version 6 adds `multipliers`, `affine`, `roots`, `samples`, packed arrays, a table's `changes` and a model's
`restarted`, and calls a tree's `door` its `exit_pair`.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from del_opt._support.arrays import entry_rows, finite, integer, number
from del_opt.constants.proofs.forms import (
    AffinePotential,
    BoxEntry,
    BoxTree,
    ChoiceSplit,
    Enumeration,
    FlowProof,
    MassSplit,
    NoGain,
    OnePotential,
    RootPotentials,
    ShareTree,
    ShareTrees,
    UpperProof,
)
from del_opt.constants.proofs.multiplier_files import read_record, record_document
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.samples.forms import SampleProof
from del_opt.constants.proofs.witness_files import needs_table, read_witnesses, table_document, witness_document
from del_opt.divergences.held_rows import MOST_DENSE
from del_opt.episodic.reduction import Posed, posed, problem_behind
from del_opt.errors import InputError
from del_opt.files.dicts import (
    episode_fields,
    episodic_from_dict,
    mdp_fields,
    mdp_from_dict,
    structure_from_dict,
    structure_to_dict,
)
from del_opt.files.documents import FilePath, check_format, check_keys, located, read_json, write_json
from del_opt.files.lists import indices, listed, shaped, sparse_rows
from del_opt.files.packing import packed, unpack
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import indices_below

if TYPE_CHECKING:
    from del_opt.constants.proofs.certificate import Certificate

FORMAT = "del_opt.certificate"
VERSION = 6
_KEYS = ("format", "version", "lower", "upper", "tie_tol", "rates", "witnesses", "structure", "model")
_MOVE_KEYS = ("n_actions", "counts", "next_states", "probabilities", "means")


def write_certificate(certificate: "Certificate", path: FilePath) -> None:
    problem = certificate.problem or problem_behind(certificate.structure)
    mdp = certificate.mdp if problem is None else problem.mdp
    stated = certificate.structure.stated if isinstance(certificate.structure, Posed) else certificate.structure
    try:
        structure = None if stated is None else structure_to_dict(stated)
    except InputError:
        structure = None
    witnesses = certificate._held
    in_table = needs_table(witnesses, certificate.mdp)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "lower": certificate.lower,
        "upper": certificate.upper if np.isfinite(certificate.upper) else None,
        "tie_tol": certificate.tie_tol,
        "rates": certificate.rates,
        "witnesses": table_document(witnesses, certificate.mdp) if in_table else list(map(witness_document, witnesses)),
        "structure": structure,
        "model": _model_document(mdp),
    }
    if problem is not None:
        document["episodes"] = episode_fields(problem)
    if certificate.flow is not None:
        document["flow"] = {"duals": certificate.flow.duals, **_upper_document(certificate.flow.upper)}
    if certificate.multipliers is not None:
        document["multipliers"] = record_document(certificate.multipliers)
    if certificate.samples is not None:
        document["samples"] = record_document(certificate.samples)
    write_json(path, packed(document))


def _model_document(mdp: MDP) -> dict[str, Any]:
    """Most of the time goes into the digits of numbers, so a large sparse model lists each mean reward only once."""
    kernel = mdp.kernel
    is_mostly_zeros = mdp.available.size * mdp.n_states > MOST_DENSE + 5 * kernel.nnz
    document = mdp_fields(mdp, as_outcomes=is_mostly_zeros)
    if is_mostly_zeros and mdp.outcomes is None and mdp.observations is None:
        del document["outcomes"]
        values = (mdp.n_actions, np.diff(kernel.indptr), kernel.indices, kernel.data, mdp.rewards.ravel())
        document["moves"] = dict(zip(_MOVE_KEYS, values, strict=True))
    return document


def _model(document: Any) -> MDP:
    if not (isinstance(document, dict) and "moves" in document and "outcomes" not in document):
        return mdp_from_dict(document)
    moves = document.pop("moves")
    check_keys(moves, _MOVE_KEYS, what='"moves"')
    with located('"moves"'):
        n_actions = integer(moves["n_actions"], '"n_actions"')
        means = listed(moves["means"], '"means"')
        n_states, left_over = divmod(len(means), n_actions)
        if left_over or not n_states:
            raise InputError(f'"means" must have {n_actions} numbers for each state')
        indptr, next_states, chances = sparse_rows(moves, len(means), n_states)
    pairs = entry_rows(indptr)
    outcomes = {
        "n_states": n_states,
        "n_actions": n_actions,
        "states": pairs // n_actions,
        "actions": pairs % n_actions,
        "next_states": next_states,
        "probabilities": chances,
        "rewards": means[pairs],
    }
    return mdp_from_dict(document | {"outcomes": outcomes})


def _upper_document(proof: UpperProof | None) -> dict[str, Any]:
    if isinstance(proof, OnePotential):
        return {"potential": proof.potential}
    if isinstance(proof, AffinePotential):
        return {"affine": record_document(proof)}
    if isinstance(proof, BoxTree):
        return {"boxes": [entry._asdict() if isinstance(entry, tuple) else entry for entry in proof.entries]}
    if isinstance(proof, RootPotentials):
        return {"roots": proof._asdict()}
    if isinstance(proof, ShareTrees):
        return {"shares": [_share_document(tree) for tree in proof.trees]}
    return {} if proof is None else {"members": True}


def _share_document(tree: ShareTree) -> dict[str, Any]:
    is_split = tree.pairs >= 0
    kinds = np.where(is_split, 1 + tree.of_parts, 0)
    return {"exit_pair": tree.exit_pair, "kinds": kinds, "pairs": tree.pairs[is_split], "values": tree.values[is_split]}


@np.errstate(all="ignore")  # Numbers that overflow are for `verify` to refuse.
def read_fields(path: FilePath) -> dict[str, Any]:
    """The arguments of `Certificate`."""
    document = read_json(path)
    with located(path):
        check_format(document, FORMAT, VERSION)
        check_keys(document, _KEYS, ["flow", "episodes", "multipliers", "samples"], what="the certificate")
        unpack(document)
        mdp = _model(document["model"])
        structure = None if document["structure"] is None else structure_from_dict(document["structure"])
        problem = None
        if document.get("episodes") is not None:
            problem = episodic_from_dict(document["episodes"], mdp)
            if document["version"] < 5:
                problem = replace(problem, restart_state=False)
            mdp = problem.loop
            structure = None if structure is None else posed(problem, structure)[1]
        return {
            "mdp": mdp,
            "structure": structure,
            "problem": problem,
            "tie_tol": number(document["tie_tol"], '"tie_tol"', least=0),
            "lower": number(document["lower"], '"lower"'),
            "upper": np.inf if document["upper"] is None else number(document["upper"], '"upper"'),
            "rates": shaped(document["rates"], '"rates"', mdp.available.shape),
            "witnesses": read_witnesses(document["witnesses"], mdp),
            "flow": None if document.get("flow") is None else _flow(document["flow"], document["version"]),
            "multipliers": read_record(document.get("multipliers"), Multipliers | None, '"multipliers"'),
            "samples": read_record(document.get("samples"), SampleProof | None, '"samples"'),
        }


def _flow(document: Any, version: int) -> FlowProof:
    check_keys(document, ["duals"], ["potential", "affine", "boxes", "roots", "members", "shares"], what='"flow"')
    with located('"flow"'):
        if len(document) > 2:
            raise InputError('give only one of "potential", "affine", "boxes", "roots", "members" and "shares"')
        upper: UpperProof | None = None
        if "potential" in document:
            upper = OnePotential(listed(document["potential"], '"potential"'))
        elif "affine" in document:
            upper = read_record(document["affine"], AffinePotential, '"affine"')
        elif "boxes" in document:
            if not isinstance(document["boxes"], list):
                raise InputError('"boxes" must be a list')
            upper = BoxTree(tuple(map(_box_entry, document["boxes"])))
        elif "roots" in document:
            upper = _root_potentials(document["roots"])
        elif "shares" in document:
            if not isinstance(document["shares"], list):
                raise InputError('"shares" must be a list')
            upper = ShareTrees(tuple(_share_tree(each, version) for each in document["shares"]))
        elif document.get("members") is True:
            upper = Enumeration()
        return FlowProof(listed(document["duals"], '"duals"'), upper)


def _root_potentials(document: Any) -> RootPotentials:
    check_keys(document, RootPotentials._fields, what='"roots"')
    potentials = finite(document["potentials"], '"potentials"')
    if potentials.ndim != 2:
        raise InputError('"potentials" must be lists of numbers, all of one length')
    return RootPotentials(listed(document["limits"], '"limits"'), potentials)


def _share_tree(document: Any, version: int) -> ShareTree:
    key = "exit_pair" if version >= 6 else "door"
    check_keys(document, [key, "kinds", "pairs", "values"], what="a tree of shares")
    kinds = indices_below(listed(document["kinds"], '"kinds"'), 3, '"kinds"')
    count = int(np.count_nonzero(kinds))
    pairs = np.full(len(kinds), -1)
    pairs[kinds > 0] = indices(document["pairs"], '"pairs"', count, 2**31)
    values = np.zeros(len(kinds))
    values[kinds > 0] = shaped(document["values"], '"values"', (count,))
    return ShareTree(integer(document[key], f'"{key}"', least=0), pairs, kinds == 2, values)


def _box_entry(document: Any) -> BoxEntry:
    if not isinstance(document, dict):
        return listed(document, "the point of a box")
    if "potential" in document:
        check_keys(document, NoGain._fields, what="a box")
        return NoGain(listed(document["potential"], '"potential"'))
    if "pair" in document:
        check_keys(document, ChoiceSplit._fields, what="a split")
        return ChoiceSplit(integer(document["pair"], '"pair"', least=0))
    check_keys(document, MassSplit._fields, what="a split")
    return MassSplit(integer(document["group"], '"group"', least=0), number(document["mass"], '"mass"'))
