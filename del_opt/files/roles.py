"""The columns that could change the answer, as other people name them."""

from dataclasses import replace

from del_opt.files.columns import TERMINATED, Wanted
from del_opt.files.other_columns import Role, all_equal, are_constant
from del_opt.files.tables import Table
from del_opt.model.labels import COST_WORDS

_ENDS = Role(
    "done",
    "end episodes",
    "If it is true at each step that ends one, pass {name:done}.",
    names=f"{TERMINATED} done isdone dones terminationreason endreason donereason steptype",
    words="terminal terminals terminated terminate terminates termination terminations absorbing absorbed done dones",
    flag_words="d term end ends ended ending eoe last final finish finished over stop stopped goal exit dead reset "
    "complete completed gameover notdone nonterminal continue continues mask masks",
    cells="terminal terminated absorbing",
    is_harmless=all_equal(0),
)
# Beside a column that is read, `done` and its like also count time limits.
_OTHER_ENDS = replace(_ENDS, names="", words="", flag_words=f"{TERMINATED} absorbing", cells="")

FIRST_STEPS = Role(
    "done",
    "mark where episodes start, and so where they end",
    "Add a column `done` that is true at each step that ends one.",
    names="episodestart episodestarts isfirst first newepisode",
    is_harmless=are_constant,
)
TIME_LIMITS = Role(
    "truncated",
    "mark episodes that a time limit cut short",
    "A time limit is no part of a model; pose it with horizon=H and start=STATE.",
    flag_words="truncated truncation truncations trunc timeout timeouts timelimit",
    is_harmless=all_equal(0),
)
AVAILABLE = Role(
    "available",
    "say which actions are available",
    "Leave out the rows that do not apply. In a model, a column `available` of true and false does that too.",
    names="available availability isavailable availableactions actionmask",
    flag_words="available avail allowed feasible admissible legal enabled valid permitted possible active mask "
    "include included",
    is_harmless=all_equal(1),
)
UNAVAILABLE = replace(
    AVAILABLE,
    names="",
    flag_words="unavailable disallowed infeasible illegal disabled invalid forbidden prohibited blocked masked "
    "inactive exclude excluded",
    is_harmless=all_equal(0),
)
COUNTS = Role(
    "count",
    "say how often each row occurred",
    "If it holds whole counts, pass {name:count}.",
    # pandas calls the sizes of groups 0.
    names="0 n w cnt num number size times visits samples repeats repetitions multiplicity proportion share "
    "nobs nrows ntimes nvisits nsamples numsamples numvisits",
    words="count counts weight weights wt freq frequency occurrences",
    unless="step steps episode frame",
    is_harmless=all_equal(1),
)
PROBABILITIES = Role(
    "probability",
    "hold probabilities, so that this is a model and no log",
    "Read a model with `load`.",
    names="p pr",
    words="probability probabilities prob probs proba chance likelihood",
    unless="action policy behaviour behavior log",
)
DISCOUNT = Role(
    "discount",
    "hold a discount",
    "To pose it, pass that one value as discount=GAMMA or --discount, with start=STATE or --start.",
    names="beta",
    words="discount discounts gamma γ",
    is_harmless=all_equal(1),
)
HORIZON = Role(
    "horizon",
    "hold a horizon",
    "To pose it, pass that one value as horizon=H or --horizon, with start=STATE or --start.",
    words="horizon",
)
DURATIONS = Role(
    "duration",
    "say how long each step lasts",
    "All steps of an MDP last equally long, so uniformise the model first.",
    names="duration sojourn sojourntime holdingtime transitiontime tau dt",
    is_harmless=are_constant,
)
NOISE = Role(
    "sigma",
    "say how noisy the rewards are",
    "That is declared with one value for all pairs, as in reward_model=Gaussian(sigma) or --rewards gaussian:SIGMA.",
    words="sigma std stdev stddev sd variance",
)
MODELS = Role(
    "outcome",
    "tell several models apart",
    "Keep the rows of one.",
    names="idoutcome outcomeid idmodel modelid model scenario",
    is_harmless=are_constant,
)
_IN_ONE_COLUMN = "Put all that a step is worth in one column, or say which counts, as with {name:%s}."
_REWARDS = Role(
    "reward",
    "hold rewards too",
    _IN_ONE_COLUMN % "reward",
    words="reward rewards bonus payoff profit revenue utility",
    unless="cumulative cum running total sum episode expected mean average avg discounted std sd sigma",
    is_harmless=all_equal(0),
)
_COSTS = Role(
    "cost",
    "hold costs, beside the rewards or costs that are read",
    _IN_ONE_COLUMN % "cost",
    words=" ".join(sorted(COST_WORDS)),
    unless="cumulative cum running",
    is_harmless=all_equal(0),
)
_SENSE = Role(
    "sense",
    "say whether to minimise",
    "A column `cost` is minimised, and a column `reward` is maximised.",
    names="sense objective minimise minimize maximise maximize",
)


def ends_in(table: Table) -> Role:
    return _OTHER_ENDS if "done" in table.columns else _ENDS


def objectives_under(wanted: Wanted) -> list[Role]:
    """A user who names the column of rewards or of costs has said that the others do not count."""
    return [] if wanted.names_objective else [_REWARDS, _COSTS, _SENSE]
