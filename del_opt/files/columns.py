"""Which column of a table is which: by our name, by a name that others use for it, or as the user says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from reprlib import repr as brief
from shlex import quote
from typing import Any

from del_opt.errors import InputError
from del_opt.files.documents import bare_name, suggestion
from del_opt.model.labels import names_a_cost

Columns = Mapping[str, Any] | Sequence[str | None] | None
"""Our name to the table's or to a position, and either name to None; or our name for each column in turn."""

NUMERIC = ("probability", "count", "cost", "reward")

# As `bare_name` gives them. Our own name wins over these.
_OTHER_NAMES = {
    "state": "s from statefrom idstatefrom fromstate currentstate states source obs observation",
    "action": "a idaction act actions",
    "next_state": "sp s' s′ to stateto idstateto tostate snext nexts sprime statenext nextstates newstate target "
    "nextobs nextobservation",
    "probability": "p prob proba pr probs probabilities transitionprobability transitionprob",
    "reward": "r rew rewards",
    "cost": "costs",
    "count": "counts freq frequency occurrences",
    "available": "isavailable allowed feasible admissible",
    "allowed": "possible mask support available",
    "truncated": "istruncated truncation truncations trunc timeout timeouts timelimittruncated",
}
# Of these, the first that a table has is taken: beside `terminated`, `done` also counts time limits.
TERMINATED = "terminated terminations termination isterminated terminal isterminal terminals"
_RANKED_NAMES = {
    "done": f"{TERMINATED} done isdone dones",
    "outcome": "idoutcome outcomeid idmodel modelid outcome model scenario",
    "observations": "deloptobservations",  # A column that is just called so may hold remarks, or states.
}
_OBJECTIVES = ("reward", "cost")
_SKIPPED = (None, "", "_")


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader looks for, and what the user has said of them.

    Wherever "reward" is wanted, "cost" may stand in its place.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    chosen: Mapping[str, Any] = field(default_factory=dict)
    ignored: frozenset[str] = frozenset()
    """The bare names, ours or the table's, that the user has switched off."""
    count: int | None = None
    """How many columns the user named, if they named each in turn."""
    leniently: bool = False
    """Whether `chosen` serves two tables, so that this one may lack a heading."""
    takes_columns: bool = True
    """Whether the user has an option by which to name this table's columns."""
    advice: Callable[[list[str]], str] | None = None
    """What a reader has to say of these missing columns. In it, {naming} stands for how to name columns."""

    @classmethod
    def of(cls, required: tuple[str, ...], optional: tuple[str, ...], columns: Columns) -> "Wanted":
        if columns is None or isinstance(columns, Mapping):
            given = list((columns or {}).items())
            count = None
        elif isinstance(columns, Sequence) and not isinstance(columns, str):
            given = [(name, at) for at, name in enumerate(columns) if name not in _SKIPPED]
            count = len(columns)
        else:
            raise InputError(f"columns must be a dict from our names to the table's, or a list, not {brief(columns)}")

        known = cls(required, optional).names
        chosen = {}
        for name, theirs in given:
            if theirs is None:
                continue
            ours = _our_name(name, known)
            if ours in chosen:
                raise InputError(f"columns names {ours!r} twice")
            chosen[ours] = theirs
        if chosen.keys() >= set(_OBJECTIVES):
            raise InputError("columns names both a reward and a cost; put what a step is worth in one column")
        ignored = frozenset(bare_name(name) for name, theirs in given if theirs is None)
        return cls(required, optional, chosen, ignored, count)

    @property
    def names(self) -> tuple[str, ...]:
        listed = (*self.required, *self.optional, "del_opt_version")
        return (*listed, "cost") if "reward" in listed else listed

    @property
    def by_position(self) -> bool:
        """Whether the table needs no header."""
        placed = all(isinstance(self._choice_for(name), Integral) for name in self.required)
        return self.count is not None or placed

    @property
    def names_objective(self) -> bool:
        """Whether the user has said which column holds the rewards or the costs."""
        return self._choice_for("reward") is not None

    def _choice_for(self, name: str) -> Any:
        return self.chosen.get(name, self.chosen.get("cost") if name == "reward" else None)

    def switches_off(self, name: Any) -> bool:
        return bare_name(name) in self.ignored

    def matches(self, header: Sequence[Any]) -> int:
        """How many of the required columns a line seems to name."""
        names = set(map(bare_name, header))
        return sum(not names.isdisjoint(spellings) for spellings in self._required_spellings)

    @cached_property
    def _required_spellings(self) -> list[set[str]]:
        found = []
        for name in self.required:
            alike = _OBJECTIVES if name == "reward" else (name,)
            spellings = [spelt for each in alike for spelt in (each, self.chosen.get(each, each), *_names_for(each))]
            found.append(set(map(bare_name, spellings)))
        return found

    def positions(self, header: Sequence[Any]) -> dict[str, int]:
        """Where each column is, whatever the case, spaces and punctuation of its name."""
        if self.count not in (None, len(header)):
            raise InputError(f"columns names {self.count} columns, but the table has {len(header)}; `_` skips one")
        found = {ours: _chosen(ours, it, header) for ours, it in self.chosen.items() if self._applies(it, header)}
        if len(set(found.values())) < len(found):
            raise InputError("columns gives one column of the table two of our names")
        if "reward" in found and _holds_costs(header[found["reward"]]):
            found["cost"] = found.pop("reward")

        # What the user has not chosen is recognised among the other columns.
        free = [
            "" if at in found.values() or self.switches_off(name) else bare_name(name) for at, name in enumerate(header)
        ]
        for name in self.names:
            is_settled = _is_among(name, found) or self.switches_off(name)
            position = None if is_settled else _recognised(name, free, header)
            if position is not None:
                found[name] = position

        missing = [name for name in self.required if not _is_among(name, found)]
        if missing:
            unused = [name for at, name in enumerate(header) if at not in found.values()]
            raise InputError(self._missing(missing, header, unused))
        return {name: found[name] for name in self.names if name in found}

    def unclaimed(self, header: Sequence[Any], positions: Mapping[str, int]) -> list[int]:
        """Where the columns are that no name has claimed, and that the user has not skipped or switched off."""
        if self.count is not None:
            return []
        return [at for at, name in enumerate(header) if at not in positions.values() and not self.switches_off(name)]

    def _applies(self, theirs: Any, header: Sequence[Any]) -> bool:
        may_be_absent = self.leniently and isinstance(theirs, str)
        return not may_be_absent or bare_name(theirs) in map(bare_name, header)

    def _missing(self, missing: list[str], header: Sequence[Any], unused: list[Any]) -> str:
        name = missing[0]
        example = str(unused[0]).strip()[:30] if len(missing) == len(unused) == 1 else "ITS_NAME"
        options = how_to_name(name, example)
        if name == "reward":
            to_minimise = f"{how_to_name('cost', example)}, for a column to minimise"
            options = to_minimise if names_a_cost(example) else f"{options}, or with {to_minimise}"
        advice = self.advice(missing) if self.advice else ""
        naming = (
            f"Say which is which with {options}. If there is no header, name each column in turn: "
            f"columns={list(self.required)} or --columns {','.join(self.required)}."
        )
        return (
            f"the column {name!r} is missing: the table needs {', '.join(self.required)}, and has "
            f"{', '.join(map(brief, header[:12])) or 'none'}. {advice.replace('{naming}', naming) or naming}"
        )


