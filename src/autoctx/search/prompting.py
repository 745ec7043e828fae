"""What passes to and from a role's model: its prompt, the form of its reply, and reading that.

A template is filled within its token cap, however much there is to show. Forms are flat, so that one serves
JSON and Markdown alike. A reply is read as strict JSON, then as Markdown, then as repaired JSON. A tool that
the architect writes has to pass its own examples first.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import json_repair
from pydantic import BaseModel, Field, create_model

from autoctx.core.errors import CallError
from autoctx.core.model import Request, Route, Tier
from autoctx.core.strategy import StrategySpace
from autoctx.core.text import brief, storable
from autoctx.executors.sandbox import Sandbox
from autoctx.search.evidence import Item, fit, size_of
from autoctx_runtime.bundle import ADVICE, WORKED, Bundle, Component, Delta, Kind
from autoctx_runtime.context import JsonSchema, object_schema
from autoctx_runtime.text import key_words, tokens

if TYPE_CHECKING:
    from jinja2 import Environment


class Findings(BaseModel):
    findings: list[str] = Field(
        [], description="up to three causes that the failures share, one sentence each"
    )


class Exploration(Findings):
    code: str = Field("", description="Python to run next, in a fenced block; empty when you give findings")


class Reading(BaseModel):
    answer: str = Field("", description="your answer, on one line")


class Reflection(BaseModel):
    worked: str = Field("", description="what worked, in one sentence")
    failed: str = Field("", description="what failed, in one sentence")
    missing: str = Field("", description="what the agent did not know, in one sentence")
    instruction: str = Field("", description="one instruction for the agent, in one sentence")


class Validation(BaseModel):
    reason: str = Field("", description="what the evidence shows, in one sentence")
    supported: bool = Field(False, description="true or false")


class SimpleEdit(BaseModel):
    lessons: list[str] = Field([], description="new general lessons, one sentence for each cause")


class Edit(SimpleEdit):
    rules: list[str] = Field([], description='new conditional rules, each as "When <condition>, <action>"')
    hints: list[str] = Field([], description="new short reminders")
    revise: list[str] = Field([], description='rewordings, each as "<id>: <new text>"')
    retire: list[str] = Field([], description="ids of entries that are wrong or no longer needed")


class Review(BaseModel):
    conflicts: list[str] = Field(
        [], description='each as "<new id> <old id>", where the new entry repeats or contradicts the old'
    )


class PipelineChange(BaseModel):
    bench: list[str] = Field([], description="names of proposers that should sit out")
    failures_read: int | None = Field(None, description="how many failures the analyst should read, 2 to 20")


def edit_form(tier: Tier) -> type[SimpleEdit]:
    return SimpleEdit if tier == "fast" else Edit


def strategy_form(space: StrategySpace) -> type[BaseModel]:
    fields = {
        p.name: (float | None, Field(None, description="a number from 0 to 1")) for p in space.parameters
    }
    return create_model("Strategy", **fields)  # type: ignore[call-overload,no-any-return]


MOST_ITEMS = 8


def schema_of(form: type[BaseModel], *, bounded: bool = False) -> JsonSchema:
    """Build a schema that both vendors' strict modes accept: all fields required, no bounds or defaults.

    `bounded` ends each list, for a small local model, which would repeat its items up to the output limit.
    """
    bound = {"maxItems": MOST_ITEMS} if bounded else {}
    types: dict[object, JsonSchema] = {
        list[str]: {"type": "array", "items": {"type": "string"}, **bound},
        str: {"type": "string"},
        bool: {"type": "boolean"},
        int | None: {"type": "integer"},
        float | None: {"type": "number"},
    }
    fields = {
        name: types[f.annotation] | {"description": f.description} for name, f in form.model_fields.items()
    }
    return object_schema(fields)


def to_deltas(edit: SimpleEdit, parent: Bundle) -> list[Delta]:
    def added(kind: Kind, texts: list[str]) -> list[Delta]:
        return [
            Delta(add=Component(kind, " ".join(text.split()))) for text in texts if re.search(r"\w", text)
        ]

    deltas = added("lesson", edit.lessons)
    if not isinstance(edit, Edit):
        return deltas
    deltas += added("rule", edit.rules) + added("hint", edit.hints)
    revisions = []
    for entry in edit.revise:
        name, _, text = entry.partition(":")
        if "[" in name and "]" not in name:  # the brackets are around the whole entry
            text = text.rstrip().removesuffix("]")
        old = parent.find(target := name.strip("[] "))
        worded = [delta.add for delta in added("lesson", [text]) if delta.add and target]
        revisions += [Delta(replace(old, text=new.text) if old else new, target) for new in worded]
    retirements = [Delta(retire=target) for entry in edit.retire if (target := entry.strip("[] "))]
    return retirements + revisions + deltas


CAPS: dict[Tier, int] = {"fast": 1500, "mid_tier": 12000, "frontier": 20000}


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # a run with no model starts without it

    loader = PackageLoader("autoctx.search", "prompts")
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def request(
    route: Route,
    template: str,
    form: type[BaseModel] | None,
    sections: Mapping[str, Sequence[Item]],
    whole: Mapping[str, str] | None = None,
    beyond: int = 0,
) -> Request:
    """Fill a template within the route's cap.

    Each section is a list with its most useful items first. Their text is never read as a template. The texts
    in `whole` are never cut, and `beyond` tokens of them do not count.
    """

    def render(filled: Mapping[str, str]) -> str:
        return (
            _templates()
            .get_template(f"{template}.jinja")
            .render(**filled, **(whole or {}), form=form and form.model_fields, constrained=route.constrained)
        )

    # Measured with every optional heading present.
    room = CAPS[route.tier] + beyond - tokens(render(dict.fromkeys(sections, " ")))
    filled: dict[str, str] = {}
    by_size = sorted(sections, key=lambda name: size_of(sections[name]))
    for position, name in enumerate(by_size):  # what a small section leaves over goes to the larger ones
        filled[name] = fit(sections[name], room // (len(by_size) - position))
        room -= tokens(filled[name])
    small = route.local and route.tier == "fast"
    schema = schema_of(form, bounded=small) if route.constrained and form else None
    return Request([{"role": "user", "content": render(filled)}], schema)


def playbook_lines(bundle: Bundle, about: str = "") -> list[str]:
    """List the entries, those nearest to `about` first, since a long playbook is cut."""
    wanted = key_words(about)
    entries = sorted(bundle.of("strategy", *ADVICE, "tactic"), key=lambda c: -len(wanted & key_words(c.text)))
    examples = len(bundle.of(*WORKED))
    lines = [f"- [{c.id}] {c.kind}: {c.text}" for c in entries]
    return lines + ([f"- and {examples} worked examples"] if examples else [])


Form = TypeVar("Form", bound=BaseModel)
MOST_REPAIRED = 20_000
FENCE = re.compile(r"```(?:python|py)?[ \t]*\n(.*?)```", re.DOTALL)


def parse(form: type[Form], text: str) -> Form | None:
    """Read a reply, or return None when it has none of the form's fields.

    Never pass a reply that was cut off.
    """
    for candidate in _readings(form, text):
        with suppress(ValueError):
            parsed = form.model_validate_json(candidate)
            if parsed.model_fields_set:
                return parsed
    return None


def _readings(form: type[BaseModel], text: str) -> Iterator[str]:
    yield text
    yield json.dumps(_markdown(form, text))
    # Repair would also complete an object that was never closed, and so invent its ending.
    if 0 < text.count("{") <= text.count("}") and len(text) <= MOST_REPAIRED:
        with suppress(ValueError, RecursionError):
            yield json.dumps(json_repair.loads(text[text.index("{") : text.rindex("}") + 1]))


def _markdown(form: type[BaseModel], text: str) -> dict[str, object]:
    """Read Markdown in which each field is a heading or a label, followed by its value or by bullets."""
    sections: dict[str, list[str]] = {}
    current: list[str] = []
    for line in text.splitlines():
        label = re.fullmatch(r"[#*\-\s]*+([\w ]++)[*\s]*+(?:[:=]\**(.*))?", line[:2000].rstrip())
        name = label[1].strip().lower().replace(" ", "_") if label else ""
        if label and name in form.model_fields:
            current = sections.setdefault(name, [])
            line = label[2] or ""
        elif line.lstrip().startswith(("#", "```", "<!--")):
            current = []
            continue
        item = re.sub(r"^\s*(?:[-*+]|\d+[.)])\s+", "", line).strip()
        if item and item.lower().strip(".()") not in ("none", "n/a"):
            current.append(item)
    listed = {name for name, field in form.model_fields.items() if field.annotation == list[str]}
    return {
        name: items if name in listed else items[0]
        for name, items in sections.items()
        if items or name in listed
    }


LONGEST = 20_000
EXAMPLES = range(2, 21)
DEFINES = re.compile(r"^def (solve|analyse|validate)\(", re.MULTILINE)


class Tool(BaseModel):
    code: str = Field("", description="the Python, in a fenced block; empty if no tool would help")
    examples: list[str] = Field(
        [],
        description='two to five lines of JSON, each with "input" and "returns", and for validate "output"',
    )


def read_tool(reply: str) -> Tool:
    """Read a tool. The Markdown reader works line by line, so fenced code is taken out whole."""
    as_json = reply.lstrip("`json \n").startswith("{")
    fenced = None if as_json else FENCE.search(reply)
    tool = parse(Tool, FENCE.sub("", reply, 1) if fenced else reply) or Tool(code="", examples=[])
    code = fenced or FENCE.search(tool.code)
    return Tool(code=code[1] if code else tool.code, examples=tool.examples)


def checked_tool(tool: Tool, sandbox: Sandbox) -> Component:
    """Check a tool, or raise ValueError with a cause that the architect can mend."""
    names, code = set(DEFINES.findall(tool.code)), storable(tool.code).strip()
    if len(names) != 1 or len(code) > LONGEST:
        raise ValueError(
            f"it must define just one of solve, analyse and validate, in under {LONGEST} characters"
        )
    name, examples = names.pop(), [_example(line) for line in tool.examples]
    if len(examples) not in EXAMPLES:
        raise ValueError(f"it needs {EXAMPLES[0]} to {EXAMPLES[-1]} examples")
    answered = {bool(_text(example["returns"])) for example in examples}
    if True not in answered or (name == "validate" and False not in answered):
        raise ValueError(
            "its examples must show it at work; for validate, one refused output and one accepted"
        )
    for example in examples:
        given = [
            _text(example.get(key)) for key in (("input", "output") if name == "validate" else ("input",))
        ]
        try:
            got, wanted = sandbox.call(code, name, *given) or "", _text(example["returns"])
        except CallError as error:
            raise ValueError(f"on {brief(given[0], 200)!r} it {error}") from error
        if bool(got) != bool(wanted) or (name != "validate" and _value(got) != _value(wanted)):
            raise ValueError(
                f"on {brief(given[0], 200)!r} it gave {brief(got, 200)!r}, not {brief(wanted, 200)!r}"
            )
    return Component("program", code, json.dumps(examples), topic=name)


def _example(line: str) -> dict[str, object]:
    example = _value(line.strip("` "))
    if not (isinstance(example, dict) and {"input", "returns"} <= example.keys()):
        raise ValueError(f'the example {brief(line)!r} is not JSON with "input" and "returns"')
    return example


def _text(value: object) -> str:
    return "" if value is None else storable(value if isinstance(value, str) else json.dumps(value))


def _value(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text.strip()
