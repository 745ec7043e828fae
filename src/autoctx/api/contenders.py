"""Reads the contenders of a comparison as bundles, and checks that they reach the agent."""

import re
from collections.abc import Mapping, Sequence

from autoctx.api.context import served_file
from autoctx.api.evaluate import EvalSetup, instructed, with_prompt
from autoctx.core.case import Outcome
from autoctx.core.limits import read_text
from autoctx.core.model import Caps
from autoctx.core.prompts import format_fault
from autoctx.core.reach import MODEL as ITS_MODEL
from autoctx.core.reach import unreached
from autoctx.core.workspace import Workspace
from autoctx.providers.agents import DIALECTS
from autoctx.reports.ci_files import File
from autoctx.reports.evaluations import WITHOUT
from autoctx.scenarios import registry
from autoctx.scenarios.agent import AgentScenario
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.own_agent import NO_OTHER_MODEL, require_swappable
from autoctx.scenarios.repo.agent import Guidance
from autoctx_runtime.bundle import Bundle, Component, prompt_component
from autoctx_runtime.errors import InputError

MODEL = "model:"
TOO_FEW = "Name two or more prompt files, models or bundles, as in `autoctx compare data.csv a.md b.md`."


def prompt_texts(workspace: Workspace, names: Sequence[File]) -> list[str]:
    """Read the prompts' files. An agent that knows nothing of autoctx reads one of them itself."""
    paths = [workspace.path(name) for name in names if name]
    return list(dict.fromkeys(read_text(path) for path in paths if path.suffix != ".json" and path.is_file()))


def bundles_of(setup: EvalSetup, names: Sequence[str], base: str) -> dict[str, Bundle]:
    """Return each contender's bundle. A prompt or a model is put into the bundle `base`."""
    pinned = _pinned_text(setup, names)
    found = {name: _contender(setup, name, base, pinned) for name in names} or _with_and_without(setup)
    options = registry.options_of(setup.prepared.definition)
    for name, bundle in found.items():
        if name.startswith(MODEL) and options and options.originals and not bundle.of("instructions"):
            raise InputError(f"{name} would play with no prompt. Name the one that it gets with --prompt.")
    return found


def _with_and_without(setup: EvalSetup) -> dict[str, Bundle]:
    options = registry.options_of(setup.prepared.definition)
    if not (options and options.repo and options.route):
        raise InputError(TOO_FEW)
    repo = options.repo
    guidance = Guidance.of(DIALECTS[options.route.provider], repo.skill)
    file, text = guidance.current(
        setup.workspace.root / repo.path
    )  # with any exported block, unlike the baseline
    if not text.strip():
        missing = f"skill {repo.skill}" if repo.skill else "AGENTS.md"
        raise InputError(
            f"The repository has no {missing} for this agent, or an empty one. Name a file to try, "
            f"as in `autoctx compare tasks.csv draft.md {WITHOUT} --repo ...`."
        )
    return {file: Bundle((Component("instructions", text),)), WITHOUT: Bundle()}


def _contender(setup: EvalSetup, name: str, base: str, pinned: str | None) -> Bundle:
    path, game = setup.workspace.path(name), setup.prepared.scenario.search_rules.space is not None
    if name.startswith(MODEL) and not game:
        model, options = name.removeprefix(MODEL), registry.options_of(setup.prepared.definition)
        require_swappable(options, model, Caps().updated(setup.options), setup.workspace.settings)
        found = setup.bundle(base).with_model(model)
    elif not path.is_file() and name == WITHOUT and not game:
        found = Bundle(tuple(setup.bundle("none").of("choices")))
    elif not path.is_file() and re.fullmatch(r"served|draft|none|[0-9a-f]{4,32}", name):
        found = setup.bundle(name)
    elif path.suffix == ".json" and path.is_file():
        found = served_file(setup.workspace, name)
    elif game:
        raise InputError(
            f"In {setup.name} a strategy plays, so name bundles: served, draft, none or digests."
        )
    else:
        rest = setup.bundle(base)
        if pinned:
            own = [] if rest.prompts else [prompt_component("prompt", path.name)]
            rest = Bundle((*instructed(rest, pinned).components, *own))
        found = with_prompt(rest, path)
    if bool(found.strategy) != game:
        raise InputError(f"{name} belongs to another kind of scenario than {setup.name}.")
    return found


def _pinned_text(setup: EvalSetup, names: Sequence[str]) -> str | None:
    """Return the text of `--prompt`, if a model gets it beside each of the contending files.

    Otherwise it is the prompt of a contender that has none, or the one that a user's agent holds.
    """
    given, paths = setup.options["prompt"], [*map(setup.workspace.path, names)]
    if not given or setup.prepared.scenario.own_agent or not all(path.is_file() for path in paths):
        return None
    text = read_text(setup.workspace.path(given))
    return None if text in prompt_texts(setup.workspace, names) else text


def _model_unseen(tested: Sequence[Bundle], outcomes: Sequence[Sequence[Outcome]]) -> bool:
    """Return whether a model is a contender, and no answer shows that it could have been used."""
    reached = [outcome.reached for made in outcomes for outcome in made if outcome.reached is not None]
    return (
        any(bundle.model for bundle in tested) and bool(reached) and all(ITS_MODEL not in r for r in reached)
    )


def require_model_calls(
    scenario: Scenario, tested: Sequence[Bundle], outcomes: Sequence[Sequence[Outcome]]
) -> None:
    """Stop where no other model can reach the user's agent, since the contenders would seem to tie."""
    unreachable = isinstance(scenario, AgentScenario) and not scenario.reads_context
    if unreachable and _model_unseen(tested, outcomes):
        raise InputError(NO_OTHER_MODEL)


def broken_template(scenario: Scenario, named: Mapping[str, Bundle]) -> str | None:
    """Name a contender that the user's code could not fill in as it does the first.

    An agent of their own fills in its file itself, and so shows such a fault by failing.
    """
    if scenario.own_agent:
        return None
    (first, theirs), *later = ((name, bundle.of("instructions", "prompt")) for name, bundle in named.items())
    for name, own in later:
        for old, new in zip(theirs, own, strict=False):
            if fault := format_fault(old.text, new.text, scenario.search_rules.columns):
                return (
                    f"Python's `format` fills in {first}, and would fail on {name}: {fault}. "
                    "If your code has changed with it, check it with `autoctx evaluate --fail-under`."
                )
    return None


def untested(named: Mapping[str, Bundle], outcomes: Sequence[Sequence[Outcome]]) -> str | None:
    """Name a contender whose difference from the first has not reached the agent."""
    (_, first, theirs), *later = zip(named, named.values(), outcomes, strict=True)
    causes = ((name, unreached(first, bundle, theirs, own)) for name, bundle, own in later)
    return next((f"{name} was not really tested: {why}." for name, why in causes if why), None)


def doubt_about(
    scenario: Scenario, tested: Sequence[Bundle], outcomes: Sequence[Sequence[Outcome]]
) -> str | None:
    """Say so where nothing shows that the user's agent uses what the contenders give it."""
    if not scenario.own_agent:
        return None
    if _model_unseen(tested, outcomes):
        return "No model call was seen, so a model counts only if your agent takes it from its context."
    alike = len({tuple(outcome.output for outcome in made) for made in outcomes}) == 1
    seen = any(outcome.cost and outcome.cost.input_tokens for outcome in outcomes[0])
    if alike and not seen and len(set(tested)) > 1:
        return "The contenders gave the very same answers. Check that your agent uses its context."
    return None
