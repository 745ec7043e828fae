"""Chooses among the models of `--try-model`, and has the search go on with that one.

The models race on learn cases. The choice serves nothing: the pair of model and prompts still has to be
proven no worse than what is served.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean

from autoctx.core.case import Attempt, Case, Cost
from autoctx.core.codec import encode
from autoctx.core.reach import MODEL
from autoctx.core.settings import PREFIX
from autoctx.gates import power, promotion
from autoctx.gates.draft import convincing
from autoctx.orchestration.task import step
from autoctx.reports.measures import dollars
from autoctx.runtime import lost_answers
from autoctx.runtime.allowance import allowance, next_trial
from autoctx.runtime.context import RunContext
from autoctx.scenarios.base import FIRST_LOOK, require_working
from autoctx.scenarios.own_agent import NO_OTHER_MODEL
from autoctx.search.state import Draft, unseen_by
from autoctx.store import runs, scenarios
from autoctx.tasks.qualifying import costs, saving, shortfall
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count

MOST_ROUNDS = 5
RACE_SHARE = 0.2
"""Of the rollouts that the caps allow."""


@dataclass
class Runner:
    bundle: Bundle
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def scores(self) -> list[float]:
        return [attempt.outcome.score or 0.0 for attempt in self.attempts]

    def figures(self, cost: Cost) -> dict[str, object]:
        mean, cases = fmean(self.scores), len(self.scores)
        return {"model": self.bundle.model, "score": mean, "cost": asdict(cost), "cases": cases}

    def play(self, run: RunContext, cases: list[Case]) -> None:
        self.attempts += run.play_learn(self.bundle, cases)

    def is_clearly_behind(self, other: "Runner") -> bool:
        return convincing([theirs - ours for theirs, ours in zip(other.scores, self.scores, strict=True)])


@step("model-choice", "model choice")
def model_choice(run: RunContext) -> None:
    """Race the models that are cheaper than the present one, and start the drafts again with the winner."""
    db, size = run.db, run.config.round_size
    present = Runner(run.bundle(runs.state(db, run.run_id).opening).teacher)
    draft = run.bundle(run.search.champion.digest)
    cases = [*filter(unseen_by([present.bundle, draft], run.learn), run.learn_cycle)] or run.learn_cycle
    rivals = [Runner(draft.with_model(model)) for model in run.config.try_models]
    for block in (cases[:size][:FIRST_LOOK], cases[FIRST_LOOK:size]):  # a mistake shows in the first
        present.play(run, block)
        require_working([attempt.outcome for attempt in present.attempts], 1)
        for rival in rivals:
            rival.play(run, block)
            _require_comparable(run, present, rival)
    for rival in rivals:
        before, after = costs(present.attempts, rival.attempts)
        figures = {**rival.figures(after), "present": present.figures(before)}
        run.emit("model_measured", _describe(present, rival), **figures)

    cheaper = [rival for rival in rivals if saving(*costs(present.attempts, rival.attempts))]
    search = replace(run.search, tried_model="")
    if cheaper:
        winner = _race(run, present, cheaper, cases)
        scores = {a.case.id: a.outcome.score for a in winner.attempts if a.outcome.score is not None}
        search.drafts, search.tried_model = [Draft(winner.bundle.digest, scores=scores)], winner.bundle.model
        search.served_answers = lost_answers.answered_right(run, present.attempts) if run.reflective else []
        scenarios.save_bundle(db, winner.bundle, draft.digest, "model")
        run.emit("model_chosen", f"The search goes on with {search.tried_model}.", model=search.tried_model)
        _warn_of_few_rows(run, present, winner)
    else:
        run.log.warn("No model of --try-model is cheaper, so the search goes on with the present one.")
    stored, best = encode(search), search.champion.digest
    with db.transaction():
        runs.update(db, run.run_id, search=stored, draft=best)
        if scenarios.get(db, run.name).draft == draft.digest:
            scenarios.set_drafts(db, run.name, best, stored)
    run.search = search


def _require_comparable(run: RunContext, present: Runner, rival: Runner) -> None:
    """Raise unless the model answers, reaches the agent, and has a price like the present one."""
    model, outcomes = rival.bundle.model, [attempt.outcome for attempt in rival.attempts]
    if all(outcome.error for outcome in outcomes):
        raise InputError(f"Every attempt with --try-model {model} failed. {outcomes[0].feedback}")
    before, after = costs(present.attempts, rival.attempts)
    if all(outcome.reached is not None and MODEL not in outcome.reached for outcome in outcomes):
        raise InputError(NO_OTHER_MODEL)
    if before.usd is None or after.usd is None:
        how = "Give --price MODEL=IN/OUT, in dollars per million tokens, for each model that has no price"
        how = how if after.input_tokens else "No model call was seen, so have your agent report its cost"
        raise InputError(f"What an answer costs is unknown, so {model} cannot be shown to be cheaper. {how}.")


def _describe(present: Runner, rival: Runner) -> str:
    before, after = costs(present.attempts, rival.attempts)
    prices = [
        dollars(cost.usd) if before.usd or after.usd else f"{cost.model_seconds:.2f} s"
        for cost in (after, before)
    ]
    return (
        f"{rival.bundle.model} scores {fmean(rival.scores):.2f} at {prices[0]} an answer, against "
        f"{fmean(present.scores):.2f} at {prices[1]} now, on {count(len(rival.scores), 'learn case')}."
    )


def _warn_of_few_rows(run: RunContext, present: Runner, winner: Runner) -> None:
    """Say early that two models which fail on different rows take many pairs to be proven alike."""
    leads = [ours - theirs for ours, theirs in zip(winner.scores, present.scores, strict=False)]
    luck = [min(sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)) / len(leads)] * 2
    edges = promotion.edges([1.0, -1.0, 0.0], run.config.margin)
    design = next_trial(run.db, run.sealed, run.config, run.run_id)
    needed = power.pairs_needed(dict(zip(edges, [*luck, 1 - sum(luck)], strict=True)), design.level)
    if luck[0] and needed and needed > len(design.units):
        run.log.warn(
            f"The two models fail on different rows. If {winner.bundle.model} is just as good, "
            f"{shortfall(needed, design)}. About {design.rows_for(needed):,} rows in all would do, "
            f"or a wider {PREFIX}NO_WORSE_MARGIN."
        )


def _race(run: RunContext, present: Runner, rivals: list[Runner], cases: list[Case]) -> Runner:
    """Return the cheapest of the models that score about as well as the best.

    One round cannot tell a small loss from luck, so they play on until one is left.
    """
    size, room = run.config.round_size, RACE_SHARE * allowance(run).rollouts / len(rivals)
    most = run.once("model race", int, lambda: int(min(MOST_ROUNDS * size, size + room, len(cases))))
    for start in range(size, most, size):
        rivals = [one for one in rivals if not any(map(one.is_clearly_behind, rivals))]
        for rival in rivals if len(rivals) > 1 else ():
            rival.play(run, cases[start : min(start + size, most)])

    def price(rival: Runner) -> tuple[float, float]:
        cost = costs(present.attempts, rival.attempts)[1]
        return math.inf if cost.usd is None else cost.usd, cost.model_seconds

    least = max(fmean(rival.scores) for rival in rivals) - run.config.margin / 2
    return min((rival for rival in rivals if fmean(rival.scores) >= least), key=price)
