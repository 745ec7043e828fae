"""Rows that are deleted from the data leave the served bundle and the drafts."""

import json
from pathlib import Path

import pytest
from customers import tickets
from harness import LEARN, ROWS, add, draft, force, improve
from support import database, lesson, write_csv

from autoctx.api import promotion
from autoctx.core.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace")]
TAUGHT = [row for row in ROWS if row["text"] in LEARN]


def served():
    active = json.loads(Workspace().active_file("data").read_text())
    return {part["text"] for part in active["components"] if part["kind"] == "precedent"}, active["standing"]


def without(gone):
    return [row for row in ROWS if row not in gone]


def texts(rows):
    return {row["text"] for row in rows}


def test_deleted_rows_leave_at_once_and_the_promotion_is_marked_as_amended(cli):
    first, _ = improve(write_csv(ROWS), gens=1)
    assert first.promoted and served()[0] == LEARN
    _, warnings = improve(write_csv(without(TAUGHT[:20])), gens=0)
    assert f"20 of the {len(LEARN)} served examples were deleted" in warnings
    shown, standing = served()
    assert shown == {part.text for part in draft().of("precedent")} == texts(TAUGHT[20:])
    assert standing.startswith(first.verdict.describe()) and "amended" in standing
    assert not any(row["text"] in Path("knowledge/data/playbook.md").read_text() for row in TAUGHT[:20])
    assert [s["action"] for s in cli.json("history", "data")["servings"]] == ["baseline", "promote", "amend"]

    assert "deleted" not in improve("data", gens=0)[1]
    cli("rollback", "data")
    assert served() == (set(), "the baseline; nothing learned is served")


def test_over_a_fifth_leave_only_the_draft_and_each_run_names_forget():
    improve(gens=1)
    many = TAUGHT[: len(TAUGHT) // 5 + 1]
    for _ in range(2):
        assert "autoctx forget data --missing" in improve(without(many), gens=0, max_rollouts=1)[1]
        assert served()[0] == LEARN and "amended" not in served()[1]
        assert {part.text for part in draft().of("precedent")} == LEARN - texts(many)


def test_neither_a_rollback_nor_force_brings_a_deleted_row_back():
    first, _ = improve(gens=1)
    add(lesson(1))
    force()
    improve(without(TAUGHT[:3]), gens=0)
    promotion.serve_previous(Workspace(), database(), "data")
    assert served()[0] == {part.text for part in draft().of("precedent")} == texts(TAUGHT[3:])
    assert served()[1].startswith("promoted") and not draft().of("lesson")
    force(first.served)
    assert served()[0] == texts(TAUGHT[3:])


def test_a_row_is_known_by_its_example_although_that_has_placeholders():
    rows = tickets()
    improve(rows, gens=1)
    before = served()[0]
    improve(rows[12:], gens=0)
    assert served()[0] == {text for text in before if int(text.split()[1]) >= 12} != before


def test_an_example_that_a_person_wrote_is_no_deleted_row():
    improve(gens=1)
    playbook = Path("knowledge/data/playbook.md")
    playbook.write_text(
        playbook.read_text().replace("## Precedents\n", "## Precedents\n- a@b.org asks -> red\n")
    )
    force()
    improve(without(TAUGHT[:1]), gens=0)
    assert served()[0] == texts(TAUGHT[1:]) | {"[email] asks"}
