"""The MDP as a traveller sees it: each home is one node, each away state is another, and the pairs outside X link them.

Inside a home, optimal play reaches every state at no regret and with no information to gain. So rates need only
balance between nodes. A *potential* v has one number for each node, and stands for the bias w = h + v(node). Under
it, a pair at the node n has the gap δ + v(n) − p·v, and Σ η δ is the same for every v if η is a flow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, read_only, totals_by
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import information_of
from del_opt.formulations.programme import Flow, LinearProgramme, Shape
from del_opt.formulations.question import Question
from del_opt.formulations.successors import BestSuccessors
from del_opt.model.validation import FLOAT64, Label
from del_opt.planning.graphs import state_graph, steps_to
from del_opt.planning.homes import Homes


@dataclass(frozen=True, eq=False)
class Network:
    """A *column* is a pair outside X at a state that is not dropped. Homes are the first nodes."""

    question: Question
    homes: Homes
    node: Ints
    """For each state; −1 if it is dropped."""
    columns: Ints
    """The pair x*A + a of each column, in rising order."""
    source: Ints
    """The node of each column."""
    exits: sparse.csr_array
    """For each column, its chance of leading to each other node."""

    @classmethod
    def of(cls, question: Question, homes: Homes) -> "Network":
        mdp = question.mdp
        reachable = ~homes.dropped
        # Every away state gets a label of its own, after those of the homes.
        labels = np.where(homes.home >= 0, homes.home, homes.n_homes + np.arange(mdp.n_states))
        node = np.full(mdp.n_states, -1)
        node[reachable] = np.unique(labels[reachable], return_inverse=True)[1]

        columns = np.flatnonzero(mdp.available & ~homes.kept & reachable[:, None])
        source = node[columns // mdp.n_actions]
        laws = mdp.kernel[columns]
        rows = entry_rows(laws.indptr)
        ends = node[laws.indices]
        leaves = ends != source[rows]
        shape = (len(columns), node.max() + 1)
        exits = sparse.csr_array((laws.data[leaves], (rows[leaves], ends[leaves])), shape=shape)
        return cls(question, homes, node, columns, source, exits)

    @property
    def n_nodes(self) -> int:
        return self.exits.shape[1]

    @cached_property
    def first_states(self) -> Ints:
        """The first state of each node."""
        states = np.flatnonzero(self.node >= 0)
        return states[np.unique(self.node[states], return_index=True)[1]]

    @cached_property
    def region(self) -> Ints:
        """That of each node."""
        return self.homes.region[self.first_states]

    @cached_property
    def gaps(self) -> Floats:
        return self.question.gaps[self.columns]

    @cached_property
    def leaving(self) -> Floats:
        """Each column's chance of leaving its node. As a sum, it keeps the digits that 1 − p(stay) would lose."""
        return self.exits.sum(axis=1)

    @cached_property
    def drifts(self) -> sparse.csr_array:
        """Row i, times a potential, is v(n) − p·v. The transpose, times rates, is each node's outflow less inflow."""
        moving = np.flatnonzero(self.leaving)
        own = sparse.csr_array((self.leaving[moving], (moving, self.source[moving])), shape=self.exits.shape)
        return own - self.exits

    @cached_property
    def drift_sizes(self) -> sparse.csr_array:
        return abs(self.drifts)

    @cached_property
    def law_classes(self) -> Ints:
        """For each column, a number from 0 that it shares with those that are tied to it."""
        classes = self.question.classes()
        if classes is None:
            return np.arange(len(self.columns))
        return np.unique(classes[self.columns], return_inverse=True)[1]

    @cached_property
    def rigid(self) -> Bools:
        """The columns that are tied to a kept pair, and so cannot change."""
        classes = self.question.classes()
        if classes is None:
            return np.zeros(len(self.columns), dtype=bool)
        known = self.homes.kept & ~self.homes.dropped[:, None]
        return np.isin(classes[self.columns], classes[known.ravel()])

    def class_totals(self, values: Floats) -> Floats:
        """For each column, the sum over its class. Of rates, it is the rate at which the column's law is sampled."""
        return totals_by(self.law_classes, values)[self.law_classes]

    def flat(self, rates: Floats) -> Floats:
        """The columns' rates among all pairs."""
        return totals_by(self.columns, rates, self.question.mdp.available.size)

    def information(self, witnesses: Sequence[Witness]) -> sparse.csr_array:
        """The KL of each witness at each column, with no stored zeros."""
        information = information_of(self.question.mdp, witnesses)[:, self.columns]
        information.eliminate_zeros()
        return information

    def graph(self, allowed: Bools | None = None) -> sparse.csr_array:
        """The nodes, with an edge wherever one of these columns can lead; by default, any."""
        columns = entry_rows(self.exits.indptr)
        used = slice(None) if allowed is None else allowed[columns]
        edges = (self.source[columns][used], self.exits.indices[used])
        return sparse.csr_array((np.ones(len(edges[0])), edges), shape=(self.n_nodes, self.n_nodes))

    def gaps_under(self, potential: Floats) -> Floats:
        return self.gaps + self.drifts @ potential

    def errors_under(self, potential: Floats) -> Floats:
        """How far each of `gaps_under` can be from the true one."""
        sizes = self.drift_sizes @ np.abs(potential)
        return self.question.rounding.gap_errors[self.columns] + 8 * FLOAT64 * sizes

    def bias_under(self, potential: Floats, region: int | None = None) -> Floats:
        """w. It is least at states that are dropped, or outside `region`, so that no tilt moves mass to them."""
        counted = self.node >= 0 if region is None else self.homes.region == region
        bias = self.question.plan.heights + potential[self.node]
        return np.where(counted, bias, bias[counted].min())

    def is_interior(self, potential: Floats) -> bool:
        """Whether every column has a gap well above its rounding, and the potential is too small to hide any."""
        question = self.question
        is_modest = np.abs(potential).max() <= 1e6 * (question.mdp.reward_scale + question.plan.span)
        return bool(is_modest and (self.gaps_under(potential) > 16 * self.errors_under(potential)).all())

    @cached_property
    def _free_moves(self) -> tuple[sparse.csr_array, Floats]:
        """The part of each column's row that may change, and its mass."""
        laws = self.question.laws
        rows = laws.rows
        free = laws.free_chances()
        known = totals_by(entry_rows(rows.indptr), rows.probabilities - free, len(laws.means))[self.columns]
        shape = (len(laws.means), len(self.node))
        moves = sparse.csr_array((free, rows.next_states, rows.indptr), shape=shape)[self.columns]
        return moves, np.where(known > 0, moves.sum(axis=1), 1.0)

    @cached_property
    def successors(self) -> BestSuccessors:
        """Where the columns can send mass if their supports are not known."""
        scope = self.question.laws.scope
        if scope is None:
            set_of = np.zeros(len(self.columns), np.int64)
            sets = sparse.csr_array(np.ones((1, len(self.node)), dtype=bool))
        else:
            used, set_of = np.unique(scope.set_of[self.columns], return_inverse=True)
            sets = scope.sets[used]
        return BestSuccessors.of(sets, set_of, self.node, self.question.plan.heights)

    def possible_graph(self, allowed: Bools) -> sparse.csr_array:
        """`graph`, with the edges that an alternative can add."""
        laws = self.question.laws
        if not laws.freedom.support:
            return self.graph(allowed)
        successors = self.successors
        moving = allowed & laws.moving_rows()[self.columns]
        shape = (self.n_nodes, successors.n_sets)
        uses = sparse.csr_array((np.ones(moving.sum()), (self.source[moving], successors.set_of[moving])), shape=shape)
        members = sparse.csr_array(
            (np.ones(len(successors.nodes)), successors.nodes, successors.starts), shape=shape[::-1]
        )
        return self.graph(allowed) + uses @ members

    def rooms_under(self, potential: Floats) -> Floats:
        """By how much each column can pass its target, if its law may change as far as is not known."""
        laws = self.question.laws
        pairs = self.columns
        lifts = np.where(laws.free_rewards[pairs], laws.reward_model.high - laws.means[pairs], 0)
        if laws.freedom.transitions:
            bias = self.bias_under(potential)
            moves, masses = self._free_moves
            tops = np.where(masses > 0, laws.tops(bias)[pairs], 0)
            lifts = lifts + (masses * tops - moves @ bias)
        return np.where(self.rigid, 0, lifts) - self.gaps_under(potential)

    def cannot_pass(self, potential: Floats) -> Bools:
        """The columns that no law lifts above their targets by more than rounding."""
        if not len(self.columns):
            return np.ones(0, dtype=bool)
        noise = 8 * FLOAT64 * np.abs(potential).max()
        return self.rooms_under(potential) + noise <= self.question.rounding.of_values[self.columns]

    def actions_of(self, policy: Ints) -> Ints:
        """An action for each state, given a column or −1 for each node. In a home, kept pairs lead to its column."""
        mdp = self.question.mdp
        kernel = mdp.kernel
        kept = self.homes.kept
        states, own_actions = np.divmod(self.columns[policy[policy >= 0]], mdp.n_actions)
        steps = steps_to(state_graph(kernel, kept), np.isin(np.arange(mdp.n_states), states))
        owners = entry_rows(kernel.indptr)
        comes_nearer = steps[kernel.indices] < steps[owners // mdp.n_actions]
        nearer = np.bincount(owners, kernel.data * comes_nearer, kept.size).reshape(kept.shape) * kept
        actions = np.where(nearer.any(axis=1), nearer.argmax(axis=1), self.question.plan.policy)
        actions[states] = own_actions
        return read_only(actions)

    def imbalance(self, rates: Floats) -> float:
        """The largest difference between a node's outflow and inflow, as a share of their sum."""
        through = self.drift_sizes.T @ rates
        differences = np.abs(self.drifts.T @ rates)
        return float(np.divide(differences, through, out=np.zeros(len(through)), where=through > 0).max())

    @cached_property
    def flow(self) -> Flow:
        """The flow rows: outflow less inflow, at each node."""
        known = self.homes.kept & ~self.homes.dropped[:, None]
        return Flow(self.drifts.T.tocsr(), self._node_labels(), known)

    def programme(self, weights: sparse.csr_array, lifted: Ints) -> LinearProgramme:
        """The flow LP with these rows on the columns."""
        return LinearProgramme(self.question, weights, lifted, self.columns, Shape.KL, self.flow)

    def question_under(self, potential: Floats) -> Question:
        """The question with w in place of h, which must give every column a positive gap.

        A confusing MDP must then lift some column above g + w(x), so rates that cover each of those lifts
        are enough. The dropped pairs count as unavailable.
        """
        question = self.question
        solved = question.plan
        reachable = ~self.homes.dropped
        gaps = np.where(reachable[:, None], solved.gaps, np.inf)
        gaps.flat[self.columns] = self.gaps_under(potential)
        errors = np.zeros(gaps.shape)
        errors.flat[self.columns] = self.errors_under(potential)
        heights = self.bias_under(potential)
        shifted = replace(
            solved,
            bias=read_only(heights - heights.min()),
            heights=read_only(heights),
            gaps=read_only(gaps),
            gap_errors=read_only(errors),
            roundings=read_only(solved.roundings + 4 * errors),
            recurrent=read_only(reachable),
        )
        return replace(question, plan=shifted, unshifted=question)

    def _node_labels(self) -> tuple[Label, ...]:
        """An away state's own label, and for a home "home", with its first state if there are several."""
        labels = [self.question.mdp.state_labels[state] for state in self.first_states.tolist()]
        n_homes = int((self.homes.home[self.first_states] >= 0).sum())
        away = set(labels[n_homes:])
        for number in range(n_homes):
            name = "home" if n_homes == 1 else f"home of {labels[number]}"
            while name in away:
                name += "'"
            labels[number] = name
        return tuple(labels)
