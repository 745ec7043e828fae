"""Files as people save them give what the clean file gives."""

import csv
import io
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import pytest
from parsers import BUNDLE, PLAYBOOK, cases_in, edit_of, saved
from support import rows as toy_rows
from support import write_csv

from autoctx.api.evaluate import open_evaluation
from autoctx.cli.main import main
from autoctx.core.case import Case
from autoctx.core.limits import read_text
from autoctx.core.text import number_in
from autoctx.core.workspace import Workspace
from autoctx.memory.records import read_entries, read_records
from autoctx.packages.importing import from_path
from autoctx.scenarios import spec
from autoctx.scenarios.data.scorers import check_answers
from autoctx.scenarios.data.table import read_table
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("here")
TEXTS = ["007", "NA", "1.10", "12345678901234567", "{{ x }}", 'Süß, "so";\n\tsüß', "=1+1", " spaced "]
ROWS = [[text, "ab"[i % 2]] for i, text in enumerate(TEXTS)]
TITLE = [["Tickets, March"], ["Exported by", "the helpdesk"], []]


def delimited(rows, **form):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | form).writerows(rows)
    return text.getvalue()


def workbook(*sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.rows for cell in row if cell.value == "=1+1"):
            cell.data_type = "s"
    change(book)
    book.save(content := io.BytesIO())
    return content.getvalue()


def windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


