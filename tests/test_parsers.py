"""Seeded properties of the parsers: what is written reads back, and damage never crashes one."""

import csv
import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from parsers import FILES, PLAYBOOK, REPLIES, SHORT, SPECS, cases_in, edit_of, saved
from test_saved_files import delimited, workbook

from autoctx.core.campaign import duration
from autoctx.core.case import Case
from autoctx.core.limits import unix_lines
from autoctx.core.text import CLOCKS, DATES, respelled, stamp
from autoctx.scenarios import registry
from autoctx.scenarios.data import scorers
from autoctx.scenarios.episodes.rules import Row, read_row
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.scenarios.spec import to_yaml
from autoctx.scenarios.studies import program, study
from autoctx.search import playbook, prompting
from autoctx.search.prompting import parse
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("here")
PARSERS = REPLIES | FILES | SHORT | SPECS
ODD = [*"\n\r\t \0\"'\\{}[]:,;#&*-`é²٣\u2028\ufeff", "null", "1e999", "-1", "9" * 400, "9" * 5000, r"\ud800"]
ODD += ["[" * 2000, "[]", "{}", "true", "NaN"]
WORD = st.text("abcé_", min_size=1, max_size=6)
CELL = st.text(st.sampled_from([*"ab0. ,;\t\n\"'=é{"]) | st.characters(codec="utf-8"), max_size=12)
CELL = CELL.map(unix_lines).filter(str.strip)
ROWS = st.lists(st.tuples(CELL, WORD), min_size=1, max_size=8, unique_by=lambda row: row[0])


def seeded(examples):
    return settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        suppress_health_check=[*HealthCheck],
    )


def damaged(sample, rng):
    """Some of its words and signs are dropped, repeated, swapped or replaced."""
    parts = re.findall(r'(?s)"[\w .]*"|[\w.]+|.', sample)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(parts) + 1)
        end = at + rng.choice([0, 1, 1, 1, 4, len(parts)])
        parts[at:end] = rng.choice([[], parts[at:end] * 2, [rng.choice(ODD)], [rng.choice(parts or ODD)]])
    return "".join(parts)


@pytest.mark.long
@pytest.mark.parametrize("name", PARSERS)
def test_damaged_text_is_read_or_refused_with_a_cause(name):
    parser = PARSERS[name]
    parser.read(parser.sample)

    @seeded(2 if name in SPECS else 6)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        for _ in range(5 if name in SPECS else 20):
            try:
                parser.read(damaged(parser.sample, rng))
            except parser.refuses as error:
                assert str(error).encode()

    check()


@pytest.mark.parametrize("name", ["playbook", "recipe", "training record"])
@pytest.mark.parametrize("value", ["[" * 2000, "9" * 400], ids=["deep", "huge"])
def test_no_value_in_place_of_a_number_crashes(name, value):
    parser = PARSERS[name]
    text, changed = re.subn(r"(?<=[:=] )[\d.]+", value, parser.sample)
    assert changed
    with suppress(parser.refuses):
        parser.read(text)


@seeded(100)
@given(
    ROWS,
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([[], [["A title"]], [["Made", "today"], []]]),
    st.sampled_from([("text", "label"), ("ticket", "team")]),
)
def test_a_delimited_file_reads_back(rows, separator, quoting, title, header):
    text = delimited([*title, header, *rows], delimiter=separator, quoting=quoting)
    named = {"inputs": ("ticket",), "expected": "team"} if "team" in header else {}
    assert cases_in(saved("a.csv", text), **named) == [Case(*row) for row in rows]


@seeded(50)
@given(ROWS, st.booleans(), st.sampled_from([None, 1]), st.booleans())
def test_json_reads_back(rows, as_array, indent, escaped):
    records = [{"text": text, "label": label} for text, label in rows]
    parts = [
        json.dumps(part, indent=indent, ensure_ascii=escaped) for part in ([records] if as_array else records)
    ]
    assert cases_in(saved("a.json", "\n".join(parts))) == [Case(*row) for row in rows]


@seeded(30)
@given(st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,3})?", fullmatch=True))
def test_a_json_number_keeps_its_spelling(number):
    assert cases_in(saved("a.jsonl", f'{{"text": {number}, "label": "a"}}')) == [Case(number, "a")]


