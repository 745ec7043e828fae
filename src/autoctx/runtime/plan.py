"""What a run will cost and be able to confirm, worked out before any spending."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from autoctx.core.model import Caps, Route, Usage
from autoctx.core.run import RunConfig
from autoctx.core.settings import PREFIX
from autoctx.core.verdict import risk
from autoctx.gates import power, promotion
from autoctx.gates.budget import Design
from autoctx.providers import prices
from autoctx.runtime.allowance import LARGE_GAIN, SAVING_SHARE, next_trial, reserve, ties_needed
from autoctx.runtime.sources.load import Prepared
from autoctx.scenarios.agent import AgentScenario
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.kernels.study import KernelStudy
from autoctx.scenarios.repo.agent import most_usd
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.scenarios.studies.study import Study
from autoctx.search.prompting import CAPS
from autoctx.search.state import WINDOW
from autoctx.store import runs
from autoctx.store.database import Database
from autoctx_runtime.context import Context
from autoctx_runtime.secrets import variable_in
from autoctx_runtime.text import count, tokens

USUAL_GAIN = 0.2
JUDGED_TOKENS = 400
"""A guess at the length of an output that a judge scores."""
USUAL_REPLY = 1500
"""A guess at the tokens of a role's reply, with its thinking."""
LEAST_GROWTH, SHOWN_EXAMPLES = 200, 4
"""A context is taken to double in tokens, or to gain these, and to show so many examples where it may."""
ROLE_FRAME, ROWS_READ = 600, 20
"""The tokens of a role's own instructions, and about how many attempts it is shown."""
USUAL_GENERATIONS = 4 * WINDOW
FEWEST_GENERATIONS = 3
NEW_EPOCH = (
    "The agent, or how or where it is scored, is not that of the last run. So this starts a new "
    "epoch: the best draft goes on, and no earlier score is compared with a new one."
)


@dataclass(frozen=True)
class Data:
    """How a data file was read."""

    file: str
    rows: int
    inputs: list[str]
    expected: str | None
    group: str | None
    must_pass: str | None
    scorer: str

    def line(self) -> str:
        named = {"expected": self.expected, "group": self.group, "must-pass": self.must_pass}
        columns = [f"input {', '.join(map(repr, self.inputs))}"]
        columns += [f"{role} {column!r}" for role, column in named.items() if column]
        rows = count(self.rows, "row") + (f" of {self.file}" if self.file else "")
        return f"Data: {rows}; {'; '.join(columns)}. Scorer: {self.scorer}."


@dataclass(frozen=True)
class Smaller:
    """A gain that is too small for the data, and the rows in all that would confirm it four times in five."""

    gain: float
    rows: int


