"""The whole question that a certificate is about, in words. A verdict on a claim is of no use without it."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from del_opt.constants.proofs.setting import Setting
from del_opt.episodic.problem import Episodic, base_of
from del_opt.episodic.reduction import as_stated
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure

_MOST_LISTED = 8


def statement_of(setting: Setting, stated: Structure) -> str:
    problem, structure = as_stated(setting.mdp, stated)
    mdp = base_of(problem)
    clauses = [
        " & ".join(map(with_constants, structure.as_parts())),
        f"rewards {mdp.reward_model}",
        f"on an MDP with {mdp.n_states} state(s) and {mdp.n_actions} action(s)",
        *_criterion(problem),
        *_reach(setting),
    ]
    return ", ".join(clauses)


def _criterion(problem: MDP | Episodic) -> list[str]:
    if not isinstance(problem, Episodic):
        return ["under the average reward"]
    terminal = np.flatnonzero(problem.layout.is_terminal)
    ends = [f"ending at {problem.mdp.state_names(terminal)}"] if len(terminal) else []
    return [f"with {problem.summary}", *ends]


def _reach(setting: Setting) -> list[str]:
    homes = setting.homes
    dropped = np.flatnonzero(homes.dropped)
    clauses = []
    if len(dropped):
        clauses.append(f"with the state(s) {setting.mdp.state_names(dropped)} dropped, as play cannot return to them")
    if homes.n_regions > 1:
        clauses.append(f"in {homes.n_regions} separate parts, with the lower end for any and the upper for all at once")
    return clauses


def with_constants(structure: Structure) -> str:
    values: dict[str, Any] = (
        {each.name: getattr(structure, each.name) for each in fields(structure)} if is_dataclass(structure) else {}
    )
    constants = [f"{name}={_shown(value)}" for name, value in values.items() if value is not None]
    return f"{structure.name}({', '.join(constants)})" if constants else structure.name


def _shown(value: Any) -> str:
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    if sparse.issparse(value):
        return f"<{value.nnz} of {value.shape[0]} x {value.shape[1]} entries>"
    if isinstance(value, np.ndarray):
        is_short = value.size <= _MOST_LISTED
        return str(value.squeeze().tolist()) if is_short else f"<{' x '.join(map(str, value.shape))} numbers>"
    if isinstance(value, list | tuple):
        return f"<{len(value)} listed>"
    return repr(value)
