"""The user's own agent, each call of which is claimed from the ledger.

The model calls that it makes meanwhile are claims of their own, through the gateway. What the first answers
show of those decides whether the run can do what was asked of it.
"""

import itertools
import re
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoctx.core.case import Case, Cost, trace_text
from autoctx.core.errors import REFUSAL, CallError, Halt
from autoctx.core.limits import read_text
from autoctx.core.model import Caps, Charge
from autoctx.core.prompts import PromptFile
from autoctx.core.reach import INSTRUCTIONS, MODEL, WHOLE, holds
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.text import brief
from autoctx.executors.process import Crash, fault, in_background
from autoctx.executors.user_code import BrokenOff
from autoctx.gateway.billing import Billing
from autoctx.gateway.session import Rollout, Session
from autoctx.gateway.substitution import Swap, Unplaceable
from autoctx.ledger.ledger import RATE_LIMIT_RETRIES, Call, CutShort, PaidError
from autoctx.ledger.models import Models, check_legacy_limits
from autoctx.providers.prices import is_priced
from autoctx.providers.routing import endpoint_of, route_at, with_model
from autoctx.scenarios.agent_options import RULES, Answer, DataOptions, rollout_key
from autoctx.scenarios.agent_program import AgentProgram, envelope_like, gateway_services
from autoctx.scenarios.base import FIRST_LOOK
from autoctx.store.claims import AGENT
from autoctx_runtime.bundle import MODEL_NAME, Bundle, prompt_component
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

LONG_LOOK = 60
"""Answers, for a comparison whose calls are seen. Its prompt may be one that few rows use."""
WENT_ROUND = (
    "Your agent answered without a model call through the gateway, which sees only calls to the address in "
    "OPENAI_BASE_URL or ANTHROPIC_BASE_URL. Set that variable, and have the agent keep the value that it "
    "inherits: loading `.env` again with override replaces it."
)
NO_OTHER_MODEL = f"No other model can reach your agent. {WENT_ROUND} Or have it read context.model."
FROM_CONTEXT = (
    "have it take its prompts from autoctx: a function from context.prompts[NAME], a command from NAME.md in "
    f'{PREFIX}PROMPTS_DIR, and a URL from "prompts".'
)


class Sightings:
    def __init__(self, options: DataOptions) -> None:
        self._gateway, self._lock = options.gateway, threading.Lock()
        self._files = {file.name: file.path for file in options.prompts}
        self._files = self._files or ({INSTRUCTIONS: "the given prompt"} if options.originals else {})
        self._measuring = bool(options.originals)
        self._answers, self._reached = 0, set[str]()

    def note(self, reached: Collection[str] | None) -> None:
        """Count an answer. One that an earlier release has stored does not say what it used."""
        with self._lock:
            self._answers += 1
            self._reached.update([WHOLE] if reached is None else reached)

    @property
    def reads_context(self) -> bool:
        return WHOLE in self._reached

    def unseen(self, after: int | None = None) -> list[str]:
        """Return the names of the prompts that none of the first answers, or any since, has used."""
        usual = LONG_LOOK if self._measuring and MODEL in self._reached else FIRST_LOOK
        enough = self._answers >= (after or usual)
        return [name for name in self._files if enough and not holds(self._reached, name)]

    def describe(self, unseen: list[str]) -> str:
        files = [self._files[name] for name in unseen]
        if not self._gateway:
            return f"With --no-gateway no other text for {files[0]} can reach your agent, so {FROM_CONTEXT}"
        if MODEL not in self._reached:
            return f"No other text for {files[0]} can reach your agent. {WENT_ROUND} Or {FROM_CONTEXT}"
        return (
            f"The text of {' or '.join(files)} was never seen in the model calls of your agent's "
            f"{self._answers} answers, so no other can take its place. The file has to hold what the agent "
            "sends, apart from placeholders and spacing."
        )

    def require_some(self) -> None:
        if (unseen := self.unseen()) and len(unseen) == len(self._files):
            raise InputError(self.describe(unseen))