@dataclass(frozen=True)
class Plan:
    scenario: str
    agent: str
    models: dict[str, str]
    learn_cases: int
    sealed_cases: int
    pairs: int
    """The most that the trial can play, given the data and the caps."""
    level: float
    smallest_gain: float | None
    """The least pass-rate gain that the trial would confirm about four times in five."""
    generations: int
    rollouts: int
    usd: float | None
    """With `generations` and `rollouts`, an estimate."""
    warnings: list[str]
    study: str = ""
    """What a study measures, and where. It takes the place of the lines on the agent and the gain."""
    data: Data | None = None
    margin: float | None = None
    """Set when the run is after a cheaper bundle, which may lose this much."""
    power: float | None = None
    """The share of simulated trials that confirm `smallest_gain`."""
    smaller: Smaller | None = None
    steady_gain: float | None = None
    """For a judge's graded scores: the least gain that the trial would confirm if every case had it."""

    def lines(self) -> list[str]:
        by_model: dict[str, list[str]] = {}
        for role, model in self.models.items():
            by_model.setdefault(model, []).append(role)
        models = "; ".join(f"{model} ({', '.join(roles)})" for model, roles in by_model.items())
        cost = "price unknown" if self.usd is None else f"roughly ${self.usd:.2f}" if self.usd else "$0"
        reach = "can confirm no gain"
        if self.margin is not None:
            reach = f"serves a cheaper bundle if it is no worse by {self.margin:g}"
        elif self.smallest_gain:
            reach = f"can confirm a gain of about {self.smallest_gain:.2f} or more"
            reach += f", {self.power:.0%} of the time" if self.power else ""
            if self.steady_gain:
                reach += f", or of {self.steady_gain:.2f} on every case"
            if self.smaller:
                reach += f". A gain of {self.smaller.gain:.2f} takes about {self.smaller.rows:,} rows"
        if self.study:
            proposers = f"Proposers: the tuner, and {models}." if models else "The tuner alone proposes."
            plan = f"Plan: about {count(self.generations, 'generation')}, {cost}."
            return [f"{self.scenario}: {self.study}", *([proposers, plan] if self.generations else [])]
        if self.learn_cases == 1 and not self.sealed_cases:
            return [f"Agent: {self.agent}.", *([f"Models: {models}."] if models else [])]
        return [
            f"{self.scenario}: {self.learn_cases:,} cases to learn from, {self.sealed_cases:,} sealed. "
            f"Agent: {self.agent}.",
            *([self.data.line()] if self.data else []),
            f"Models: {models}." if models else "No model is set, so only changes that need none are tried.",
            f"Plan: about {count(self.generations, 'generation')} and {self.rollouts:,} rollouts, {cost}.",
            f"A trial of up to {count(self.pairs, 'pair')}, {risk(self.level)}, {reach}.",
        ]


@dataclass(frozen=True)
class Sizes:
    """The usual tokens of an attempt, halfway through a run."""

    start: int
    """Of the context that the run starts from."""
    context: int
    input: int
    answer: int


