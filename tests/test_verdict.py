"""`verdict`: the promotion test on anyone's paired scores."""

import json
import math
import random
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import promotion_gate as simulation
import pytest

import autoctx

pytestmark = pytest.mark.usefixtures("workspace")


def scores(wins, losses, ties):
    return [0] * wins + [1] * (losses + ties), [1] * wins + [0] * losses + [1] * ties


def save(before, after, separator=",", encoding="utf-8"):
    lines = [("id", "Old", "new"), *((n, *pair) for n, pair in enumerate(zip(before, after, strict=True)))]
    text = "".join(separator.join(map(str, line)) + "\r\n" for line in lines)
    Path("scores.csv").write_bytes(text.encode(encoding))
    return "verdict", "scores.csv", "--before", "old", "--after", "new"


def test_the_command_gives_a_runs_verdict_object_and_makes_no_workspace(cli):
    command = save(*scores(20, 4, 76))
    there = set(Path().rglob("*"))
    found = json.loads(cli(*command, "--json").stdout)
    assert found == asdict(autoctx.verdict(*scores(20, 4, 76)))
    assert (found["decision"], found["effect"], found["pairs"]) == ("promoted", pytest.approx(0.16), 100)
    assert 0 < found["low"] < 0.16 < found["high"]
    assert "on 100 pairs; better on 20, worse on 4." in cli(*command).stdout
    assert set(Path().rglob("*")) == there


def test_the_order_of_rows_changes_nothing_so_wins_at_the_top_prove_nothing():
    before, after = scores(30, 28, 42)
    mixed = random.Random(0).sample(list(zip(before, after, strict=True)), 100)
    assert autoctx.verdict(before, after) == autoctx.verdict(*zip(*mixed, strict=True))
    assert autoctx.verdict(before, after).decision == "refused"


@pytest.mark.parametrize(
    ("spelling", "separator", "encoding"),
    [
        (("FALSE", "TRUE"), ",", "utf-8-sig"),
        (("0,0", "1,0"), ";", "cp1252"),
        (("0%", "100%"), "\t", "utf-8"),
        ((" fail", "Pass "), ",", "utf-8"),
    ],
)
def test_scores_as_a_spreadsheet_saves_them(cli, spelling, separator, encoding):
    written = ([spelling[score] for score in side] for side in scores(12, 1, 27))
    found = json.loads(cli(*save(*written, separator, encoding), "--json").stdout)
    assert found == asdict(autoctx.verdict(*scores(12, 1, 27)))


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("", "is empty"),
        ("nan", "is 'nan'"),
        ("#N/A", "is '#N/A'"),
        ("4", "--max-score"),
        ("-1", "from 0 to 1"),
    ],
)
def test_a_cell_that_is_no_score_is_named(cli, cell, said):
    before, after = scores(12, 1, 27)
    after[3] = cell
    done = cli(*save(before, after), code=2)
    assert "'new' in row 5 of scores.csv" in done.stderr
    assert said in done.stderr


@pytest.mark.parametrize(
    ("before", "after", "options", "said"),
    [
        ([1, 0], [1], {}, "before has 2 scores and after has 1"),
        ([], [], {}, "no scores"),
        ([1, None], [1, 1], {}, r"before\[1\]"),
        ("10", "11", {}, "a list of scores"),
        ([1], [1], {"level": 0.95}, "chance of error"),
        ([1], [1], {"margin": 0.05, "max_loss": 0.1}, "not both"),
    ],
)
def test_bad_arguments(before, after, options, said):
    with pytest.raises(autoctx.InputError, match=said):
        autoctx.verdict(before, after, **options)


def test_repeats_of_a_case_count_once_as_a_group():
    frame = pd.DataFrame({"task": list("abcd") * 10, "old": [False] * 40, "new": [True] * 40})
    assert autoctx.verdict(frame.old, frame.new).decision == "promoted"
    grouped = autoctx.verdict(frame.old, frame.new, group=frame.task)
    assert (grouped.decision, grouped.pairs) == ("refused", 4)


def test_another_scale_a_margin_and_a_limit_on_losses():
    graded = autoctx.verdict([2] * 30, [4] * 30, max_score=5)
    assert (graded.decision, graded.effect) == ("promoted", pytest.approx(2))
    assert autoctx.verdict([1] * 80, [1] * 80, margin=0.05).decision == "promoted"
    steady = [0.5] * 30, [0.53, 0.55] * 15
    assert autoctx.verdict(*steady).decision == "refused"
    assert "no loss counts for more than 0.1" in autoctx.verdict(*steady, max_loss=0.1).reason
    assert autoctx.verdict(*steady, max_loss=0.1).decision == "promoted"


@pytest.mark.long
def test_no_gain_is_rarely_promoted():
    for shares in (simulation.passes(0.5, 0.5), simulation.passes(0.2, 0.2), {0.1: 9, -0.9: 1}):
        assert simulation.as_file(shares, 30, 300)[0] <= 0.025


@pytest.mark.parametrize("pairs", [6, 13, 22, 30, 39])
def test_with_no_ties_the_exact_chance_of_a_false_promotion_is_within_the_level(pairs):
    def promoted(wins):
        after = [1] * wins + [0] * (pairs - wins)
        return autoctx.verdict([1 - score for score in after], after).decision == "promoted"

    ways = sum(math.comb(pairs, wins) for wins in range(pairs // 2, pairs + 1) if promoted(wins))
    assert 0 < ways / 2**pairs <= 0.025