def how_to_name(ours: str, heading: str) -> str:
    return f"columns={{{ours!r}: {heading!r}}} or --columns {quote(f'{ours}={heading}')}"


def how_to_ignore(heading: str) -> str:
    return f"columns={{{heading!r}: None}} or --columns {quote(f'{heading}=')}"


def _is_among(name: str, found: Mapping[str, int]) -> bool:
    return any(each in found for each in (_OBJECTIVES if name in _OBJECTIVES else (name,)))


def _holds_costs(heading: Any) -> bool:
    """Whether the column that the user calls the reward is one to minimise. A heading that only hints so is refused."""
    if bare_name(heading) in ("cost", *_names_for("cost")):
        return True
    if names_a_cost(heading):
        raise InputError(
            f"the column {heading!r} is given as the reward, but its name says that less is better. To minimise it, "
            f"pass {how_to_name('cost', str(heading).strip())}; to maximise it, rename it to 'reward'"
        )
    return False


def _our_name(name: Any, known: tuple[str, ...]) -> str:
    for ours in known:
        if bare_name(name) in (bare_name(ours), *_names_for(ours)):
            return ours
    raise InputError(f"columns must use our names, and {brief(name)} is not one; {suggestion(name, known)}")


def _names_for(name: str) -> list[str]:
    return (_OTHER_NAMES | _RANKED_NAMES).get(name, "").split()


def _chosen(ours: str, theirs: Any, header: Sequence[Any]) -> int:
    if isinstance(theirs, Integral) and not isinstance(theirs, bool):
        if not 0 <= int(theirs) < len(header):
            raise InputError(f"columns puts {ours!r} at {theirs}, but the table's columns are 0 to {len(header) - 1}")
        return int(theirs)
    for form in (lambda name: str(name).strip(), bare_name):  # `s` and `s_` are told apart if the user does
        places = [at for at, name in enumerate(header) if form(name) == form(theirs)]
        if len(places) == 1:
            return places[0]
    fault = f"has it {len(places)} times" if places else f"has {', '.join(map(brief, header[:12]))}"
    raise InputError(f"columns says that {ours!r} is the column {brief(theirs)}, but the table {fault}")


def _recognised(name: str, free: list[str], header: Sequence[Any]) -> int | None:
    """The position of the one free column that goes by this name, trying its spellings from the best rank down."""
    ranks = [[each] for each in _names_for(name)] if name in _RANKED_NAMES else [[bare_name(name)], _names_for(name)]
    for rank in ranks:
        places = [at for at, found in enumerate(free) if found in rank]
        if len(places) > 1:
            spellings = " and ".join(brief(header[at]) for at in places)
            raise InputError(
                f"the column {name!r} appears {len(places)} times, as {spellings}; remove all but one, "
                f"or choose with columns={{{name!r}: ...}} or --columns {name}=..."
            )
        if places:
            return places[0]
    return None
