"""The study's plumbing, on its fixtures."""

import pytest
from click.testing import CliRunner

from autoctx_runtime.text import digest
from migration.__main__ import PLUMBING, main
from migration.records import frozen


@pytest.mark.slow
def test_a_fixture_run_is_labelled_and_each_arm_is_scored_and_costed(workspace):
    flags = "--fixtures --price 10 100 --cheap-price 1 10 --out out"
    lines = CliRunner().invoke(main, flags.split(), catch_exceptions=False).stdout.splitlines()
    assert lines[0] == PLUMBING
    arms = [line.split(" | ") for line in lines[3:7]]
    assert [(arm[1][:4], arm[3], arm[4].partition("$")[2]) for arm in arms] == [
        ("0.25", "1.00", "0.00200"),
        ("0.75", "1.00", "0.00200"),
        ("1.00", "0.00", "0.00000"),
        ("0.50", "1.00", "0.00020"),
    ]


def test_the_cases_are_frozen_and_the_test_rows_are_kept_apart():
    train, test = frozen()
    assert digest(train, test) == "d8a4de2f8f7601e1f3e6a057921fb121"
    assert not {row["input"] for row in train} & {row["input"] for row in test}