@seeded(20)
@given(st.integers(0, 10**9), st.integers(1, 12), st.text("0123456789", max_size=4))
def test_a_number_in_a_workbook_keeps_the_zeros_of_its_format(whole, width, decimals):
    typed = f"{whole:0{width}}.{decimals}".rstrip(".")

    def change(book):
        book.active["A2"].number_format = re.sub(r"\d", "0", typed)

    content = workbook([["text", "label"], [float(typed), "a"]], change=change)
    assert cases_in(saved("a.xlsx", content)) == [Case(typed, "a")]


BOOK = workbook([["text", "label"], ["a", "b"]])


@seeded(30)
@given(st.integers(0, len(BOOK)), st.integers(0, 99), st.binary(max_size=4))
def test_a_damaged_workbook_is_read_rightly_or_refused(at, dropped, inserted):
    with suppress(InputError):
        assert cases_in(saved("a.xlsx", BOOK[:at] + inserted + BOOK[at + dropped :])) == [Case("a", "b")]


@seeded(50)
@given(CELL.map(str.strip), CELL.map(str.strip) | st.sampled_from(["null", "~", "no", "06:30", "1.10"]))
def test_a_spec_reads_back(prompt, rubric):
    spec = TaskSpec(task_prompt=prompt, judge_rubric=rubric)
    assert registry.read_spec(to_yaml(spec), "a.yaml") == spec


@seeded(50)
@given(st.text("ab <>!-&;#[]()é\n", max_size=16))
def test_a_line_added_to_the_playbook_is_one_lesson_with_that_text(middle):
    text = f"x{middle}y"
    added, retired = edit_of(f"{PLAYBOOK}\n- {playbook.inline(text)}").changes_from(edit_of(PLAYBOOK))
    assert ([(c.kind, c.text) for c in added], retired) == ([("lesson", text)], [])


@seeded(30)
@given(
    st.lists(WORD, min_size=1, max_size=4),
    st.sampled_from(["{json}", "So:\n```json\n{json}\n```", "{bullets}"]),
)
def test_a_role_s_lessons_are_read_in_each_form(words, form):
    lessons = [f"Say {word}." for word in words]
    bullets = "## Lessons\n" + "".join(f"- {lesson}\n" for lesson in lessons)
    assert (
        parse(prompting.Edit, form.format(json=json.dumps({"lessons": lessons}), bullets=bullets)).lessons
        == lessons
    )


@seeded(30)
@given(st.lists(WORD, min_size=1, unique=True), st.integers(0, 99), WORD)
def test_an_edit_replaces_just_the_line_that_it_names(lines, at, new):
    old = lines[at % len(lines)]
    reply = f"Faster.\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"
    result = study.edited("\n".join(lines) + "\n", reply)
    assert result.splitlines() == [new if line == old else line for line in lines]


@seeded(30)
@given(st.dictionaries(st.sampled_from("ABCD"), st.integers(-99, 99).map(str), min_size=1))
def test_tuned_values_read_back(values):
    source = "".join(f"{name} = 1  # tune: 1, 2\n" for name in "ABCD")
    found = study.settings(study.with_values(source, values))
    assert {name: setting.value for name, setting in found.items()} == dict.fromkeys("ABCD", "1") | values


@seeded(50)
@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["loss: {}", '{{"loss": {}}}', "a loss={}."]),
)
def test_a_printed_number_is_read_exactly(value, form):
    assert program.read("loss", f"val_loss: 3\n{form.format(value)}\n").value == value
    assert scorers.number(f"From 3 we get {value}.", str(value)).score == 1


@seeded(30)
@given(WORD, st.dictionaries(WORD, WORD, max_size=3), st.booleans())
def test_a_rule_reads_back(verb, facts, never):
    row = Row(verb, tuple(sorted(facts.items())), never)
    assert read_row(str(row)) == read_row(f" {row} ".replace("=", " = ")) == row


@seeded(30)
@given(st.integers(0, 99), st.integers(1, 999), st.sampled_from(["{}h{}m", "{} Hours {} min"]))
def test_a_duration_reads_back(hours, minutes, form):
    assert duration(form.format(hours, minutes)) == timedelta(hours=hours, minutes=minutes)


@seeded(50)
@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1)), min_size=1, max_size=3),
    st.sampled_from(DATES),
    st.sampled_from([clock for clock in CLOCKS if "%S" in clock]),
)
def test_a_column_of_local_times_is_read_rightly_or_not_at_all(times, date, clock):
    right = {time.strftime(date + clock): stamp(time.replace(microsecond=0, tzinfo=UTC)) for time in times}
    doubtful = date in ("%d/%m/%Y", "%m/%d/%Y") and all(time.day <= 12 for time in times)
    assert respelled(right) == ({} if doubtful and any(time.day != time.month for time in times) else right)
