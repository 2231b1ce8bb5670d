"""MDPs and structures as plain dicts, and back. JSON and NPZ files both hold these dicts."""

from collections.abc import Callable
from dataclasses import MISSING, fields
from reprlib import repr as brief
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import entry_rows, finite, integer, number
from del_opt.episodic.problem import Episodic
from del_opt.episodic.reduction import Posed, posed
from del_opt.errors import InputError
from del_opt.files.documents import bare_name, check_keys, located, plain, suggestion
from del_opt.files.restart_notes import notes_tell_of_restarts
from del_opt.model.mdp import MDP, Rescaled, annotated, outcome_columns, with_rescaled
from del_opt.model.outcomes import indices_below
from del_opt.model.rewards import REWARD_MODELS, RewardModel, reward_model_from, stored_name
from del_opt.model.validation import FLOAT64, precision_of, require_size
from del_opt.structures.base import Intersection, Structure
from del_opt.structures.factored import Factored
from del_opt.structures.known import KnownRewards, KnownSupport, KnownTransitions, Unstructured
from del_opt.structures.linear import LinearMixture, LinearRewards
from del_opt.structures.lipschitz import Lipschitz
from del_opt.structures.support import Support
from del_opt.structures.tied import Tied
from del_opt.structures.unions import Candidates, Unimodal

_STRUCTURES: dict[str, type] = {
    "unstructured": Unstructured,
    "known-rewards": KnownRewards,
    "known-transitions": KnownTransitions,
    "known-support": KnownSupport,
    "support": Support,
    "lipschitz": Lipschitz,
    "tied": Tied,
    "linear-rewards": LinearRewards,
    "linear-mixture": LinearMixture,
    "factored": Factored,
    "unimodal": Unimodal,
    "candidates": Candidates,
    "intersection": Intersection,
}
_OUTCOME_KEYS = ("n_states", "n_actions", "states", "actions", "next_states", "probabilities", "rewards")
_MOVE_KEYS = _OUTCOME_KEYS[:5]
_EPISODE_KEYS = ("horizon", "discount", "stationary", "terminal", "restart_state")
_OPTIONS = ("state_labels", "action_labels", "available", "precision")
MODEL_KEYS = (
    "transitions",
    "rewards",
    "outcomes",
    "reward_model",
    *_OPTIONS,
    "row_error",
    "rescaled",
    "notes",
    "restarted",
)


def mdp_fields(mdp: MDP, as_outcomes: bool = False) -> dict[str, Any]:
    """All of `mdp`, with its arrays as they are. A dense MDP that is written `as_outcomes` comes back sparse."""
    document: dict[str, Any] = {"reward_model": _typed_fields(mdp.reward_model, stored_name(mdp.reward_model))}
    for name in ("state_labels", "action_labels"):
        labels = getattr(mdp, name)
        if not isinstance(labels, range):
            document[name] = list(labels)
    if needs_precision(mdp):
        document["precision"] = mdp.precision
    if mdp.row_error:
        document["row_error"] = mdp.row_error
    if mdp._rescaled is not None:
        document["rescaled"] = mdp._rescaled._asdict()
    if mdp.notes:
        document["notes"] = list(mdp.notes)
        document["restarted"] = mdp._is_restarted
    return document | _law_fields(mdp, as_outcomes)


def _law_fields(mdp: MDP, as_outcomes: bool) -> dict[str, Any]:
    """The transitions and rewards: as dense arrays where those say all, and otherwise as a list of outcomes."""
    a_move_has_several_rewards = mdp.outcomes is not None and len(mdp.outcomes.rewards) > mdp.kernel.nnz
    if as_outcomes or mdp.is_sparse or a_move_has_several_rewards or mdp.observations is not None:
        values = (mdp.n_states, mdp.n_actions, *outcome_columns(mdp))
        seen = {} if mdp.observations is None else {"observations": mdp.observations}
        return {"outcomes": dict(zip(_OUTCOME_KEYS, values, strict=True)) | seen}
    rewards = mdp.rewards
    if mdp.outcomes is not None:
        states, actions, next_states, _, paid = outcome_columns(mdp)
        rewards = np.zeros(mdp.transitions.shape)
        rewards[states, actions, next_states] = paid
    return {"transitions": mdp.transitions, "rewards": rewards}


