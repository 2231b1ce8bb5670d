"""A certificate's witnesses in JSON: as a list with dense rows, or as a table of columns with sparse ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, entry_rows, integer, number
from del_opt._support.size_limits import require_within
from del_opt.divergences.held_rows import MOST_DENSE, Entries
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import WitnessTable, weighted, weights_of, with_extras
from del_opt.errors import InputError
from del_opt.files.documents import check_keys, located
from del_opt.files.lists import indices, listed, shaped, sparse_rows
from del_opt.model.mdp import MDP
from del_opt.model.observations import observation_labels
from del_opt.model.outcomes import Outcomes

FINEST_CHANGE = 2.0**-48
"""A row that differs from that of φ by multiples of this is written as those differences."""

_WITNESS_KEYS = ("lifted", "weight", "pairs")
_OPTIONAL_KEYS = ("policy", "theta")
_ROW_KEYS = ("counts", "next_states", "probabilities")
_OUTCOME_KEYS = (*_ROW_KEYS, "rewards")
_TABLE_KEYS = ("lifted", "weights", "sizes", "pairs", "counts", "next_states", "probabilities")
_EXTRA_KEYS = ("policy", "theta", "observations")


def needs_table(witnesses: Sequence[Witness], mdp: MDP) -> bool:
    if len(witnesses) * mdp.n_states > MOST_DENSE:
        return True
    return sum(len(each.pairs) for each in witnesses) * mdp.n_states > MOST_DENSE


def table_document(witnesses: Sequence[Witness], mdp: MDP) -> dict[str, Any]:
    table = WitnessTable.of(witnesses)
    if table.outcomes is None:
        rows, changes = _rows_or_changes(table.rows, mdp.kernel[table.pairs])
        laws: dict[str, Any] = {"next_states": rows.indices, "probabilities": rows.data, "means": table.means}
        if not np.diff(rows.indptr).all():
            laws["changes"] = dict(
                zip(_ROW_KEYS, (np.diff(changes.indptr), changes.indices, changes.data), strict=True)
            )
        counts = np.diff(rows.indptr)
    else:
        laws = dict(zip(_OUTCOME_KEYS[1:], table.outcomes[1:], strict=True))
        counts = np.diff(table.outcomes.indptr)
    extras = [
        {"witness": at} | {key: getattr(each, key) for key in _EXTRA_KEYS if getattr(each, key) is not None}
        for at, each in with_extras(witnesses).items()
    ]
    return {
        "lifted": table.lifted,
        "weights": weights_of(table),
        "sizes": np.diff(table.starts),
        "pairs": table.pairs,
        "counts": counts,
        **laws,
        "extras": extras,
    }


def _rows_or_changes(rows: sparse.csr_array, old: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Each row is in one of the two. It is its change from φ's row, if that is a short number that gives every bit."""
    changes = rows - old
    changes.data = np.round(changes.data / FINEST_CHANGE) * FINEST_CHANGE
    is_whole = np.diff((old + changes != rows).indptr) > 0
    return _only(is_whole, rows), _only(~is_whole, changes)


def _only(chosen: Bools, rows: sparse.csr_array) -> sparse.csr_array:
    """The same shape, with the other rows empty."""
    kept = rows.copy()
    kept.data[~chosen[entry_rows(kept.indptr)]] = 0
    kept.eliminate_zeros()
    return kept


def witness_document(witness: Witness) -> dict[str, Any]:
    document = {key: getattr(witness, key) for key in _WITNESS_KEYS}
    if witness.outcomes is None:
        document |= {"rows": witness.rows, "means": witness.means}
    else:
        columns = (np.diff(witness.outcomes.indptr), *witness.outcomes[1:])
        document["outcomes"] = dict(zip(_OUTCOME_KEYS, columns, strict=True))
        if witness.observations is not None:
            document["outcomes"]["observations"] = witness.observations
    return document | {key: getattr(witness, key) for key in _OPTIONAL_KEYS if getattr(witness, key) is not None}


def read_witnesses(document: Any, mdp: MDP) -> Sequence[Witness]:
    if isinstance(document, list):
        return tuple(_witness(each, f"witness {at}", mdp) for at, each in enumerate(document))
    if not isinstance(document, dict):
        raise InputError('"witnesses" must be a list, or a table of columns')
    paid, optional = ("rewards", []) if mdp.reward_model.is_joint else ("means", ["changes"])
    check_keys(document, [*_TABLE_KEYS, paid, "extras"], optional, what='"witnesses"')
    with located('"witnesses"'):
        weights = listed(document["weights"], '"weights"')
        table = weighted(_table(document, len(weights), mdp), weights)
        if not isinstance(document["extras"], list):
            raise InputError('"extras" must be a list')
        if not document["extras"]:
            return table
        witnesses = list(table)
        previous = -1
        for extra in document["extras"]:
            check_keys(extra, ["witness"], _EXTRA_KEYS, what='an entry of "extras"')
            at = previous = integer(extra["witness"], 'the next "witness" in "extras"', least=previous + 1)
            if at >= len(witnesses):
                raise InputError(f"there is no witness {at}")
            witnesses[at] = _with_extras(witnesses[at], extra, extra.get("observations"), mdp)
        return tuple(witnesses)


