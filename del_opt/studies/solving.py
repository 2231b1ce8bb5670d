"""One point of a sweep: which of its stored rows answer its question, and the solving of the others."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from del_opt.constants.claims import Status
from del_opt.constants.result import RegretConstant
from del_opt.episodic.problem import Episodic
from del_opt.errors import DelOptError
from del_opt.model.mdp import MDP
from del_opt.planning.homes import Homes
from del_opt.planning.looped import loop_of
from del_opt.planning.planner import Plan, plan
from del_opt.structures.base import Structure
from del_opt.studies.building import Maker
from del_opt.studies.cells import policy_name, solve_cell
from del_opt.studies.fingerprints import Fingerprint, question_fingerprint
from del_opt.studies.sharing import Nesting, with_borrowed_witnesses
from del_opt.studies.store import Record
from del_opt.studies.stored_rows import ROW_VERSION, Row, is_outdated, is_settled, renewed

Task = tuple[tuple[Any, dict[str, Any]], dict[str, Record]]
"""What stands for a point, with the options among its parameters, and its stored records by question."""


class Outcome(NamedTuple):
    """All that is kept of a point. A store has all but its `nesting`, and so the rows before they pass bounds on."""

    question: str
    """The fingerprint of the numbers in the MDP and the structures, if it was asked for."""
    policy: str
    rows: list[Row]
    nesting: Nesting


class Recalled(NamedTuple):
    """What a store has for a question."""

    outcome: Outcome
    is_finished: bool


@dataclass(frozen=True)
class PointSolver:
    """What a worker needs in order to solve any point."""

    make: Maker
    methods: tuple[str, ...]
    options: dict[str, Any]
    fingerprints: bool

    def recall(self, task: Task) -> Recalled | None:
        """The stored rows that answer the point's question as it is now. None if the store never had that question."""
        (point, _), records = task
        built = self.make(point)
        if isinstance(built, dict):
            return None
        mdp, structures = built
        found = question_fingerprint(mdp, structures)
        if found.numbers not in records:
            return None

        stored = self._answering(mdp, found, records)
        cells = list(product(structures, self.methods))
        rows = [stored[cell] for cell in cells if cell in stored]
        is_finished = len(rows) == len(cells) and all(is_settled(row, self.options["time_limit"]) for row in rows)
        nesting = Nesting.of(mdp, structures, rows)
        return Recalled(Outcome(found.numbers, records[found.numbers]["policy"], rows, nesting), is_finished)

    def solve(self, task: Task) -> Outcome | None:
        """The outcome of a point. None stands for Ctrl-C."""
        (point, of_point), records = task
        built = self.make(point)
        if isinstance(built, dict):
            rows = [{"structure": None, "method": method} | built for method in self.methods]
            return Outcome("", "", rows, Nesting())

        # Its data may have changed since `recall`, so the stored rows are matched again.
        mdp, structures = built
        found = question_fingerprint(mdp, structures) if self.fingerprints else Fingerprint("", {}, set())
        stored = self._answering(mdp, found, records)
        time_limit = self.options["time_limit"]
        rows = []
        results: dict[str, RegretConstant | None] = {}
        solved = None
        for name, method in product(structures, self.methods):
            row = stored.get((name, method))
            if row is None or not is_settled(row, time_limit):
                fresh, result = solve_cell(mdp, structures[name], method, progress=False, **of_point | self.options)
                if fresh["status"] == Status.INTERRUPTED:
                    return None
                row = renewed(row, fresh, time_limit)
                if method == "exact":
                    results[name] = result
                if result is not None:
                    solved = result.plan
            rows.append({"structure": name, "method": method} | row | {"details": found.details.get(name)})
        solved = solved or self._plan(mdp)
        nesting = Nesting.of(mdp, structures, rows)

        # A store holds no witnesses, so a stored row that may lend some is solved again.
        result_of = cache(lambda name: results[name] if name in results else self._exact(mdp, structures[name]))
        try:
            rows = with_borrowed_witnesses(rows, structures, nesting, result_of, self.options["tol"], time_limit)
        except KeyboardInterrupt:
            return None
        return Outcome(found.numbers, policy_name(solved.optimal) if solved else "", rows, nesting)

    def _exact(self, mdp: MDP | Episodic, structure: Structure) -> RegretConstant | None:
        row, result = solve_cell(mdp, structure, "exact", progress=False, **self.options)
        if row["status"] == Status.INTERRUPTED:
            raise KeyboardInterrupt
        return result

    def _answering(
        self, mdp: MDP | Episodic, found: Fingerprint, records: dict[str, Record]
    ) -> dict[tuple[str, str], Row]:
        """The stored rows that are for this very question, by structure and method."""
        stored = records[found.numbers]["rows"] if found.numbers in records else []
        rows = [row for row in stored if row.get("details") == found.details[row["structure"]]]
        earlier = [row for row in stored if "details" not in row and row["structure"] not in found.opaque]
        if earlier and (solved := self._plan(mdp)):
            rows += _still_asked(earlier, loop_of(mdp), solved)
        return {(row["structure"], row["method"]): row for row in rows}

    def _plan(self, mdp: MDP | Episodic) -> Plan | None:
        try:
            return plan(loop_of(mdp), tie_tol=self.options["tie_tol"])
        except DelOptError:
            return None


def _still_asked(rows: list[Row], mdp: MDP, solved: Plan) -> list[Row]:
    """Rows before version 3 may have had other ties, a K = 0 with no proof, or a partial bound above K."""
    policy = policy_name(solved.optimal)
    drops_states = Homes.of(mdp, solved).dropped.any()
    kept = []
    for row in rows:
        same_ties = row["policy"] == policy
        if is_outdated(row):  # It is solved again, and the new row quotes it.
            kept.append(row)
        elif same_ties and row["upper"] != 0 and not (drops_states and row["method"] == "partial"):
            kept.append({name: row[name] for name in row if name != "policy"} | {"version": ROW_VERSION})
    return kept
