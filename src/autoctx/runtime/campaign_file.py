"""Reads a campaign file. Each refusal names the line and the cause."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

import yaml
from cronsim import CronSim, CronSimError
from pydantic import Field, TypeAdapter, ValidationError

from autoctx.core.campaign import CLOCK, Campaign, CampaignEntry, duration
from autoctx.core.model import Caps
from autoctx.core.options import MaxCalls, MaxRollouts, MaxUsd, RunOptions, declared, validated
from autoctx.core.run import AuditMode, Safeguards
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace, folder_name
from autoctx.gates.budget import BUDGET
from autoctx.scenarios.spec import read_nodes, refusal
from autoctx_runtime.errors import InputError

SHARED = ("concurrency", "price", "seed")
KEYS = ["name", "scenarios", "budget", "schedule", "timezone", "deadline", *SHARED]
KEYS += ["audit", "audit_timeout", "approval", "webhook"]
BUDGET_KEYS = ("usd", "calls", "rollouts", "false_promotions")
RUN_KEYS = [name for name in declared(RunOptions) if name != "run_id" and not name.startswith("max_")]
AUDITS: dict[AuditMode, tuple[str, ...]] = {
    "required": ("true", "yes", "on"),
    "advisory": (),
    "rules": ("false", "no", "off"),
}
UNLIKE_PREFECT = re.compile(
    r"""lw | (\d|mon|tue|wed|thu|fri|sat|sun)l | \b0*(\w+)-0*\2\b | ,\*
    | [\s,]\w+/\d+\S*$  # a step from a single weekday
    | ^(?!\S+\s\S+\s\*\s\S+\s\w+\#\d$).*\#  # an nth weekday beside other days""",
    re.IGNORECASE | re.VERBOSE,
)
"""cronsim plans a schedule and Prefect starts it, so what they read differently is refused."""
Chance = Annotated[float, Field(gt=0, le=0.5)]
Fields = dict[str, yaml.Node]


class _Fault(Exception):
    def __init__(self, node: yaml.Node, cause: str) -> None:
        self.line, self.cause = node.start_mark.line + 1, cause


def read_campaign(workspace: Workspace, given: str | Path) -> Campaign:
    path = workspace.path(given)
    if (root := read_nodes(path)) is None:
        raise InputError(f"{path.name} is empty. A campaign needs `scenarios` and a `budget`.")
    try:
        return _campaign(path.stem, root)
    except _Fault as fault:
        raise refusal(path, fault.line, fault.cause) from None


def _campaign(stem: str, root: yaml.Node) -> Campaign:
    top = _fields(root, "a campaign", KEYS)
    for key in ("scenarios", "budget"):
        if key not in top:
            raise _Fault(root, f"the campaign has no `{key}`. See docs/campaigns.md for an example")
    budget = _fields(top["budget"], "the budget", BUDGET_KEYS)
    caps = Caps(
        max_rollouts=_value(budget, "rollouts", MaxRollouts),
        max_calls=_value(budget, "calls", MaxCalls),
        max_usd=_value(budget, "usd", MaxUsd),
    )
    if caps == Caps():
        raise _Fault(top["budget"], "the budget needs at least one of usd, calls and rollouts")
    with _reading(top.get("name", root), "name"):
        name = folder_name(_text(top["name"]) if "name" in top else stem, "campaign's name")
    with _reading(top.get("audit_timeout", root), "audit_timeout"):
        seconds = duration(_text(top["audit_timeout"])).total_seconds() if "audit_timeout" in top else None
    return Campaign(
        name=name,
        entrants=_entrants(top["scenarios"], _options({key: top[key] for key in SHARED if key in top})),
        caps=caps,
        false_promotions=_value(budget, "false_promotions", Chance) or BUDGET,
        cron=_cron(top["schedule"]) if "schedule" in top else None,
        timezone=_timezone(top),
        deadline=_deadline(top["deadline"]) if "deadline" in top else None,
        audit=_audit(top["audit"]) if "audit" in top else None,
        audit_seconds=seconds or Safeguards.seconds,
        approval=bool(_value(top, "approval", bool)),
        webhook=_webhook(top["webhook"]) if "webhook" in top else None,
    )


def _fields(node: yaml.Node, what: str, keys: Sequence[str]) -> Fields:
    if not isinstance(node, yaml.MappingNode):
        raise _Fault(node, f"{what} must be lines of `key: value`, with keys such as {', '.join(keys[:3])}")
    found: Fields = {}
    for key, value in node.value:
        name = _text(key).lower().replace("-", "_")
        if name not in keys:
            near = get_close_matches(name, keys, 1)
            hint = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(keys)}"
            raise _Fault(key, f"{what} has no key {brief(name)!r}. {hint}")
        if name in found:
            raise _Fault(key, f"{name} is given twice")
        if value.value == "":
            raise _Fault(key, f"{name} has no value. Give one, or remove the line")
        found[name] = value
    return found


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _Fault(node, "a single value belongs here, not a list or more keys")
    return str(node.value).strip()


