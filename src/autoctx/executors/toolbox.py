"""Runs a bundle's programs around an agent. Trials and production both come through here."""

import atexit
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from autoctx.core.bundle import Bundle
from autoctx.core.errors import CallError
from autoctx.core.text import brief, cut
from autoctx.executors.sandbox import Sandbox

ADVICE_TOKENS = 500


@dataclass(frozen=True)
class Assisted:
    output: str
    log: list[str]


def assisted(sandbox: Sandbox, bundle: Bundle, text: str, ask: Callable[[str], str]) -> Assisted:
    """`ask` takes a note to go with the input, and gives the agent's answer. A tool that fails abstains."""
    programs, log = {program.topic: program.text for program in bundle.of("program")}, []

    def call(name: str, *arguments: str) -> str | None:
        if name not in programs:
            return None
        try:
            result = sandbox.call(programs[name], name, text, *arguments)
        except CallError as error:
            log.append(f"The tool {name} {error}.")
            return None
        log.append(f"The tool {name} gave: {brief(result or 'nothing', 200)}")
        return result

    if solved := call("solve"):
        return Assisted(solved, log)
    found = call("analyse")
    note = f"A tool has worked out: {cut(found, ADVICE_TOKENS)}" if found else ""
    output = ask(note)
    if complaint := call("validate", output):
        said, why = cut(output, ADVICE_TOKENS), cut(complaint, ADVICE_TOKENS)
        output = ask(f"{note}\nYou answered: {said}\nA check refused that: {why}\nAnswer again.".strip())
    return Assisted(output, log)


def with_note(text: str, note: str) -> str:
    return f"{text}\n\n{note}" if note else text


@cache
def shared_sandbox() -> Sandbox:
    """For production code. Its workers end with the process."""
    sandbox = Sandbox()
    atexit.register(sandbox.close)
    return sandbox