def needs_precision(mdp: MDP) -> bool:
    """Whether a reader might take the numbers to have another precision than `mdp.precision`."""
    stored = mdp.outcomes[2:] if mdp.outcomes else (mdp.kernel.data, mdp.rewards)
    return {mdp.precision, *map(precision_of, stored)} != {FLOAT64}


def mdp_from_dict(document: Any, *, reward_model: RewardModel | None = None) -> MDP:
    """The MDP that a dict describes. `reward_model` takes the place of the dict's own."""
    check_keys(document, (), MODEL_KEYS, what="the model")
    document = {key: value for key, value in document.items() if value is not None}
    options = {name: document.get(name) for name in _OPTIONS}
    if "reward_model" in document:
        options["reward_model"] = _reward_model_described(document["reward_model"])
    if reward_model is not None:
        options["reward_model"] = reward_model

    given = document.keys() & {"transitions", "rewards", "outcomes"}
    if given == {"outcomes"}:
        check_keys(document["outcomes"], _OUTCOME_KEYS, ["observations"], what='"outcomes"')
        mdp = MDP.from_outcomes(**document["outcomes"], **options)
    elif given == {"transitions", "rewards"}:
        mdp = MDP(document["transitions"], document["rewards"], **options)
    else:
        raise InputError(f'a model needs "transitions" and "rewards", or else "outcomes", but has {sorted(given)}')

    notes = document.get("notes", [])
    if not isinstance(notes, list) or not all(isinstance(note, str) for note in notes):
        raise InputError(f'"notes" must be a list of texts, not {brief(notes)}')
    row_error = number(document.get("row_error", 0), '"row_error"', least=0, most=1)
    if "rescaled" in document:
        mdp = with_rescaled(mdp, _rescaled_described(document["rescaled"], mdp))
    restarted = document["restarted"] if "restarted" in document else notes_tell_of_restarts(notes)
    if not isinstance(restarted, bool):
        raise InputError(f'"restarted" must be true or false, not {brief(restarted)}')
    return annotated(mdp, *notes, row_error=row_error, restarted=restarted)


def _rescaled_described(document: Any, mdp: MDP) -> Rescaled:
    check_keys(document, Rescaled._fields, what='"rescaled"')
    pairs = indices_below(document["pairs"], mdp.available.size, '"pairs"')
    return Rescaled(pairs, number(document["precision"], '"precision"', above=0))


def episode_fields(problem: Episodic) -> dict[str, Any]:
    """All of `problem` but its MDP."""
    length: dict[str, Any] = {"discount": problem.discount} if problem.horizon is None else {"horizon": problem.horizon}
    others = {"stationary": problem.stationary, "terminal": list(problem.terminal)}
    if _has_own_restarts(problem):
        length["restart_state"] = problem.restart_state
    return length | {"start": problem.start} | {key: value for key, value in others.items() if value}


def _has_own_restarts(problem: Episodic) -> bool:
    return problem.horizon is not None and problem.restart_state != problem.is_start_wide


def episodic_from_dict(document: Any, mdp: MDP, *, was_saved: bool = True) -> Episodic:
    """A problem that `was_saved` opens as it was posed. One that was typed is vetted as in Python."""
    check_keys(document, ["start"], _EPISODE_KEYS, what='"episodes"')
    with located('"episodes"'):
        given = {key: value for key, value in document.items() if value is not None or key == "start"}
        return Episodic(mdp, **given, _ends_are_meant=was_saved)


def _reward_model_described(description: Any) -> RewardModel:
    if isinstance(description, str):
        return reward_model_from(description)
    kind, arguments = _type_and_arguments(description, REWARD_MODELS, "reward_model")
    return kind(**arguments)


def structure_to_dict(structure: Structure) -> dict[str, Any]:
    """All of `structure`, in the types of JSON. One that holds code, such as `Convex`, is refused."""
    return plain(structure_fields(structure))