def _sizes(prepared: Prepared, config: RunConfig) -> Sizes | None:
    """Guess them from the prompt and the rows. Return None where no agent answers."""
    scenario, sample = prepared.scenario, prepared.learn[:200]
    if not (isinstance(scenario, AgentScenario) and scenario.answers_per_rollout):
        return None
    start = tokens(str(Context(scenario.baseline())))
    given = int(fmean([tokens(case.input) for case in sample] or [0]))
    expected = int(fmean([tokens(case.expected or "") for case in sample] or [0]))
    answer = JUDGED_TOKENS if scenario.judge else 20 + expected
    examples = 0 if scenario.options.examples == "none" else SHOWN_EXAMPLES * (given + answer)
    growth = min(max(start, LEAST_GROWTH) + examples, config.context_tokens // 2)
    return Sizes(start, start + growth, given, answer)


def make_plan(db: Database, prepared: Prepared, config: RunConfig, sharers: int = 1) -> Plan:
    """Plan a run. In a campaign, it assumes an even share of the caps."""
    scenario, trial = prepared.scenario, next_trial(db, prepared.sealed, config, None)
    sizes = _sizes(prepared, config)
    agent, each = _agent(scenario, sizes)
    budget = _affordable(config.caps, scenario.calls_per_rollout, each) / sharers
    reflective = scenario.search_rules.costly and "coach" in config.routes
    kept = reserve(config, trial, LARGE_GAIN if reflective else USUAL_GAIN, budget, reflective)
    per_generation = 1 if config.single else 2 * min(config.round_size, len(prepared.learn))
    usual = scenario.experiments if isinstance(scenario, RecipeStudy) else USUAL_GENERATIONS
    wanted = usual if config.generations is None else config.generations
    generations = int(min(wanted, max(1, (budget - kept) / per_generation)))
    rollouts = int(min(budget, generations * per_generation + kept))
    share = SAVING_SHARE if config.seeks_saving else 0.5
    pairs = int(min(len(trial.units), (share * budget if wanted else budget) / trial.rollouts_per_pair))
    gain = power.smallest_gain(pairs, trial.level)
    found = round(power.simulated(gain, pairs, trial.level), 2) if gain else None
    smaller = _smaller_gain(scenario, trial, gain) if pairs == len(trial.units) else None

    warnings = [*prepared.notes, *scenario.cautions, *_dollar_warnings(config)]
    if scenario.search_rules.edits == "prompts" and "coach" not in config.routes and wanted:
        warnings.append(f"No model is set, so no prompt can be rewritten. Set {PREFIX}AGENT_PROVIDER.")
    if variable := variable_in("\n".join(case.expected or "" for case in prepared.learn)):
        warnings.append(
            f"Some expected answers hold the value of {variable}, which is taken for a key and struck out of "
            "the agent's answers, so those rows cannot pass. Unset or rename the variable."
        )
    changed = runs.latest_epoch(db, config.definition.name) not in (None, scenario.epoch)
    if changed and not isinstance(scenario, RecipeStudy):
        warnings.append(NEW_EPOCH)
    full_round = (1 if reflective else 2) * min(scenario.search_rules.round_size, len(prepared.learn))
    if budget - kept < min(wanted, FEWEST_GENERATIONS) * full_round and not config.single:
        warnings.append(
            f"The budget allows only about {budget:.0f} rollouts: hardly enough to try one proposal "
            "properly and confirm it. Raise the cap."
        )
    if config.seeks_saving:
        warnings += _too_few_ties(config, trial, min(len(trial.units), kept / trial.rollouts_per_pair))
    elif pairs == len(trial.units) and not (config.single or config.gauge):
        warnings += _too_little_data(trial, gain)
    return Plan(
        scenario=config.definition.name,
        agent=agent,
        models={role: f"{route.provider} {route.model}" for role, route in config.routes.items()},
        learn_cases=len(prepared.learn),
        sealed_cases=len(prepared.sealed),
        pairs=pairs,
        level=trial.level,
        smallest_gain=gain,
        generations=generations,
        rollouts=rollouts,
        usd=_cost(scenario, config, sizes, generations, each and each * rollouts),
        warnings=warnings,
        study=_study(prepared, pairs, trial.level),
        data=_data(prepared),
        margin=config.margin if config.seeks_saving else None,
        power=found,
        smaller=smaller,
        steady_gain=power.steady_gain(pairs, trial.level) if gain and scenario.judge else None,
    )


def _smaller_gain(scenario: Scenario, trial: Design, gain: float | None) -> Smaller | None:
    if not (gain and isinstance(scenario, AgentScenario) and scenario.trial_rules.grows_with_rows):
        return None
    half = round(gain / 2, 2)
    needed = power.pairs_needed(power.for_gain(half), trial.level)
    if needed is None or needed > promotion.MOST_PAIRS:
        return None
    return Smaller(half, trial.rows_for(needed))


def _data(prepared: Prepared) -> Data | None:
    if not (isinstance(prepared.scenario, AgentScenario) and prepared.scenario.options.columns.inputs):
        return None
    options, rows = prepared.scenario.options, len(prepared.learn) + len(prepared.sealed)
    read = options.columns
    return Data(
        options.path, rows, list(read.inputs), read.expected, read.group, read.must_pass, options.scorer
    )


def _affordable(caps: Caps, calls_each: int, usd_each: float | None) -> float:
    """Return how many rollouts the caps allow."""
    calls = caps.max_calls / calls_each if caps.max_calls and calls_each else None
    money = caps.max_usd / usd_each if caps.max_usd is not None and usd_each else None
    return min(limit for limit in (caps.max_rollouts, calls, money, math.inf) if limit is not None)


def _cost(
    scenario: Scenario, config: RunConfig, sizes: Sizes | None, generations: int, of_rollouts: float | None
) -> float | None:
    writers = ("competitor", "analyst") if scenario.search_rules.artifact else ("analyst", "coach")
    options = scenario.options if isinstance(scenario, AgentScenario) else None
    if not (options and options.route and not options.repo and scenario.calls_per_rollout <= 2):
        sizes = None  # the roles also read traces, of unknown length
    roles = [_role_cost(route, sizes) for role, route in config.routes.items() if role in writers]
    rent = config.executor.rental.most_usd if config.executor.rental else 0.0
    costs = [of_rollouts, *(cost and cost * generations / 2 for cost in roles)]
    costs.append(rent * (generations + 2) * (1 if scenario.runs_jobs else 4))
    return None if None in costs else min(sum(filter(None, costs)), config.caps.max_usd or math.inf)


def _too_little_data(trial: Design, gain: float | None) -> Iterator[str]:
    if gain is None or gain > 0.5:
        needed = power.pairs_needed(power.for_gain(USUAL_GAIN), trial.level) or 0
        yield (
            "There is too little unused data to confirm a likely gain, so the draft may stay unconfirmed. "
            f"For a gain of {USUAL_GAIN}, about {trial.rows_for(needed):,} rows would do."
        )


def _too_few_ties(config: RunConfig, trial: Design, pairs: float) -> Iterator[str]:
    if pairs < (needed := ties_needed(config, trial.level)) < math.inf:
        short = len(trial.units) < needed
        more = f"about {trial.rows_for(int(needed)):,} rows" if short else "a higher cap"
        yield (
            f"To prove a cheaper bundle no worse by {config.margin:g} takes {needed} sealed pairs if all are "
            f"ties, and {'there are' if short else 'the caps leave'} {pairs:.0f}. So it will be served only "
            f"if it also wins some. Give {more}, or a wider {PREFIX}NO_WORSE_MARGIN."
        )


def _study(prepared: Prepared, pairs: int, level: float) -> str:
    scenario, guiding = prepared.scenario, len(prepared.learn)
    if not isinstance(scenario, Study):
        return ""
    if isinstance(scenario, RecipeStudy):
        return scenario.outline
    what = f"shapes on {scenario.options.hardware}" if isinstance(scenario, KernelStudy) else "seeds"
    return f"{guiding} {what} guide the search. Up to {pairs} fresh ones confirm it, {risk(level)}."


def _dollar_warnings(config: RunConfig) -> Iterator[str]:
    if config.caps.max_usd is None:
        return
    dearest = max(map(prices.least_reserve, config.routes.values()), default=0.0)
    if dearest > config.caps.max_usd / 2:
        yield (
            f"One model call has to reserve ${dearest:.3f} or more, so this --max-usd will end the run "
            f"early. Raise it, or lower {PREFIX}MAX_OUTPUT_TOKENS."
        )
    if config.executor.rental and (rent := config.executor.rental.most_usd) > config.caps.max_usd / 3:
        yield f"Each sandbox has to reserve ${rent:.2f}, so this --max-usd may end the run early."


def _agent(scenario: Scenario, sizes: Sizes | None) -> tuple[str, float | None]:
    """Return the agent's name, and the likely price of a rollout."""
    if not (isinstance(scenario, AgentScenario) and sizes):
        return "a rule table" if isinstance(scenario, AgentScenario) else "a strategy", 0.0
    options, judge = scenario.options, scenario.judge
    if options.repo and options.route:
        place = "this folder" if options.repo.path == "." else options.repo.path
        return f"{options.route.provider}, in copies of {place}", most_usd(options, options.route)
    name, answer, judging = options.agent or "", options.usd_per_rollout, 0.0
    if options.route:
        name = f"the model {options.route.model}"
        answer = prices.cost(options.route, Usage(sizes.context + sizes.input, sizes.answer))
    if judge:
        task = sizes.start + tokens(str(judge.rubric))
        one = prices.cost(judge.panel.judge, Usage(task + sizes.input + sizes.answer + 200, 150))
        if one is None:
            return name, None
        judging = one * judge.panel.samples
    return name, None if answer is None else answer * scenario.answers_per_rollout + judging


def _role_cost(route: Route, sizes: Sizes | None) -> float | None:
    """Return the likely price of a role's call. Where the sizes are unknown, its room is half full."""
    room = CAPS[route.tier]
    read = room // 2
    if sizes:
        attempt = sizes.input + 2 * sizes.answer  # feedback is about as long as an answer
        read = min(room, ROLE_FRAME + sizes.context + ROWS_READ * attempt)
    return prices.cost(route, Usage(read, min(route.max_output_tokens, USUAL_REPLY)))
