"""Whole runs on the toy task, through the Python interface."""

import time

from support import database, learner, rows, sides

import autoctx
from autoctx.api import integrity, reading, recall, recording, serving
from autoctx.core.workspace import Workspace

ROWS = rows()
LEARN, SEALED = sides(ROWS)


def improve(data=ROWS, agent=learner, **options):
    """The result, and the warnings as one text."""
    events = []
    result = autoctx.improve(data, agent=agent, on_event=events.append, **{"agent_version": "1"} | options)
    assert integrity.verify(Workspace(), database()).problems == []
    return result, "\n".join(event.message for event in events if event.event == "warning")


def stop_at(kind, run_id):
    def listen(event):
        if event.event == kind:
            reading.stop(database(), run_id)
            time.sleep(0.2)

    return listen


def add(*texts, scenario="data", **values):
    return [recording.add(Workspace(), scenario, text, None, values).ids[0] for text in texts]


def force(which="draft"):
    return serving.force(Workspace(), database(), "data", which).served


def draft(scenario="data"):
    return serving.bundle_of(Workspace(), database(), scenario, "draft")


def why(entry):
    return recall.why(Workspace(), database(), "data", entry)
