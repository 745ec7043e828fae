"""One output of a judged task, as a scenario that lasts for one run."""

import uuid
from dataclasses import replace

from autoctx.core.case import Case
from autoctx.core.text import storable
from autoctx.launch.configuration import new_run_id
from autoctx.launch.described import Described
from autoctx.launch.spec_source import with_task
from autoctx.scenarios import registry
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.judge.spec import TaskSpec


def revision_of(
    spec: TaskSpec, text: str, output: str | None, rounds: int | None = None, verify_cmd: str | None = None
) -> Described:
    """`text` is what the output answers: the task itself, or one input of it."""
    prompt = spec.prompt if text == spec.prompt else f"{spec.prompt}\n\n{text}"
    options = replace(
        with_task(DataOptions(), spec),
        prompt=prompt,
        output=storable(output) if output and output.strip() else "",
        verify_cmd=verify_cmd,
        occasion=uuid.uuid4().hex,
    )
    return Described(
        new_run_id("improve"),
        registry.REVISION,
        options,
        [Case(prompt)],
        generations=rounds or spec.max_rounds,
    )
