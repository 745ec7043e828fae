"""Whole runs on the toy task, through the Python interface."""

import time

from support import database, learner, rows, sides

import autoctx
from autoctx.api import bundles, memory, promotion, status, workspace
from autoctx.core.workspace import Workspace

ROWS = rows()
LEARN, SEALED = sides(ROWS)


def improve(data=ROWS, agent=learner, **options):
    """The result, and the warnings as one text."""
    events = []
    result = autoctx.improve(data, agent=agent, on_event=events.append, **{"agent_version": "1"} | options)
    assert workspace.verify(Workspace(), database()).problems == []
    return result, "\n".join(event.message for event in events if event.event == "warning")


def stop_at(kind, run_id):
    def listen(event):
        if event.event == kind:
            status.stop(database(), run_id)
            time.sleep(0.2)

    return listen


def add(*texts, scenario="data", **values):
    return [memory.add(Workspace(), scenario, text, None, values).ids[0] for text in texts]


def force(which="draft"):
    return promotion.serve_by_force(Workspace(), database(), "data", which).served


def draft(scenario="data"):
    return bundles.bundle_of(Workspace(), database(), scenario, "draft")


def why(entry):
    return memory.why(Workspace(), database(), "data", entry)