UNPRICED = (
    "--max-usd could not be kept, since what a call of your agent costs is known only after it. Give "
    "--usd-per-rollout, or usd_per_rollout in a campaign's entry: the most that one call can cost, or 0 if "
    "it is free. A run that has begun without it can be held to --max-rollouts instead."
)
UNPLACEABLE = (
    "cannot be given this prompt, since it changes a template's block, or moves a placeholder whose value "
    "cannot be told from the text beside it"
)
OWN_THREAD = (
    "Your agent calls its model from a thread that outlives the answer, so the gateway cannot tell whose "
    "call it is. Name it as module:function, or give --no-gateway."
)
UNCAPPED = f"{UNPRICED} {WENT_ROUND} If it needs no model for some rows, give --usd-per-rollout."
SHORT_PATIENCE = 2
QUEUED_SHARE = 0.05
"""Of an answer's time limit. Once autoctx itself has taken that much, a timeout says nothing of the agent."""
SHORTCUT_SECONDS = 0.1
"""No hosted model answers so soon, so such an answer has not gone round the gateway."""


def require_price(options: DataOptions, caps: Caps, settings: Settings) -> None:
    """Refuse a cap in dollars for a user's agent that has no price, unless the gateway may see its calls.

    Any guess from earlier calls would fail at the first input that is dearer.
    """
    own = options.agent and not options.route and not (options.spec and options.agent == RULES)
    unpriced = own and caps.max_usd is not None and options.usd_per_rollout is None
    if unpriced and not any(service.in_use for service in gateway_services(options, settings)):
        raise InputError(UNPRICED)


def require_swappable(options: DataOptions | None, model: str, caps: Caps, settings: Settings) -> None:
    """Refuse another model where it could not take the agent's own one's place, or a cap not hold."""
    if not re.fullmatch(MODEL_NAME, model):
        raise InputError(f"{model!r} names no model. Give the service's own name for it.")
    if options and options.repo:
        raise InputError(
            f"With --repo the model cannot be swapped. Run `autoctx evaluate` with each as "
            f"{PREFIX}MODEL_COMPETITOR."
        )
    if not (options and (options.route or options.agent not in (None, RULES))):
        raise InputError(f"No model answers in this scenario, so {model} cannot take the place of one.")
    if options.route:
        routes = [with_model(options.route, model, options.prices)]
        check_legacy_limits(settings, routes[0], caps)
    else:
        services = gateway_services(options, settings)
        routes = [route_at(one.url, model, options.prices) for one in services if one.in_use]
    if routes and not any(map(is_priced, routes)):
        billing = Billing(caps.max_usd, covered=options.usd_per_rollout is not None)
        billing.require_price(repr(model), f"--price {model}=IN/OUT in dollars per million tokens, or ")


class _Queued(CallError):
    """An attempt ran out of time in autoctx's own queue."""


