"""Whether a model's table shows that its doubtful labels are real states and actions."""

from functools import cached_property

import numpy as np

from del_opt._support.arrays import Bools
from del_opt.errors import InputError
from del_opt.files.doubtful_labels import ERROR_CODES, Doubt, Sign, doubts_about
from del_opt.files.model_rows import Rows
from del_opt.files.table_versions import has_literal_labels
from del_opt.files.tables import WITH_APOSTROPHES
from del_opt.model.validation import Label

_IF_REAL = ". If the label is meant as it stands, rename it, or add a column del_opt_labels that holds 'literal'"


class LabelDoubts:
    """A label is real if it cannot stand for another, since the table has that other one in the same place."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._are_literal = has_literal_labels(rows.table)
        self._of_states = self._doubts("state", rows.state_labels)
        self._of_actions = self._doubts("action", rows.action_labels)

    def _doubts(self, kind: str, labels: list[Label]) -> list[Doubt]:
        return [] if self._are_literal or len(labels) == 1 else doubts_about(kind, labels)

    @property
    def reasons(self) -> list[str]:
        """The first doubt about states and the first about actions. Either may be why the table is no MDP."""
        return [doubt.reason for doubt in (*self._of_states[:1], *self._of_actions[:1])]

    @property
    def remarks(self) -> list[str]:
        """On the first two states, and the first two actions, that are real but may be confused by a reader."""
        found = []
        for doubts, labels in (
            (self._of_states, self._rows.state_labels),
            (self._of_actions, self._rows.action_labels),
        ):
            twins = (doubt for doubt in doubts if doubt.sign is Sign.TWIN)
            found += [doubt.reason for doubt in twins if any(map(str.isalpha, str(labels[doubt.position])))][:1]
        return found

    def require_real(self) -> None:
        """Refuse a label that stays in doubt. This counts on each pair to have a whole law, which is checked later."""
        rows = self._rows
        for doubt in self._of_states:
            if not self._is_real_state(doubt):
                self._refuse(
                    (rows.states == doubt.position) | (rows.next_states == doubt.position), doubt.reason + _IF_REAL
                )
        for doubt in self._of_actions:
            if not self._is_real_action(doubt):
                self._refuse(rows.actions == doubt.position, doubt.reason + _IF_REAL)
        if "observations" in rows.table.columns:
            are_errors = np.isin(rows.table.columns["observations"], list(ERROR_CODES))
            if are_errors.any() and not self._is_as_saved:
                self._refuse(are_errors, "the observation is a spreadsheet's error; mend it")

    def _refuse(self, marked: Bools, reason: str) -> None:
        raise InputError(f"{self._rows.table.named(marked)}: {reason}")

    def _is_real_state(self, doubt: Doubt) -> bool:
        own_actions = self._listed[doubt.position]
        if not own_actions.any():
            return False
        if self._has_saved_zero_rows:
            return True
        is_reached = self._reached[doubt.position]
        if doubt.twin is not None:
            share_an_action = (own_actions & self._listed[doubt.twin]).any()
            return bool(share_an_action or (is_reached and self._reached[doubt.twin] and self._is_as_saved))

        # If no state lacks one of its actions, it can stand for none of them.
        is_needless = self._listed[self._listed.any(axis=1)][:, own_actions].all()
        if is_reached and doubt.sign in (Sign.PATTERN, Sign.COMMENT):
            return True
        if self._rows.state_labels[doubt.position] in ERROR_CODES:
            return self._is_as_saved
        return bool((is_reached and is_needless) or ((is_reached or is_needless) and self._is_as_saved))

    def _is_real_action(self, doubt: Doubt) -> bool:
        beside_it = self._listed[self._listed[:, doubt.position]]
        if doubt.twin is not None:
            return bool(beside_it[:, doubt.twin].any())
        if self._rows.action_labels[doubt.position] in ERROR_CODES:
            return self._is_as_saved
        return bool(beside_it.all(axis=1).any())

    @cached_property
    def _listed(self) -> Bools:
        """(S, A): whether the table has a row for the pair, even with the probability 0."""
        rows = self._rows
        listed = np.zeros((len(rows.state_labels), len(rows.action_labels)), dtype=bool)
        listed[rows.states, rows.actions] = True
        return listed

    @cached_property
    def _reached(self) -> Bools:
        return self._rows.reached_by()

    @cached_property
    def _has_saved_zero_rows(self) -> bool:
        """Only `save` lists the unavailable actions of the first state, and of no other."""
        rows = self._rows
        are_zero = rows.probabilities == 0
        stay_at_first = (rows.states == 0) & (rows.next_states == 0)
        return bool(are_zero.any() and stay_at_first[are_zero].all()) and self._is_as_saved

    @cached_property
    def _is_as_saved(self) -> bool:
        """Whether the table is laid out as `save` wrote versions 1 and 2, whose labels are all real."""
        rows = self._rows
        is_old = rows.table.version < WITH_APOSTROPHES
        has_our_header = rows.table.delimiter == "," and not rows.table.others and not rows.are_costs
        is_sorted = (np.diff(rows.pairs) >= 0).all()
        if not (is_old and has_our_header and is_sorted and self._listed[0].all()):
            return False
        return list(map(repr, rows.probabilities.tolist())) == rows.table.as_written("probability").tolist()