def structure_fields(structure: Structure) -> dict[str, Any]:
    """`structure_to_dict`, with the arrays left as they are."""
    if not isinstance(structure, Structure):
        raise InputError(f"expected a structure such as Lipschitz(...), not {brief(structure)}")
    if isinstance(structure, Posed):
        problem = structure.problem
        stated = structure_fields(structure.stated)
        return {"type": "loop", "model": mdp_fields(problem.mdp), "episodes": episode_fields(problem), "of": stated}
    if type(structure) not in _STRUCTURES.values():
        raise InputError(f"{structure.name} cannot be written in a file, since it is code; keep it in a script")
    name = next(name for name, kind in _STRUCTURES.items() if type(structure) is kind)
    if isinstance(structure, Support):
        return {"type": name, "mask": _listed_moves(structure.mask)}
    document = _typed_fields(structure, name)
    if isinstance(structure, Intersection):
        document["parts"] = [structure_fields(part) for part in structure.parts]
    if isinstance(structure, Candidates):
        document["models"] = [mdp_fields(model) for model in structure.models]
    return document


def structure_from_dict(document: Any) -> Structure:
    if isinstance(document, dict) and isinstance(document.get("type"), str) and document["type"] == "loop":
        check_keys(document, ["type", "model", "episodes", "of"], what="the type 'loop'")
        problem = episodic_from_dict(document["episodes"], mdp_from_dict(document["model"]))
        return posed(problem, structure_from_dict(document["of"]))[1]
    kind, arguments = _type_and_arguments(document, _STRUCTURES, "a structure")
    if isinstance(arguments.get("mask"), dict):
        arguments["mask"] = _mask_of(arguments["mask"])
    if "parts" in arguments:
        arguments["parts"] = _read_each(arguments["parts"], "parts", structure_from_dict)
    if "models" in arguments:
        arguments["models"] = _read_each(arguments["models"], "models", mdp_from_dict)
    return kind(**arguments)


def _listed_moves(mask: sparse.csr_array) -> dict[str, Any]:
    n_pairs, n_states = mask.shape
    n_actions = n_pairs // n_states
    values = (n_states, n_actions, *np.divmod(entry_rows(mask.indptr), n_actions), mask.indices)
    return dict(zip(_MOVE_KEYS, values, strict=True))


def _mask_of(moves: dict[str, Any]) -> sparse.coo_array:
    check_keys(moves, _MOVE_KEYS, what='"mask"')
    n_states = integer(moves["n_states"], "n_states")
    n_actions = integer(moves["n_actions"], "n_actions")
    require_size(n_states, n_actions)
    sizes = {"states": n_states, "actions": n_actions, "next_states": n_states}
    states, actions, next_states = (indices_below(finite(moves[key], key), size, key) for key, size in sizes.items())
    if states.ndim != 1 or not states.shape == actions.shape == next_states.shape:
        raise InputError('"states", "actions" and "next_states" must be lists of one length')
    places = (states * n_actions + actions, next_states)
    return sparse.coo_array((np.ones(len(states), dtype=bool), places), (n_states * n_actions, n_states))


def _read_each(items: Any, key: str, read: Callable[[Any], Any]) -> list[Any]:
    if not isinstance(items, list):
        raise InputError(f'"{key}" must be a list, not {brief(items)}')
    found = []
    for position, item in enumerate(items):
        with located(f"{key}[{position}]"):
            found.append(read(item))
    return found


def _typed_fields(value: Any, name: str) -> dict[str, Any]:
    arguments = {field.name: getattr(value, field.name) for field in fields(value)}
    return {"type": name} | {key: argument for key, argument in arguments.items() if argument is not None}


def _type_and_arguments(document: Any, types: dict[str, type], what: str) -> tuple[type, dict[str, Any]]:
    """The dataclass that the key "type" names, and the other keys, checked against its fields."""
    name = document.get("type") if isinstance(document, dict) else None
    if not isinstance(name, str):
        raise InputError(f'{what} must be an object with a "type" ({", ".join(types)}), not {brief(document)}')
    name = next((known for known in types if bare_name(known) == bare_name(name)), name)
    if name not in types:
        raise InputError(f"{what} has the unknown type {brief(name)}; {suggestion(name, types)}")
    required = [field.name for field in fields(types[name]) if field.default is MISSING]
    optional = [field.name for field in fields(types[name]) if field.default is not MISSING]
    check_keys(document, ["type", *required], optional, what=f"the type {name!r}")
    return types[name], {key: value for key, value in document.items() if key != "type"}
