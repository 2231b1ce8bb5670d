"""Factored dynamics for the agent: its samples pooled by table row, and an exploration bonus for each row's error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt.agent.estimation.counts import Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.knowledge.entries import successor_sets
from del_opt.structures.products import NONE, Factoring, conditional_means, marginals, products

_PSEUDO_SAMPLES = 1.0  # in each row, spread over its values


@dataclass(frozen=True, eq=False)
class TablePooling:
    factoring: Factoring
    known: KnownEntries
    n_states: int

    @cached_property
    def _pairs(self) -> Ints:
        """Those whose moves are to be learnt."""
        pairs = self.factoring.pairs
        return pairs[self.known.free_mass[pairs] > 0]

    @cached_property
    def _may_move(self) -> Bools:
        """For each of those pairs, the tuples of factors to which it may lead."""
        sets = successor_sets(self.known, self.n_states)
        return self.factoring.by_factors(sets.free_entries(self._pairs), self._pairs) > 0

    @cached_property
    def _is_open(self) -> Bools:
        """The values that every use of a row may take."""
        factoring = self.factoring
        is_open = np.arange(max(factoring.sizes)) < factoring.row_sizes[:, None]
        by_use = marginals(self._may_move.astype(float), factoring.sizes) > 0
        np.logical_and.at(is_open, factoring.labels[self._pairs], by_use)
        return is_open

    @cached_property
    def pairs_per_parameter(self) -> float:
        """The mean number of uses of a row."""
        return self.factoring.labels[self._pairs].size / self.factoring.n_rows

    def _samples(self, stats: Statistics) -> tuple[Ints, Ints, Floats]:
        """The pair, the next value of each factor, and the count of each outcome that shows a product."""
        factoring = self.factoring
        layers, tuples = np.nonzero(factoring.arrivals != NONE)
        tuple_of = np.full(len(stats.counts), NONE)
        tuple_of[factoring.arrivals[layers, tuples]] = tuples
        seen = stats.seen
        seen = seen.taken((factoring.labels[seen.pairs, 0] != NONE) & (tuple_of[seen.next_states] != NONE))
        strides = np.cumprod([1, *factoring.sizes[:0:-1]])[::-1]
        return seen.pairs, tuple_of[seen.next_states, None] // strides % factoring.sizes, seen.weights

    def counts(self, stats: Statistics) -> Floats:
        """How often each row gave each value, in all its uses."""
        pairs, values, weights = self._samples(stats)
        shape = self._is_open.shape
        places = self.factoring.labels[pairs] * shape[1] + values
        return totals_by(places.ravel(), weights.repeat(places.shape[1]), self._is_open.size).reshape(shape)

    def _tables(self, counts: Floats) -> Floats:
        is_open = self._is_open | (counts > 0)
        smoothed = counts + _PSEUDO_SAMPLES * is_open / np.maximum(is_open.sum(axis=1, keepdims=True), 1)
        return smoothed / np.maximum(smoothed.sum(axis=1, keepdims=True), 1e-300)

    def with_products(self, known: KnownEntries, stats: Statistics) -> KnownEntries:
        """The products of the estimated rows, taken as known in place of the moves that had to be learnt."""
        factoring = self.factoring
        counts = self.counts(stats)
        pairs = self._pairs
        labels = factoring.labels[pairs]
        rows = (products(self._tables(counts)[labels], factoring.sizes) + 1e-300) * self._may_move
        rows *= (known.free_mass[pairs] / np.maximum(rows.sum(axis=1), 1e-300))[:, None]
        lengths = np.zeros(len(known.means), np.int64)
        lengths[pairs] = self._may_move.sum(axis=1)
        states = factoring.arrivals[factoring.layers[pairs]][self._may_move]
        moves = sparse.csr_array(
            (rows[self._may_move], states, np.append(0, lengths.cumsum())), (len(lengths), self.n_states)
        )
        if len(known.chances):
            moves += known.known_moves(self.n_states)

        free_mass = known.free_mass.copy()
        free_mass[pairs] = 0
        # A pair is known about as well as its least known row.
        effective_counts = known.effective_counts.copy()
        of_rows = counts.sum(axis=1)[labels].min(axis=1) + _PSEUDO_SAMPLES
        effective_counts[pairs] = np.minimum(effective_counts[pairs], of_rows)
        return known._replace(
            indptr=moves.indptr.astype(np.int64),
            next_states=moves.indices.astype(np.int64),
            chances=moves.data,
            free_mass=free_mass,
            effective_counts=effective_counts,
        )

    def bonuses(
        self, stats: Statistics, bias: Floats, evidence_at: Callable[[int, Floats], Floats | float], t: int
    ) -> Floats:
        """The most that each pair's p·w gains at tables that the samples do not rule out.

        A row with N samples may move by the χ² distance 2 γ_t / N. By Cauchy–Schwarz, the rows' own effects add in
        squares, and what is left of the variance of w bounds their joint effects. The term in 1 / N is Bernstein's.
        """
        factoring = self.factoring
        pairs = self._pairs
        labels = factoring.labels[pairs]
        counts = self.counts(stats)
        tables = self._tables(counts)
        sizes = counts.sum(axis=1) + _PSEUDO_SAMPLES
        evidence = evidence_at(t, np.log1p(t / sizes))
        per_sample = (evidence / sizes)[labels] * self._repeats
        laws = tables[labels]

        values = bias[factoring.arrivals[factoring.layers[pairs]]]
        rows = products(laws, factoring.sizes)
        values = np.where(self._may_move, values - (rows * values).sum(axis=1, keepdims=True), 0)
        effects = conditional_means(values, laws, factoring.sizes)
        variances = (laws * np.square(effects)).sum(axis=2)
        rooms = effects.max(axis=2, where=laws > 0, initial=0)
        alone = np.sqrt(2 * (per_sample * variances).sum(axis=1)) + 2 / 3 * (per_sample * rooms).max(axis=1)

        distances = np.minimum(2 * per_sample, 1 / laws.min(axis=2, where=laws > 0, initial=1) - 1)
        of_several = np.maximum(np.expm1(np.log1p(distances).sum(axis=1)) - distances.sum(axis=1), 0)
        joint_variances = np.maximum((rows * np.square(values)).sum(axis=1) - variances.sum(axis=1), 0)
        rises = np.minimum(alone, rooms.sum(axis=1)) + np.sqrt(joint_variances * of_several)

        bonuses = np.zeros(len(self.known.means))
        bonuses[pairs] = factoring.weight * np.minimum(rises, values.max(axis=1))
        return bonuses

    @cached_property
    def _repeats(self) -> Ints:
        """How often each pair uses each of its rows. Those uses move together, for the evidence of one."""
        labels = self.factoring.labels[self._pairs]
        return (labels[:, :, None] == labels[:, None]).sum(axis=2)

    def contradiction(self, stats: Statistics, risk: float) -> str | None:
        """How the samples rule out the tables, in words; or None.

        A mixture over other laws makes the samples 1 / risk times likelier than the true laws do with a probability of
        at most `risk`, at all times at once. The best fit of the structure is at least as likely as the true laws.
        """
        factoring = self.factoring
        pairs, values, weights = self._samples(stats)
        n_pairs, n_factors = factoring.labels.shape
        width = max(factoring.sizes)
        places = (pairs[:, None] * n_factors + np.arange(n_factors)) * width + values
        by_use = totals_by(places.ravel(), weights.repeat(n_factors), n_pairs * n_factors * width)
        by_use = by_use.reshape(n_pairs, n_factors, width)
        needed = np.log((n_pairs + factoring.n_rows) / risk)
        name = "(state {}, action {})".format

        apart = _log_mixture(_log_terms(by_use).sum(axis=2), by_use.sum(axis=2), np.array(factoring.sizes))
        labels = factoring.labels[factoring.pairs]
        counts = self.counts(stats)
        by_row = totals_by(labels.ravel(), apart[factoring.pairs].ravel(), factoring.n_rows) - _log_best(counts)
        if by_row.max() > needed:
            row = by_row.argmax()
            misfits = _log_best(by_use) - xlogy(by_use, self._tables(counts)[row]).sum(axis=2)
            pair, factor = divmod(int(np.where(factoring.labels == row, misfits, -np.inf).argmax()), n_factors)
            return f"factor {factor} at {name(*divmod(pair, stats.counts.shape[1]))} moves unlike others of its label"

        terms = totals_by(pairs, _log_terms(weights), n_pairs)
        together = _log_mixture(terms, by_use[:, 0].sum(axis=1), factoring.arrivals.shape[1])
        by_pair = together - _log_best(by_use).sum(axis=1)
        if by_pair.max() > needed:
            return f"the factors at {name(*divmod(int(by_pair.argmax()), stats.counts.shape[1]))} are not independent"
        return None


def _log_best(counts: Floats) -> Floats:
    """The greatest log-likelihood of the counts along the last axis."""
    return xlogy(counts, counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)).sum(axis=-1)


def _log_terms(counts: Floats) -> Floats:
    return gammaln(counts + 0.5) - gammaln(0.5)


def _log_mixture(terms: Floats, totals: Floats, n_values: Ints | int) -> Floats:
    """The log-likelihood under Jeffreys' prior, given the sum of the `_log_terms` of the counts."""
    return terms + gammaln(n_values / 2) - gammaln(totals + n_values / 2)