FORMS = {
    "windows.csv": lambda rows: windows(delimited(rows)),
    "old mac.csv": lambda rows: delimited(rows).replace("\n", "\r"),
    "semicolons.csv": lambda rows: delimited(rows, delimiter=";"),
    "declared.csv": lambda rows: "sep=|\n" + delimited(rows, delimiter="|"),
    "tabs.csv": lambda rows: delimited(rows, delimiter="\t"),
    "tabs.tsv": lambda rows: delimited(rows, delimiter="\t"),
    "quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "title.csv": lambda rows: delimited(TITLE + rows, delimiter=";"),
    "empty rows.csv": lambda rows: delimited([[], rows[0], ["", ""], *rows[1:3], [" "], *rows[3:], []]),
    "empty column.csv": lambda rows: delimited([[*rows[0], "Notes", ""], *rows[1:]]),
    "header.csv": lambda rows: delimited([[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "Données (1) été.CSV": delimited,
    "array.json": lambda rows: windows(json.dumps(records(rows), indent=2)),
    "wrapped.json": lambda rows: json.dumps({"version": 2, "data": records(rows)}),
    "lines.jsonl": lambda rows: windows("\n\n".join(map(json.dumps, records(rows)))),
    "plain.xlsx": workbook,
    "notes and title.xlsx": lambda rows: workbook([["Read me"], ["Some notes."]], TITLE + rows),
}


def identity(file, **flags):
    given = {"name": "t", "agent": "support:learner"} | flags
    with open_evaluation(Workspace(), Path(file), given, saved=False) as setup:
        prepared = setup.prepared
        sides = [[(case.id, case.expected) for case in side] for side in (prepared.learn, prepared.sealed)]
        return sides, prepared.scenario.epoch, prepared.scenario.baseline().digest


@pytest.fixture(autouse=True)
def agent(here):
    saved("support.py", "def learner(text, context): ...")


@pytest.mark.parametrize("name", FORMS)
def test_a_table_gives_the_same_cases_however_it_was_saved(name):
    usual = cases_in(saved(name, FORMS[name]([["text", "label"], *ROWS])))
    own = saved(name, FORMS[name]([["Ticket", "Équipe"], *ROWS]))
    assert usual == cases_in(own, inputs=("ticket",), expected="équipe") == [Case(*row) for row in ROWS]
    if "title" in name:  # its second line could be the header
        with pytest.raises(InputError, match="Name it with --expected"):
            cases_in(own)
    else:
        assert cases_in(own) == usual


@pytest.mark.parametrize("name", ["header.csv", "title.csv", "notes and title.xlsx"])
def test_case_ids_split_epoch_and_baseline_stay_the_same(name):
    rows = [["subject", "body", "team"], *([f"n{i}", *row] for i, row in enumerate(ROWS * 3))]
    flags = {"input": ["subject", "body"], "expected": "team", "prompt": "prompt.md"}
    saved("prompt.md", prompt := "Route it.\n\nSüß {{ x }}\n")
    clean = identity(saved("clean.csv", delimited(rows)), **flags)
    saved("prompt.md", windows(prompt))
    assert identity(saved(name, FORMS[name](rows)), **flags) == clean
    assert sum(map(len, clean[0])) == 24


@pytest.mark.long
def test_cells_reach_the_agent_unchanged_in_an_ascii_locale():
    saved("été 1.csv", windows(delimited([*TITLE, ["Text", "Label"], *ROWS], delimiter=";")))
    saved("agent.py", "import sys\nopen('seen', 'a').write(sys.stdin.buffer.read().hex() + ' ')\nprint('a')")
    saved("a.md", windows("Süß\n")), saved("b.md", "Naïve\n")
    argv = [Path(sys.executable).with_name("autoctx"), "compare", write_csv(toy_rows(20)), "a.md", "b.md"]
    argv += ["--data", "été 1.csv", "--agent", f"{sys.executable} -IS agent.py"]
    done = subprocess.run(argv, env=os.environ | {"LC_ALL": "C"}, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert {bytes.fromhex(text).decode() for text in Path("seen").read_text().split()} == set(TEXTS)


def test_a_name_that_is_not_utf8_is_refused_with_the_fix(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["autoctx", "run", "caf\udce9.csv"])
    assert main() == 2
    assert "'caf?.csv' is not UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (-2.345, "0.00", "-2.35"),
        (1234567.5, "#,##0.00", "1,234,567.50"),
        (0.125, "0.0%", "12.5%"),
        (12345678, r"00000\-0000", "01234-5678"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (12.5, '"$"#,##0.00', "12.5"),
        (True, "General", "TRUE"),
        (date(2026, 3, 1), "mm-dd-yy", "2026-03-01"),
        (datetime(2026, 3, 1, 14, 5), "m/d/yy h:mm", "2026-03-01 14:05:00"),
        (timedelta(hours=26, seconds=5), "[h]:mm:ss", "26:00:05"),
        ("a_x000D_\nb", "General", "a\nb"),
        ("hero_x005F_x1080_v2.png", "General", "hero_x1080_v2.png"),
    ],
)
def test_a_workbook_s_cell_is_read_as_it_was_typed(value, form, text):
    def change(book):
        book.active["A2"].number_format = form

    content = workbook([["text", "label"], [value, "a"]], change=change)
    assert cases_in(saved("a.xlsx", content)) == [Case(text, "a")]


def test_of_two_tables_in_a_workbook_one_must_be_hidden():
    def hide(book):
        book.worksheets[0].sheet_state, book.active = "hidden", 1
        book.worksheets[1]["C2"].number_format = "0.00"  # a cell with only a style is no formula

    old, new = [["text", "label"], ["old", "a"]], [["text", "label"], ["new", "b"]]
    with pytest.raises(InputError, match="a table on each of the sheets 'Sheet', 'Sheet1'"):
        cases_in(saved("a.xlsx", workbook(old, new)))
    assert cases_in(saved("a.xlsx", workbook(old, new, change=hide))) == [Case("new", "b")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xlsx", workbook([["text", "label"], ["a", "b"], ["c", "=B2"]]), "Cell B3 .* never calculated"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" * 99, "Save it again as .xlsx, with no password"),
        ("a.csv", "text,label\nsüß,a\n".encode("cp1252"), r"Save it again as UTF-8 \(in Excel: CSV UTF-8"),
        ("a.csv", 'text,label\n"open,a\nb,c\n', "Row 2 .* quote that is not closed"),
        ("a.csv", "text,label,notes\na,b,c\n", "Name it with --input"),
        ("a.jsonl", '{"text": "a", "Text": "b"}', "two fields named"),
        ("a.json", '[\n{"text": "a", "label": "b"},\n]', "a.json is not valid JSON. Remove the comma"),
        ("a.jsonl", '{"text": "a", "label": "b",}', "Line 1 .* Remove the comma"),
        ("a.jsonl", '// mine\n{"text": "a", "label": "b"}', "Line 1 .* Remove the comment"),
        ("a.jsonl", '```json\n{"text": "a", "label": "b"}\n```\n', "Markdown code fence"),
        ("a.csv", "```\ntext,label\na,b\n```\n", "Markdown code fence"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_told_is_refused_with_the_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        cases_in(saved(name, content))


def test_rows_taken_for_a_title_are_reported():
    given = {"agent": "support:learner"}
    content = delimited([*TITLE, ["text", "label"], *([f"note {i}", "ab"[i % 2]] for i in range(20))])
    with open_evaluation(Workspace(), saved("a.csv", content), given, saved=False) as setup:
        assert "a.csv has 2 rows above its header, taken for a title." in setup.prepared.notes


def test_tabs_with_no_quoting_keep_their_quotes():
    found = read_table(saved("a.tsv", 'text\tlabel\n"Hi", he said\ta\n5" nail\tb\n'))
    assert [cells[0] for _, cells in found.rows] == ['"Hi", he said', '5" nail']


def test_a_spec_keeps_its_cases_and_epoch(model):
    text = "task_prompt: |\n  Write.\n  Süß.\njudge_rubric: |\n  Kind.\n  Brief.\ncases: [007, no, 1.10]\n"

    def read(content):
        with open_evaluation(Workspace(), str(saved("a b.yaml", content)), {}, saved=False) as setup:
            prepared = setup.prepared
            return sorted(case.input for case in prepared.learn + prepared.sealed), prepared.scenario.epoch

    assert read(windows(text)) == read(text)
    assert read(text)[0] == ["007", "1.10", "no"]


def test_recorded_tasks_keep_their_ids_through_a_spreadsheet_of_any_country():
    def read(*rows):
        text = "input;output;outcome;time;seconds\n" + "".join(f"a;b;{row}\n" for row in rows)
        return read_records(read_table(saved("a.csv", text)), {})

    clean = read("0.125;2026-03-21T14:05;1.5", "1;2026-03-02;3")
    assert read("0,125;21.03.2026 14:05;1,5", "1;02.03.2026;3") == clean
    assert read("0.125;3/21/2026 2:05 PM;1.5", "1;3/2/2026;3") == clean
    with pytest.raises(InputError, match="its time is '3/2/2026'; write it as 2026-03-31"):
        read("1;3/2/2026;3")
    with pytest.raises(InputError, match="its seconds are '1,200'"):
        read("1;2026-03-02;1,200")
    assert read("1;2026-03-02;1.200,5") == read("1;2026-03-02;1200.5")


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        (1234.5, ["1234,5", "1,234.5", "1.234,5", "1 234,5", "1\u202f234,5", "1'234.5", "1.2345E+03"]),
        (1234567, ["1,234,567", "1.234.567", "1 234 567"]),
        (-0.125, ["-0,125", "\u22120.125", "-\uff10\uff0e\uff11\uff12\uff15"]),
        (1.234, ["1.234"]),
        (None, ["1,234", "1,23,4", "1.234.5", "31.03.2026", "NaN", "inf", "about 1", ""]),
    ],
)
def test_a_number_as_any_country_writes_it(value, spellings):
    assert [number_in(text) for text in spellings] == [value] * len(spellings)


def test_the_last_day_of_an_entry_as_a_spreadsheet_saves_it():
    def read(day):
        return [one.until for one in read_entries(read_table(saved("a.csv", f"text,until\na,{day}\n")), {})]

    for day in ("2099-03-21", "21.03.2099", "3/21/2099", "21/03/2099", "2099/03/21", "21 Mar 2099"):
        assert read(day) == ["2099-03-21"]
    for day in ("3/2/2099", "72765"):
        with pytest.raises(InputError, match=f"until is '{day}'; write it as"):
            read(day)


@pytest.mark.parametrize(
    ("scorer", "answers", "refused"),
    [
        ("number", ["823", "(411.5)"], True),
        ("exact", ["$823.00", "($1,411.50)"], True),
        ("number", ["411.5-"], True),
        ("number", ["823", "-411.5"], False),
        ("exact", ["(1)", "(2)", "none"], False),
        ("exact", ["3", "3-"], False),
    ],
)
def test_an_accountant_s_negative_answer_is_not_scored_as_positive(scorer, answers, refused):
    with pytest.raises(InputError, match="may be negative") if refused else nullcontext():
        assert check_answers(scorer, [Case("q", answer) for answer in answers]) is None


def test_a_spec_or_a_package_that_was_copied_with_its_fence_is_refused_for_that():
    with pytest.raises(InputError, match="Markdown code fence"):
        spec.read_nodes(saved("a.yaml", "```yaml\nname: a\n```\n"))
    with pytest.raises(InputError, match="Markdown code fence"):
        from_path(saved("a.json", '```json\n{"format_version": 1}\n```\n'), None)


@pytest.mark.parametrize("line", ["{}: hush", "{}:hush", "set {}=hush", '$env:{}="hush"', '{}="hush'])
def test_a_setting_that_dotenv_cannot_read_is_refused_and_not_quoted(line):
    saved(".env", f"# AUTOCONTEXT_ below\nA=1\n\n{line.format('AUTOCONTEXT_OFFLINE')}\n")
    with pytest.raises(InputError, match=r"Line 4 of \.env cannot be read") as refusal:
        Workspace()
    assert "hush" not in str(refusal.value)


def test_another_program_s_line_in_dotenv_is_skipped_with_one_warning(caplog):
    saved(".env", "B=mine\n" * 40 + "source other.env\nexport AUTOCONTEXT_RUNS_ROOT=${B} # here\n")
    assert Workspace().runs.name == Workspace().runs.name == "mine"
    assert [message.split(".")[0] for message in caplog.messages] == ["Warning: Line 41 of "]


def test_dotenv():
    saved(".env", windows(text := "AUTOCONTEXT_RUNS_ROOT = mes essais é \nAUTOCONTEXT_DB_PATH='a.duckdb'\n"))
    assert (Workspace().runs.name, Workspace().database.name) == ("mes essais é", "a.duckdb")
    saved(".env", text.encode("utf-16"))
    with pytest.raises(InputError, match=r"\.env is not UTF-8 text\. Save it again"):
        Workspace()


def test_what_an_editor_changes_by_itself_is_no_edit_of_the_playbook():
    text = PLAYBOOK.replace("é", "e\u0301").replace("\n- ", "\n*  ").replace("\n", " \n")
    assert edit_of(read_text(saved("playbook.md", windows(text)))) == BUNDLE


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("my pack é.json", '{\n"format_version": 1,\n"scenario_name": "a",\n"lessons": ["Süß", "Two"]}\n'),
        ("AGENTS.MD", "<!-- AUTOCTX_START a -->\n## Lessons\n- Süß\n- Two\n<!-- AUTOCTX_END a -->\n"),
    ],
)
def test_a_package(name, text):
    assert [c.text for c in from_path(saved(name, windows(text)), None).components] == ["Süß", "Two"]