class OwnAgent:
    def __init__(self, options: DataOptions, program: AgentProgram, root: Path) -> None:
        self.options, self._program, self.sightings = options, program, Sightings(options)
        self.identity = digest(options.agent, options.agent_version, options.agent_source)
        self._endpoint = "" if program.program else endpoint_of(options.agent or "")
        self._held = {file.name: _held_texts(file, root) for file in options.prompts}
        self._has_called = False
        """The gateway has seen a model call of the agent's."""
        self._patience = RATE_LIMIT_RETRIES
        """Short once a call has waited in vain, so that a long outage does not take minutes for each case."""
        self._unseen_answers = 0
        self._uncapped = False
        """It has answered under a dollar cap at a cost that nobody can see."""

    def answer(
        self, bundle: Bundle, case: Case, models: Models, rollouts: int = 1, occasion: str = ""
    ) -> Answer:
        """Ask the agent, through the ledger.

        Raises CallError where the failure says nothing about the bundle.
        """
        require_price(self.options, models.caps, models.settings)
        bundle, stated, tries = self._with_prompts(bundle), self.options.usd_per_rollout, itertools.count()
        billing = Billing(models.caps.max_usd, covered=stated is not None)
        unknown = stated is None and billing.max_usd is None and not self._has_called
        reserve = Charge(calls=1, rollouts=rollouts, usd=stated or 0.0, unpriced=int(unknown))
        scope = digest(self.options.agent_version, occasion)
        given = [
            one for one in self.options.columns.layout.values(case.input).values() if isinstance(one, str)
        ]
        swaps, prices = self._swaps(bundle), self.options.prices
        rollout = Rollout(case, given or [case.input], Context(bundle), swaps, scope, prices, billing)
        self._program.startup.bill.settle(models.ledger.accounts)

        def send(seconds: float) -> tuple[Answer, Charge]:
            if self._uncapped:
                raise InputError(UNCAPPED)
            tried, session = next(tries), Session(self._program.gateway, models.ledger, rollout)
            try:
                answer = self._ask(session, rollout, seconds, models.settings)
            except _Queued as error:
                raise PaidError(str(error), replace(reserve, rollouts=0, unpriced=0), outage=True) from error
            except BrokenOff as error:
                raise PaidError(str(error), replace(reserve, rollouts=0), outage=True) from error
            except CallError as error:
                raise self._classified(error, tried) from error
            if tried:
                self._patience = RATE_LIMIT_RETRIES
            return answer, self._charge(answer, session, reserve, billing)

        fields = ",".join(envelope_like(case))
        key = rollout_key(
            self.identity,
            bundle,
            case,
            occasion + self.options.reuse_key(case) + fields + self._gateway_key(),
        )
        call = Call(key, AGENT, Answer, reserve, send, self.options.program_timeout, self._endpoint)
        try:
            answer = models.ledger.call(call)
        except CallError as error:
            if error.refused or not error.billed:
                raise
            return Answer("", crash=str(error))
        self._has_called |= bool(answer.calls)
        if not answer.crash:
            self.sightings.note(answer.reached)
        if self._uncapped:
            raise InputError(UNCAPPED)
        if self.options.prompts or self._has_service:  # with neither, a comparison ends with its doubt
            self.sightings.require_some()
        return answer

    @property
    def _has_service(self) -> bool:
        return self._has_called or any(service.in_use for service in self._program.gateway.services)

    def _gateway_key(self) -> str:
        """Tell answers apart by what the gateway puts the prompts in place of, and by its prices."""
        held: list[object] = [*(file.text for file in self.options.prompts), *self.options.originals]
        held += [self.options.prices] if self.options.prices else []
        used = any(service.in_use for service in self._program.gateway.services)
        return digest(held) if held and used else ""

    def _swaps(self, bundle: Bundle) -> list[Swap]:
        swaps = [Swap(name, tuple(texts), bundle.prompts[name]) for name, texts in self._held.items()]
        held = [*self.options.originals, *filter(None, [self.options.prompt])]
        if held and not swaps:
            swaps.append(Swap(INSTRUCTIONS, tuple(held), "".join(c.text for c in bundle.of("instructions"))))
        return swaps

    def _ask(self, session: Session, rollout: Rollout, seconds: float, settings: Settings) -> Answer:
        """Ask the program, and add what the gateway saw. When that ends the rollout, nobody waits for it."""
        started = time.monotonic()
        asking = in_background(
            lambda: self._program.ask(rollout.context, rollout.case, seconds, settings, session)
        )
        either: list[Future[Any]] = [asking, session.stopped]
        wait(either, return_when=FIRST_COMPLETED)
        took = time.monotonic() - started
        session.close(seconds - took)
        if session.stopped.done():
            error = session.stopped.result()
            if isinstance(error, Halt):
                raise CutShort(error.reason)
            raise CallError(UNPLACEABLE) if isinstance(error, Unplaceable) else error
        if took >= seconds and asking.exception() and session.queued_seconds > QUEUED_SHARE * seconds:
            raise _Queued("timed out while its calls waited for a cap or a rate limit")
        answer = _judged_by_calls(asking.result, session, rollout.case)
        taken = answer.reached or ()
        if session.calls and any(
            swap.changes_a_block and not holds(taken, swap.name) for swap in rollout.swaps
        ):
            raise CallError(UNPLACEABLE)
        if self._program.gateway.missed_calls and not session.calls:
            needs_calls = rollout.context.model or any(not holds(taken, swap.name) for swap in rollout.swaps)
            if needs_calls or (rollout.billing.max_usd is not None and not rollout.billing.covered):
                raise InputError(OWN_THREAD)
        seen = (name for call in session.calls for name in (MODEL, *call.prompts))
        answer = replace(answer, reached=tuple(sorted({*taken, *seen})))
        cost = session.cost or Cost(usd=self.options.usd_per_rollout)
        usd = cost.usd if answer.usd is None else max(answer.usd, (session.cost and cost.usd) or 0.0)
        cost = replace(cost, usd=usd, seconds=round(took + session.saved_seconds, 3))
        return replace(
            answer, trace=trace_text(session.calls, answer.trace), calls=tuple(session.calls), cost=cost
        )

    def _charge(self, answer: Answer, session: Session, reserve: Charge, billing: Billing) -> Charge:
        """Charge what the agent or the user says that it cost, less what its calls have been charged."""
        usd = self.options.usd_per_rollout if answer.usd is None else answer.usd
        seen = bool(session.calls or self._has_called)
        if billing.max_usd is not None and not (billing.covered or seen):
            self._unseen_answers += 1
            seen = bool(answer.cost and answer.cost.seconds < SHORTCUT_SECONDS)
            self._uncapped |= not seen or self._unseen_answers >= FIRST_LOOK
        if usd is None:
            return replace(
                reserve, unpriced=int(session.unmetered or self._program.gateway.missed_calls or not seen)
            )
        return replace(reserve, usd=max(0.0, usd - ((session.cost and session.cost.usd) or 0.0)), unpriced=0)

    def _with_prompts(self, bundle: Bundle) -> Bundle:
        """Give a bundle from before a prompt was named that file's text.

        The agent would crash without it, and any draft would then look like a gain.
        """
        missing = [file for file in self.options.prompts if file.name not in bundle.prompts]
        if not missing:
            return bundle
        twice = [c for c in bundle.of("instructions") if any(c.text == file.text for file in missing)]
        added = (prompt_component(file.name, file.text) for file in missing)
        return Bundle((*added, *bundle.without(*twice).components))

    def _classified(self, error: CallError, tried: int) -> CallError:
        if isinstance(error, Crash) and REFUSAL.search(error.said):
            return CallError(str(error), refused=True)
        if error.wait is not None and tried >= self._patience:
            self._patience = SHORT_PATIENCE
            return CallError(str(error), billed=False)
        return error


def _held_texts(file: PromptFile, root: Path) -> list[str]:
    """Return a prompt as the run found it, and as it is today, since `apply` may come before a resume."""
    with suppress(InputError):
        return list(dict.fromkeys([file.text, read_text(root / file.path)]))
    return [file.text]


def _judged_by_calls(result: Callable[[], Answer], session: Session, case: Case) -> Answer:
    """Return the agent's answer, or raise its error, in the light of its model calls.

    An agent may turn an outage into an answer or an error of its own. Neither says anything of its prompt.
    """
    last = session.calls[-1] if session.calls else None
    for said in reversed(session.unanswered.values()):
        if not isinstance(error := fault(f"failed, as its model did: {said}", said, [case.input]), Crash):
            raise error
    try:
        return result()
    except Crash as crash:
        if last and last.error:
            raise Crash(f"{crash}, after its model failed: {last.error}", crash.said) from crash
        if not (last and last.reply):
            raise
        held = f" to {', '.join(last.prompts)}" * bool(last.prompts)
        raise Crash(
            f"{crash}, after its model's reply{held}: {brief(last.reply, 300)}", crash.said
        ) from crash