def _table(document: dict[str, Any], count: int, mdp: MDP) -> WitnessTable:
    lifted = indices(document["lifted"], '"lifted"', count, mdp.available.size)
    sizes = indices(document["sizes"], '"sizes"', count, 2**31)
    if not sizes.all():
        raise InputError('"sizes" must be positive')
    starts = np.append(0, np.cumsum(sizes))
    n_laws = int(starts[-1])
    pairs = indices(document["pairs"], '"pairs"', n_laws, mdp.available.size)
    if mdp.reward_model.is_joint:
        outcomes = _outcomes({key: document[key] for key in _OUTCOME_KEYS}, n_laws, mdp.n_states)
        return WitnessTable.of_outcomes(lifted, starts, pairs, outcomes, mdp.n_states)
    rows = _rows(document, n_laws, mdp.n_states)
    if "changes" in document:
        check_keys(document["changes"], _ROW_KEYS, what='"changes"')
        require_within("dense_entries", int(np.diff(mdp.kernel.indptr)[pairs].sum()))
        with located('"changes"'):
            changes = _rows(document["changes"], n_laws, mdp.n_states)
        is_whole = np.diff(rows.indptr) > 0
        if np.diff(changes.indptr)[is_whole].any():
            raise InputError('a row is given both in full and in "changes"')
        rows = rows + (_only(~is_whole, mdp.kernel[pairs]) + changes)
    return WitnessTable(lifted, starts, pairs, rows, shaped(document["means"], '"means"', (n_laws,)))


def _rows(document: dict[str, Any], n_laws: int, n_states: int) -> sparse.csr_array:
    indptr, next_states, chances = sparse_rows(document, n_laws, n_states)
    return Entries.of(sparse.csr_array((chances, next_states, indptr), shape=(n_laws, n_states))).array()


def _witness(document: Any, name: str, mdp: MDP) -> Witness:
    laws = ["outcomes"] if mdp.reward_model.is_joint else ["rows", "means"]
    check_keys(document, [*_WITNESS_KEYS, *laws], _OPTIONAL_KEYS, what=name)
    with located(name):
        if not isinstance(document["pairs"], list | np.ndarray) or not len(document["pairs"]):
            raise InputError('"pairs" must be a list of one or more indices')
        lifted = integer(document["lifted"], "a pair", least=0)
        pairs = [integer(pair, "a pair", least=0) for pair in document["pairs"]]
        if max(lifted, *pairs) >= mdp.available.size:
            raise InputError(f"the model has no pair {max(lifted, *pairs)}")
        weight = number(document["weight"], '"weight"')
        if mdp.reward_model.is_joint:
            outcomes = _outcomes(document["outcomes"], len(pairs), mdp.n_states)
            witness = Witness.of_outcomes(lifted, np.array(pairs), outcomes, mdp.n_states)._with(weight=weight)
            return _with_extras(witness, document, document["outcomes"].get("observations"), mdp)
        rows = shaped(document["rows"], '"rows"', (len(pairs), mdp.n_states))
        means = shaped(document["means"], '"means"', (len(pairs),))
        return _with_extras(Witness(lifted, np.array(pairs), rows, means, weight), document, None, mdp)


def _with_extras(witness: Witness, document: dict[str, Any], seen: Any, mdp: MDP) -> Witness:
    extras: dict[str, Any] = {}
    if document.get("policy") is not None:
        extras["policy"] = indices(document["policy"], '"policy"', mdp.n_states, mdp.n_actions)
    if document.get("theta") is not None:
        extras["theta"] = listed(document["theta"], '"theta"')
    if seen is not None:
        if witness.outcomes is None:
            raise InputError('only a witness of joint rewards has "observations"')
        extras["observations"] = observation_labels(seen, len(witness.outcomes.rewards))
    return witness._with(**extras)


def _outcomes(document: Any, n_pairs: int, n_states: int) -> Outcomes:
    check_keys(document, _OUTCOME_KEYS, ["observations"], what='"outcomes"')
    indptr, next_states, chances = sparse_rows(document, n_pairs, n_states)
    return Outcomes(indptr, next_states, chances, shaped(document["rewards"], '"rewards"', chances.shape))
