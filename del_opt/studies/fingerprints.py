"""Short codes by which a store knows its study: the points, the code that ran, and the questions that it built."""

import dataclasses
import re
from contextlib import suppress
from hashlib import sha256
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt.episodic.problem import Episodic, base_of
from del_opt.episodic.reduction import Posed
from del_opt.errors import DelOptError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import REWARD_MODELS
from del_opt.structures.base import Intersection, Structure, lazy_regions
from del_opt.structures.convex import Convex, constraints_of
from del_opt.structures.in_parameters import WithParameters
from del_opt.structures.known import Unstructured
from del_opt.structures.lipschitz import Lipschitz
from del_opt.structures.nesting import parts_of
from del_opt.structures.parametric import Parametric
from del_opt.structures.region import Region
from del_opt.structures.subclasses import in_full
from del_opt.structures.support import Support
from del_opt.structures.tied import Tied
from del_opt.studies.user_code import spelt_out

_IDLE = ("restart_state", "_ends_are_meant")  # of an `Episodic`: K does not depend on them


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Of an MDP and its structures."""

    numbers: str
    """Changes with any number in them. Stores of every version hold it, so its form is part of their format."""
    details: dict[str, str] = dataclasses.field(hash=False)
    """For each structure, a code for what the numbers leave out: labels, rounding, and the user's own code."""
    opaque: set[str] = dataclasses.field(hash=False)
    """The structures for which the numbers alone do not settle K."""


class Scale(NamedTuple):
    """Where a structure lies among those of other points. In one `family`, smaller `constants` mean a subset."""

    family: str
    """A code for the MDP, and for all of the structure but its Lipschitz constants."""
    constants: tuple[float, ...]


def digest(*parts: bytes) -> str:
    state = sha256()
    for part in parts:
        state.update(b"%d:" % len(part))
        state.update(part)
    return state.hexdigest()[:16]


def described(value: Any) -> str:
    """A parameter's value as a text that is the same in every run."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | int | float):
        return repr(value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))  # addresses change from run to run


def code_fingerprint(value: Any) -> str:
    """Changes with the code of a function or an object, and with what that refers to. It may for harmless reasons."""
    return digest(*spelt_out(value))


def question_fingerprint(problem: MDP | Episodic, structures: dict[str, Structure]) -> Fingerprint:
    mdp = base_of(problem)
    labels = repr((mdp.state_labels, mdp.action_labels))
    contents = []
    details = {}
    opaque = set()
    for name, structure in structures.items():
        unseen: list[Any] = [] if type(mdp.reward_model) in REWARD_MODELS.values() else [mdp.reward_model]
        contents.append(_content(structure, mdp, unseen))
        claims = [structure.methods, structure.splits, structure.couples_states, structure.takes_joint_rewards]
        details[name] = code_fingerprint([labels, mdp.row_error, mdp._rescaled, claims, unseen])
        if unseen:
            opaque.add(name)
    numbers = digest(repr(list(structures)).encode(), *_pieces(problem), *_pieces(contents))
    return Fingerprint(numbers, details, opaque)


def scales_of(problem: MDP | Episodic, structures: dict[str, Structure]) -> dict[str, Scale]:
    """Those that hold a user's code have none, since two points may differ in ways that no fingerprint sees."""
    mdp = base_of(problem)
    plain = {name: parts_of(each) for name, each in structures.items() if all(map(_is_data, parts_of(each)))}
    if not plain or type(mdp.reward_model) not in REWARD_MODELS.values():
        return {}
    of_mdp = digest(*_pieces([problem, mdp.row_error, mdp._rescaled])).encode()
    scales = {}
    for name, parts in plain.items():
        smooth = [part for part in parts if isinstance(part, Lipschitz)]
        shapes = [_geometry(part) if isinstance(part, Lipschitz) else part for part in parts]
        constants = [constant for part in smooth for pair in part.constants.values() for constant in pair]
        scales[name] = Scale(digest(of_mdp, *_pieces(shapes)), tuple(constants))
    return scales


def _is_data(part: Structure) -> bool:
    return part.is_built_in and dataclasses.is_dataclass(part) and not isinstance(part, Convex | Parametric | Posed)


def _geometry(part: Lipschitz) -> list[Any]:
    places = [part.state_points, part.action_points, part.state_distances, part.action_distances]
    return [*places, part.alpha, part.alpha_action]


