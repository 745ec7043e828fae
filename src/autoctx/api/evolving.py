"""Improves any program against a metric that its command prints."""

from pathlib import Path
from typing import Any

from autoctx.api import running
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch import studies
from autoctx.launch.options import parted
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult


def evolve(
    file: str | Path, *, workspace: Folder = None, on_event: Listener | None = None, **options: Any
) -> RunResult:
    """`command`, `metric` and `minimize` are required. The others are the flags of `autoctx evolve`."""
    place, (flags, rest) = Workspace(workspace), parted(studies.ProgramFlags, options)
    return running.start(place, studies.program_study(place, file, flags), rest, on_event)