@contextmanager
def _reading(node: yaml.Node, key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _Fault(node, str(error)) from None
    except ValueError as error:
        cause = error.errors()[0]["msg"].lower() if isinstance(error, ValidationError) else str(error)
        shown = repr(brief(node.value)) if isinstance(node, yaml.ScalarNode) else "this"
        raise _Fault(node, f"{key} cannot be {shown}: {cause}") from None


def _value(fields: Fields, key: str, kind: Any) -> Any:
    if key not in fields:
        return None
    with _reading(fields[key], key):
        return TypeAdapter(kind).validate_python(_text(fields[key]).removeprefix("$" if key == "usd" else ""))


def _options(fields: Fields) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, node in fields.items():
        value = [_text(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else _text(node)
        with _reading(node, key):
            found |= {key: dict(validated(RunOptions, {key: value}))[key]}
    return found


def _entrants(node: yaml.Node, shared: dict[str, Any]) -> list[CampaignEntry]:
    if not (isinstance(node, yaml.SequenceNode) and node.value):
        raise _Fault(node, "scenarios must be a list, with a dash before each")
    found: dict[str, CampaignEntry] = {}
    for item in node.value:
        plain = isinstance(item, yaml.ScalarNode)
        fields = {"scenario": item} if plain else _fields(item, "a scenario", ["scenario", *RUN_KEYS])
        if "scenario" not in fields or not (source := _text(fields.pop("scenario"))):
            raise _Fault(item, "this needs `scenario:` with a scenario's name or a data file")
        options = shared | _options(fields)
        name = options.get("name") or Path(source).stem
        if name.casefold() in found:
            raise _Fault(
                item, f"{name!r} is already on line {found[name.casefold()].line}. Give one another name"
            )
        found[name.casefold()] = CampaignEntry(name, source, options, item.start_mark.line + 1)
    return list(found.values())


def _cron(node: yaml.Node) -> str:
    text = " ".join(_text(node).split())
    if clock := CLOCK.fullmatch(text):
        return f"{int(clock[2])} {int(clock[1])} * * *"
    with _reading(node, "schedule"):
        form = 'write a time of day such as "22:00", or five cron fields such as "0 22 * * 1-5"'
        if len(text.split()) != 5:
            raise ValueError(form)
        try:
            next(CronSim(text, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{str(error).lower() or 'it never comes'}; {form}") from None
        if UNLIKE_PREFECT.search(text):
            raise ValueError("Prefect would not keep to it. Write it with plain lists and ranges")
    return text


def _timezone(top: Fields) -> str:
    if "timezone" not in top:
        clock = "deadline" in top and CLOCK.fullmatch(_text(top["deadline"]))
        if needy := top.get("schedule") or (clock and top["deadline"]):
            raise _Fault(needy, "a time of day needs a zone. Add a line such as `timezone: Europe/Berlin`")
        return "UTC"
    given, known = _text(top["timezone"]), {zone.lower(): zone for zone in available_timezones()}
    if given.lower() not in known:
        near = get_close_matches(given.lower(), known, 1, 0.5) or ["europe/berlin"]
        raise _Fault(
            top["timezone"], f"{brief(given)!r} is no time zone. They are named like {known[near[0]]}"
        )
    return known[given.lower()]


def checked_deadline(text: str) -> str:
    """Return a valid deadline, or raise ValueError."""
    try:
        _ = CLOCK.fullmatch(text) or duration(text)
    except ValueError as error:
        raise ValueError(f'{error}, or a time of day such as "06:30"') from None
    return text


def _deadline(node: yaml.Node) -> str:
    with _reading(node, "deadline"):
        return checked_deadline(_text(node))


def _audit(node: yaml.Node) -> AuditMode:
    for mode, synonyms in AUDITS.items():
        if _text(node).lower() in (mode, *synonyms):
            return mode
    raise _Fault(node, f"audit must be required, advisory or rules, not {brief(_text(node))!r}")


def _webhook(node: yaml.Node) -> str:
    """Read the webhook. The value may be a secret, so no message repeats it."""
    if variable := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", _text(node)):
        return f"${variable[1] or variable[2]}"
    if not re.fullmatch(r"https?://[!-~]+", _text(node)):
        raise _Fault(node, "webhook must be an http or https address, or $NAME for a variable that holds one")
    return _text(node)
