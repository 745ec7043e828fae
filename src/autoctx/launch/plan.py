"""What a run will do, cost and be able to confirm, worked out before it spends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from autoctx.core.context import Context
from autoctx.core.route import Request, Route, Usage
from autoctx.core.run import RunConfig
from autoctx.core.secrets import variable_in
from autoctx.core.settings import PREFIX
from autoctx.core.spend import Caps
from autoctx.core.text import count, tokens
from autoctx.gates import power
from autoctx.gates.design import Design
from autoctx.knowledge.prompting import CAPS
from autoctx.knowledge.search import WINDOW
from autoctx.launch.preparation import Prepared
from autoctx.providers import prices
from autoctx.providers.agents.commands import DIALECTS
from autoctx.scenarios.agent_scenario import AgentScenario
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data.coding_agent import most_usd
from autoctx.scenarios.kernels.study import KernelStudy
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.store import runs
from autoctx.store.database import Database
from autoctx.tasks.allowance import reserve
from autoctx.tasks.trial_design import next_trial

USUAL_GAIN, USUAL_JUDGED_GAIN = 0.2, 0.15
JUDGED_TOKENS = 400
"""A guess at the length of an output that a judge scores."""
USUAL_GENERATIONS = 4 * WINDOW
FEWEST_GENERATIONS = 3
NEW_EPOCH = (
    "The agent, or how or where it is scored, is not that of the last run. So this starts a new "
    "epoch: the best draft goes on, and no earlier score is compared with a new one."
)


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
    """The least pass-rate gain that the trial would confirm four times in five."""
    generations: int
    rollouts: int
    usd: float | None
    """With `generations` and `rollouts`, an estimate."""
    warnings: list[str]
    study: str = ""
    """What a study measures, and where. It takes the place of the lines on the agent and the gain."""

    def lines(self) -> list[str]:
        by_model: dict[str, list[str]] = {}
        for role, model in self.models.items():
            by_model.setdefault(model, []).append(role)
        models = "; ".join(f"{model} ({', '.join(roles)})" for model, roles in by_model.items())
        cost = "price unknown" if self.usd is None else f"roughly ${self.usd:.2f}" if self.usd else "$0"
        reach = (
            f"can confirm a gain of about {self.smallest_gain:.2f} or more"
            if self.smallest_gain
            else "can confirm no gain"
        )
        if self.study:
            proposers = f"Proposers: the tuner, and {models}." if models else "The tuner alone proposes."
            plan = f"Plan: about {count(self.generations, 'generation')}, {cost}."
            return [f"{self.scenario}: {self.study}", *([proposers, plan] if self.generations else [])]
        if self.learn_cases == 1 and not self.sealed_cases:
            return [f"Agent: {self.agent}.", *([f"Models: {models}."] if models else [])]
        return [
            f"{self.scenario}: {self.learn_cases:,} cases to learn from, {self.sealed_cases:,} sealed. "
            f"Agent: {self.agent}.",
            f"Models: {models}." if models else "Provider: deterministic, so no model is consulted.",
            f"Plan: about {count(self.generations, 'generation')} and {self.rollouts:,} rollouts, {cost}.",
            f"A trial of up to {count(self.pairs, 'pair')} at level {self.level:.3g} {reach}.",
        ]


def make_plan(db: Database, prepared: Prepared, config: RunConfig, sharers: int = 1) -> Plan:
    """In a campaign, it assumes an even share of the caps."""
    scenario, trial = prepared.scenario, next_trial(db, prepared.sealed, config, None)
    agent, each = _agent(prepared, config)
    budget = _affordable(config.caps, scenario.calls_per_rollout, each) / sharers
    kept = reserve(config, trial, USUAL_GAIN, budget)
    per_generation = 1 if config.single else 2 * min(config.round_size, len(prepared.learn))
    usual = scenario.experiments if isinstance(scenario, RecipeStudy) else USUAL_GENERATIONS
    wanted = usual if config.generations is None else config.generations
    generations = int(min(wanted, max(1, (budget - kept) / per_generation)))
    rollouts = int(min(budget, generations * per_generation + kept))
    pairs = int(min(len(trial.units), (budget / 2 if wanted else budget) / trial.rollouts_per_pair))
    gain = power.smallest_gain(pairs, trial.level)
    if gain and scenario.judge:  # a lead of a whole clip counts as a clean win
        gain = round(gain * scenario.clip, 4)

    warnings = [*prepared.notes, *scenario.cautions, *_dollar_warnings(config, each)]
    if variable := variable_in("\n".join(case.expected or "" for case in prepared.learn)):
        warnings.append(
            f"Some expected answers hold the value of {variable}, which is taken for a key and struck out of "
            "the agent's answers, so those rows cannot pass. Unset or rename the variable."
        )
    changed = runs.latest_epoch(db, config.definition.name) not in (None, scenario.epoch)
    if changed and not isinstance(scenario, RecipeStudy):
        warnings.append(NEW_EPOCH)
    full_round = 2 * min(scenario.round_size, len(prepared.learn))
    if budget - kept < min(wanted, FEWEST_GENERATIONS) * full_round and not config.single:
        warnings.append(
            f"The budget allows only about {budget:.0f} rollouts: hardly enough to try one proposal "
            "properly and confirm it. Raise the cap."
        )
    if pairs == len(trial.units) and not (config.single or config.gauge):
        warnings += _too_little_data(scenario, trial, gain)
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
        usd=_cost(scenario, config, generations, each and each * rollouts),
        warnings=warnings,
        study=_study(prepared, pairs, trial.level),
    )


def _affordable(caps: Caps, calls_each: int, usd_each: float | None) -> float:
    """In rollouts."""
    calls = caps.max_calls / calls_each if caps.max_calls and calls_each else None
    money = caps.max_usd / usd_each if caps.max_usd is not None and usd_each else None
    return min(limit for limit in (caps.max_rollouts, calls, money, math.inf) if limit is not None)


def _cost(scenario: Scenario, config: RunConfig, generations: int, of_rollouts: float | None) -> float | None:
    writers = ("competitor", "analyst") if scenario.craft else ("analyst", "coach")
    roles = [_role_cost(route) for role, route in config.routes.items() if role in writers]
    rent = config.executor.rental.most_usd if config.executor.rental else 0.0
    costs = [of_rollouts, *(cost and cost * generations / 2 for cost in roles)]
    costs.append(rent * (generations + 2) * (1 if scenario.runs_jobs else 4))
    return None if None in costs else min(sum(filter(None, costs)), config.caps.max_usd or math.inf)


def _too_little_data(scenario: Scenario, trial: Design, gain: float | None) -> Iterator[str]:
    scale, likely = (scenario.clip, USUAL_JUDGED_GAIN) if scenario.judge else (1, USUAL_GAIN)
    if gain is None or gain > (0.75 * scale if scenario.judge else 0.5):
        needed = power.pairs_needed(power.for_gain(likely / scale), trial.level) or 0
        yield (
            "There is too little unused data to confirm a likely gain, so the draft may stay unconfirmed. "
            f"For a gain of {likely}, about {trial.rows_for(needed):,} rows would do."
        )


def _study(prepared: Prepared, pairs: int, level: float) -> str:
    scenario, guiding = prepared.scenario, len(prepared.learn)
    if not scenario.gauge:
        return ""
    if isinstance(scenario, RecipeStudy):
        return scenario.outline
    what = f"shapes on {scenario.options.hardware}" if isinstance(scenario, KernelStudy) else "seeds"
    return f"{guiding} {what} guide the search. Up to {pairs} fresh ones confirm it, at level {level:.3g}."


def _dollar_warnings(config: RunConfig, each: float | None) -> Iterator[str]:
    if config.caps.max_usd is None:
        return
    dearest = max((prices.most(route, Request([])) or 0.0 for route in config.routes.values()), default=0.0)
    if dearest > config.caps.max_usd / 2:
        yield (
            f"One model call has to reserve ${dearest:.3f} or more, so this --max-usd will end the run "
            f"early. Raise it, or lower {PREFIX}MAX_OUTPUT_TOKENS."
        )
    if any(
        route.provider in DIALECTS and prices.most(route, Request([])) for route in config.routes.values()
    ):
        yield "A coding agent takes no limit on its output, so the calls in flight can pass --max-usd."
    if each is None:
        yield (
            "Without --usd-per-rollout, each call's price is guessed from what your agent has reported, "
            "so a much dearer call can pass --max-usd. If it reports no cost, the run fails at its first "
            "call: give 0 for an agent that is free."
        )
    if config.executor.rental and (rent := config.executor.rental.most_usd) > config.caps.max_usd / 3:
        yield f"Each sandbox has to reserve ${rent:.2f}, so this --max-usd may end the run early."


def _agent(prepared: Prepared, config: RunConfig) -> tuple[str, float | None]:
    """Its name, and the likely price of a rollout with a half-full context."""
    scenario = prepared.scenario
    if not (isinstance(scenario, AgentScenario) and scenario.answers_per_rollout):
        return "a rule table" if isinstance(scenario, AgentScenario) else "a strategy", 0.0
    options, sample, judge = scenario.options, prepared.learn[:200], scenario.judge
    if options.repo and options.route:
        place = "this folder" if options.repo.path == "." else options.repo.path
        return f"{options.route.provider}, in copies of {place}", most_usd(options, options.route)
    read = tokens(str(Context(scenario.baseline()))) + int(fmean([tokens(c.input) for c in sample] or [0]))
    written = JUDGED_TOKENS if judge else 20 + int(fmean([tokens(c.expected or "") for c in sample] or [0]))
    name, answer, judging = options.agent or "", options.usd_per_rollout, 0.0
    if options.route:
        name = f"the model {options.route.model}"
        answer = prices.cost(options.route, Usage(read + config.context_tokens // 2, written))
    if judge:
        usage = Usage(read + written + tokens(str(judge.rubric)) + 200, 150)
        one = prices.cost(judge.panel.judge, usage)
        if one is None:
            return name, None
        judging = one * judge.panel.samples
    return name, None if answer is None else answer * scenario.answers_per_rollout + judging


def _role_cost(route: Route) -> float | None:
    return prices.cost(route, Usage(CAPS[route.tier] // 2, route.max_output_tokens // 4))
