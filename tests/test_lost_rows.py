"""No row, sheet or label is lost or invented in silence, and no column is guessed between two."""

import json
import math
from pathlib import Path

import polars
import pytest
from parsers import cases_in, saved
from support import write_csv
from test_saved_files import delimited, workbook

from autoctx.core.case import Case
from autoctx.scenarios.data import rows, table
from autoctx.scenarios.data.table import Columns
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("here")
TEAMS = ["billing", "returns", "shipping"]
HEADER = ["ticket", "team"]
ROWS = [[f"ticket number {i}", TEAMS[i % 3]] for i in range(180)]
CASES = [Case(*row) for row in ROWS]
NAMED = {"inputs": ("ticket",), "expected": "team"}


def read(path):
    found, named = table.read_table(path, HEADER), Columns(**NAMED)
    cases = rows.to_cases(found, named)
    return cases, " ".join(rows.remarks(found, named, cases))


def three_columns(*header):
    return saved(
        "a.csv", delimited([header, *([text, "ab"[i % 2], team] for i, (text, team) in enumerate(ROWS))])
    )


@pytest.mark.parametrize("needed", [True, False])
@pytest.mark.parametrize("others", ["category team", "label team", "team output", "category team_id"])
def test_the_answer_is_not_guessed_between_two_columns(others, needed):
    found = table.read_table(three_columns("ticket", *others.split()))
    with pytest.raises(InputError, match=f"Name it with --expected.*{others.split()[1]}"):
        table.resolve(found, Columns(("ticket",)), needs_answers=needed)


def test_a_column_called_expected_needs_no_flag_and_an_empty_flag_means_none():
    found = table.read_table(three_columns("ticket", "source", "expected"))
    assert table.resolve(found, Columns(("ticket",)), needs_answers=True).expected == "expected"
    assert table.resolve(found, Columns(("ticket",), ""), needs_answers=False).expected is None


@pytest.mark.long
def test_a_run_and_a_dry_run_print_columns_rows_and_scorer(cli):
    saved("agent.py", "def answer(text, context): return 'billing'")
    argv = [
        "run",
        three_columns("ticket", "category", "team"),
        "--agent",
        "agent:answer",
        "--input",
        "ticket",
    ]
    assert "--expected" in cli(*argv, code=2).stderr
    saved("a.csv", Path("a.csv").read_text() + "ticket,category,team\nticket number 0,a,billing\n")
    for last in ("--dry-run", "--gens=0"):
        done = cli(*argv, "--expected", "team", last)
        said = done.stdout + done.stderr
        assert "180 rows of a.csv; input 'ticket'; expected 'team'. Scorer: exact." in said
        assert "1 repeated header (row 182)" in said and "1 exact repeat of an earlier row (row 183)" in said


def test_rows_that_are_nearly_the_same_are_named(cli):
    saved("agent.py", "def answer(text, context): return 'billing'")
    twins = "my parcel never arrived here,a,billing\nMy parcel never arrived here!!,a,billing\n"
    saved("a.csv", Path(three_columns("ticket", "category", "team")).read_text() + twins)
    done = cli(
        "run", "a.csv", "--agent", "agent:answer", "--input", "ticket", "--expected", "team", "--dry-run"
    )
    assert (
        "2 rows of a.csv are nearly the same as another, such as rows 182, 183." in done.stdout + done.stderr
    )


@pytest.mark.parametrize(
    "second",
    [
        [["ticket", "teams"], *ROWS[60:]],
        [["Betreff", "Abteilung"], *([text, team.upper()] for text, team in ROWS[60:])],
        ROWS[60:],
        [["ticket", "teams"], ROWS[60]],
        [["text", "teams"], *ROWS[60:68]],
        [["ticket"], *(row[:1] for row in ROWS[60:])],
    ],
    ids=["renamed", "other names", "no header", "one row", "short", "unlabelled"],
)
@pytest.mark.parametrize("named", [NAMED, {}])
def test_a_second_sheet_of_rows_is_named(second, named):
    with pytest.raises(InputError, match="'Sheet1'"):
        cases_in(saved("a.xlsx", workbook([HEADER, *ROWS[:60]], second)), **named)


def test_a_legend_and_a_hidden_sheet_are_named_and_not_read():
    def hide(book):
        book.worksheets[2].sheet_state = "hidden"

    legend = [["team", "meaning"], *([team, f"All about {team}"] for team in TEAMS)]
    cases, said = read(saved("a.xlsx", workbook([HEADER, *ROWS], legend, [HEADER, ["x", "y"]], change=hide)))
    assert cases == CASES
    assert "not 'Sheet1' (4 rows), 'Sheet2' (hidden)" in said


@pytest.mark.parametrize("name, separator", [("a.tsv", "\t"), ("a.csv", ","), ("a.csv", ";")])
@pytest.mark.parametrize("closed", [9, 10, 148])
@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_two_stray_quotes_do_not_swallow_the_rows_between(name, separator, closed, labels, order):
    given = [[text, team if labels else f"reply {i}"] for i, (text, team) in enumerate(ROWS)]
    given[8][0], given[closed][0] = '"it broke', 'my monitor is 27"'
    path = saved(name, "".join(separator.join(row[::order]) + "\n" for row in [HEADER, *given]))
    with pytest.raises(InputError, match=rf"Row 10 .* quote .* line {closed + 2}\b"):
        cases_in(path, **NAMED)