def _content(structure: Structure, mdp: MDP, unseen: list[Any]) -> Any:
    """The structure as numbers. Any part of it that they do not settle is added to `unseen`."""
    if isinstance(structure, Intersection):
        return [_content(part, mdp, unseen) for part in structure.parts]
    if isinstance(structure, Posed):
        return [structure.problem, _content(structure.stated, structure.problem.mdp, unseen)]
    if not _is_settled_by_numbers(structure):
        unseen.append(structure)
    if structure.is_built_in and isinstance(structure, Parametric):
        return [structure.theta, structure.bounds, structure.affine, _built(structure, mdp)]
    if structure.is_built_in and not isinstance(structure, Convex):
        return structure
    # The user's code is known by the constraints that it gives.
    size = mdp.n_states, mdp.n_actions
    try:
        lazy = lazy_regions(structure, mdp)
        sets = [_region(structure, mdp), lazy, structure.branches(mdp, 0, True), structure.members(mdp)]
        scope = structure.scope(*size)
        narrowed = [] if scope is None else [scope.tidied(*size)]
        return [structure.freedom, structure.classes(*size), structure.distances(*size), sets, *narrowed]
    except Exception as error:  # A method that does not need the hook at fault may still give a row.
        unseen.append(structure)
        return type(error).__name__


def _is_settled_by_numbers(structure: Structure) -> bool:
    """They have one region and one pair's branches, and only a few evaluations of a `build` that is not affine."""
    if structure.is_built_in:
        return structure.affine if isinstance(structure, Parametric) else dataclasses.is_dataclass(structure)
    inherits_constraints = structure._built_in not in (Structure, Unstructured, Convex)
    is_in_cvxpy = structure.defines("cvxpy_constraints") or isinstance(structure, Convex)
    has_two_forms = structure.defines("region") and is_in_cvxpy
    has_only_a_test = structure.defines("violation") and not (structure.defines("region") or is_in_cvxpy)
    return not (inherits_constraints or has_two_forms or has_only_a_test or structure.defines("branches", "members"))


def _built(structure: Parametric, mdp: MDP) -> list[Any]:
    """`build` is known by its slopes or, if it is not affine, by what it gives at a few θ."""
    try:
        if structure.affine:
            family = structure.members_like(mdp)
            seen = None if family.observations is None else family.observations.tolist()
            return [family.laws, seen, family.means, family.directions, family.slopes, family.mean_slopes]
        prober = structure.prober(mdp)
    except DelOptError as error:  # Its rows will give the reason.
        return [type(error).__name__]
    steps = np.diag(np.where(structure.theta == 0, 1, structure.theta))
    evaluations: list[Any] = [prober.centre]
    for step, length in product(steps, (-0.5, -0.01, 0.01, 0.5)):
        with suppress(DelOptError):
            evaluations.append(prober.evaluate(np.clip(structure.theta + length * step, *structure.bounds.T)))
    return evaluations


def _region(structure: Structure, mdp: MDP) -> Region:
    """Stores hold codes of this, so its form is part of their format, whatever form the solvers prefer."""
    if isinstance(structure, Convex) and not structure.defines("region"):
        written = constraints_of(structure, mdp)
        model = mdp.reward_model
        step = model.unit if model.bounded else float(np.ptp(mdp.rewards) or 1)
        return written.region_of(written.stated, step)
    has_region = structure.defines("region") or isinstance(structure, Tied | Support | WithParameters)
    return (structure if has_region else in_full(structure)).region(mdp)


def _pieces(value: Any) -> list[bytes]:
    if isinstance(value, np.ndarray):
        return [f"{value.dtype.char}{value.shape}".encode(), value.tobytes()]
    if isinstance(value, MDP):
        arrays = (value.kernel.data, value.kernel.indices, value.kernel.indptr, value.rewards, *(value.outcomes or ()))
        heading = f"{value.n_states} {value.precision} {value.reward_model!r}"
        seen = [] if value.observations is None else _pieces(value.observations)
        return [heading.encode(), *map(np.ndarray.tobytes, arrays), *seen]
    if isinstance(value, list | tuple):
        return [b"[%d" % len(value), *(piece for part in value for piece in _pieces(part))]
    if dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value) if field.name not in _IDLE]
        return [type(value).__name__.encode(), *_pieces(fields)]
    if sparse.issparse(value):
        rows = value.tocsr()
        return _pieces((rows.data, rows.indices, rows.indptr))
    return [described(value).encode()]
