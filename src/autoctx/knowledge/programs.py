"""The tools that the architect writes: their form, and the examples that each has to pass first."""

import json
import re
from contextlib import suppress

from pydantic import BaseModel, Field

from autoctx.core.bundle import Component
from autoctx.core.errors import CallError
from autoctx.core.text import brief, storable
from autoctx.executors.sandbox import Sandbox
from autoctx.knowledge.parsing import FENCE, parse

LONGEST = 20_000
EXAMPLES = range(2, 21)
DEFINES = re.compile(r"^def (solve|analyse|validate)\(", re.MULTILINE)


class Tool(BaseModel):
    code: str = Field("", description="the Python, in a fenced block; empty if no tool would help")
    examples: list[str] = Field(
        [],
        description='two to five lines of JSON, each with "input" and "returns", and for validate "output"',
    )


def read(reply: str) -> Tool:
    """The Markdown reader works line by line, so fenced code is taken out whole."""
    as_json = reply.lstrip("`json \n").startswith("{")
    fenced = None if as_json else FENCE.search(reply)
    tool = parse(Tool, FENCE.sub("", reply, 1) if fenced else reply) or Tool(code="", examples=[])
    code = fenced or FENCE.search(tool.code)
    return Tool(code=code[1] if code else tool.code, examples=tool.examples)


def checked(tool: Tool, sandbox: Sandbox) -> Component:
    """Raises ValueError, with a cause that the architect can mend."""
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