@pytest.mark.parametrize("times", [1, 60])
@pytest.mark.parametrize("text", ["Hi, all\nit broke, again\nThanks, Ann", "a\nb\tc", "Hello,\n\nhelp,\nAnn"])
@pytest.mark.parametrize("separator", ",\t")
def test_a_true_cell_of_several_lines_is_read(text, times, separator):
    given = [[f"{text} {i}" if i < times else old, team] for i, (old, team) in enumerate(ROWS)]
    found = cases_in(saved("a.csv", delimited([HEADER, *given], delimiter=separator)), **NAMED)
    assert found == [Case(*row) for row in given]


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        (HEADER, "repeated header"),
        (["\ufeffTicket", " TEAM"], "repeated header"),
        (["Total", "180"], "total"),
        (["Grand Total:", "180 tickets"], "total"),
        (["TOTAL", ""], "total"),
        (["Total: 180", ""], "total"),
        (["Summe", "1.234,50 €"], "total"),
        (["合計", "180"], "total"),
    ],
)
@pytest.mark.parametrize("at", [90, 180])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_headers_and_totals_are_left_out_and_counted(name, at, row, kind):
    given = [HEADER, *ROWS[:at], row, *ROWS[at:]]
    cases, said = read(saved(name, (delimited if name == "a.csv" else workbook)(given)))
    assert cases == CASES
    assert f"1 {kind} (row {at + 2})" in said


@pytest.mark.parametrize(
    "row", [["Total", "billing"], ["total", "total"], ["ticket", "billing"], ["who?", "team"], ["a", "N/A"]]
)
def test_rows_that_only_resemble_those_are_kept(row):
    given = [*ROWS[:50], row, ["which?", row[1]], *ROWS[50:]]
    assert read(saved("a.csv", delimited([HEADER, *given]))) == ([Case(*row) for row in given], "")


def rated(rows):
    found = table.read_table(saved("a.csv", delimited([["quality", "price", "stars"], *rows])), [])
    return [cells for _, cells in found.rows]


@pytest.mark.parametrize("word", ["average", "Total"])
@pytest.mark.parametrize("order", [list, sorted])
def test_a_label_that_is_spelled_like_a_total_is_kept_in_every_row(word, order):
    given = order([["good", "poor", word][i % 3], f"${100 + i * i}", str(i % 7)] for i in range(60))
    assert rated(given) == given


def test_subtotals_and_a_last_average_are_left_out_of_a_table_of_numbers():
    parts = [[[f"item {i}", str(500 + i * i), str(i % 5)] for i in range(at, at + 9)] for at in (0, 9, 18)]
    sums = [["Total", *(f"{sum(int(row[i]) for row in part):,}" for i in (1, 2))] for part in parts]
    given = [row for part, total in zip(parts, sums, strict=True) for row in (*part, total)]
    assert rated([*given, ["Average", "729.7", "1.9"]]) == [row for part in parts for row in part]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        *((["hello", bad], "missing value") for bad in ("#N/A", "#REF!", "#DIV/0!", "nan", "<NA>", r"\N")),
        (["#VALUE!", "billing"], "missing value"),
        (["team", "ticket"], "second header"),
        (["ticket", "teams"], "second header"),
        (["Number of tickets", "180"], "footer"),
        (["Exported on", "2026-03-01 14:05"], "footer"),
    ],
)
def test_what_is_no_label_is_refused_with_its_row(row, cause):
    with pytest.raises(InputError, match=f"Row 182 .*{cause}"):
        cases_in(saved("a.csv", delimited([HEADER, *ROWS, row])), **NAMED)


def test_nan_is_no_label_in_json_parquet_or_python():
    given = [{"text": "a", "label": 1.5}, {"text": "b", "label": math.nan}]
    polars.DataFrame(given).write_parquet("a.parquet")
    lines = saved("a.jsonl", "\n".join(map(json.dumps, given)))
    for found in (table.read_table(lines), table.read_table(Path("a.parquet")), table.table_of(given)):
        with pytest.raises(InputError, match=r"Row 2 .* nothing in 'label'"):
            rows.to_cases(found, Columns(("text",), "label"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"text": "a", "label": "b", "label": "c"}]', "two fields named 'label'"),
        (
            '{"train": [{"text": "a", "label": "b"}], "test": [{"text": "c", "label": "d"}]}',
            "'train', 'test'",
        ),
    ],
)
def test_json_that_would_lose_a_value_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        cases_in(saved("a.json", text))


def test_a_label_typed_another_way_is_no_new_choice():
    typed = [Case(text, text) for text in ("Billing.", "**returns**", "\uff53hipping")]
    assert rows.closed_set(CASES + typed) == tuple(TEAMS)


def test_a_slip_in_a_label_is_named_and_an_invisible_character_makes_none():
    given = [HEADER, ["one", "biling"], ["two", "billing\u200b"], *ROWS]
    cases, said = read(saved("a.csv", delimited(given)))
    assert cases[1].expected == "billing"
    assert said.endswith("'biling' (row 2).")


def test_a_second_column_of_answers_is_not_dropped_in_silence(here, cli):
    data = write_csv([{"text": f"t{n}", "team": "a", "urgent": "b"} for n in range(20)])
    flags = ("--input", "text", "--expected", "team", "--expected", "urgent")
    assert "--expected takes one column" in cli.error("run", data, *flags, "--dry-run")


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("size", [1, 7])
def test_rounded_averages_of_groups_are_left_out_on_either_side(above, size):
    parts = [[[f"item {g}.{i}", str(50 + g * i * i), str(i % 5)] for i in range(size)] for g in range(4)]
    means = [
        ["Average", *(f"{sum(int(row[i]) for row in part) / size:.1f}" for i in (1, 2))] for part in parts
    ]
    groups = ([mean, *part] if above else [*part, mean] for part, mean in zip(parts, means, strict=True))
    assert rated([row for group in groups for row in group]) == [row for part in parts for row in part]
