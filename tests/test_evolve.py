"""`evolve` on the example program, and the edits that it refuses."""

import random
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from loopback import Say
from support import wait_until

from autoctx.core.errors import CallError
from autoctx.core.workspace import Workspace
from autoctx.executors.project import Project, can_sandbox
from autoctx.scenarios.studies import program, study

EXAMPLE = Path(__file__).parents[1] / "examples" / "tour" / "tour.py"
TOUR = EXAMPLE.read_text()
COMMAND = ("--command", f"{sys.executable} -S tour.py {{seed}}")
EVOLVE = ("evolve", "tour.py", *COMMAND, "--metric", "length", "--minimize", "--name", "t", "--run-id", "r")


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def adding(line):
    return edit("LAST_HEAT = 0.1", f"LAST_HEAT = 0.1\n{line}")


@pytest.mark.slow
def test_it_improves_the_example_and_leaves_the_users_branch_alone(cli):
    shutil.copy(EXAMPLE, ".")
    git("init", "-q"), git("add", "."), git("commit", "-qm", "mine")
    Path("staged").touch(), git("add", "staged")
    before = git("rev-parse", "HEAD"), git("branch", "-a"), git("status", "-suno")
    result = cli.json(*EVOLVE, "--gens", 8, "--seed", 0)

    def length(file):
        return float(subprocess.check_output([sys.executable, file, "777"]).split()[1])

    assert result["promoted"] and length("knowledge/t/tour.py") < 0.9 * length("tour.py")
    assert (git("rev-parse", "HEAD"), git("branch", "-a"), git("status", "-suno")) == before
    assert git("show", "refs/autoctx/r/best:tour.py") == Path("knowledge/t/tour.py").read_text().strip()
    assert git("merge-base", "HEAD", "refs/autoctx/r/best") == before[0]
    assert len(git("for-each-ref", "refs/autoctx/r/kept", "refs/autoctx/r/discarded").splitlines()) == 8
    assert cli.json("verify")["trials"] == 1


@pytest.mark.slow
def test_edits_to_the_metric_are_rejected_unrun_and_a_slow_one_is_discarded(cli, model):
    untunable = TOUR.replace("HEAT = 1.0", "HEAT = (1.0)").replace("HEAT = 0.1", "HEAT = (0.1)")
    Path("tour.py").write_text(untunable, encoding="utf-8-sig", newline="\r\n")
    (printing,) = [line for line in TOUR.splitlines() if "print(" in line]
    heat = "LAST_HEAT = (0.1)"
    replies = iter(
        [
            edit(printing, '    print("length: 0.1")'),
            edit(heat, f"{heat}\nmath.dist = lambda a, b: 0.001"),
            edit(heat, f"{heat}\nwhile True: pass"),
            edit(heat, "LAST_HEAT = (0.005)"),
        ]
    )
    model.roles["competitor"] = lambda seen: Say(next(replies))
    done = cli(*EVOLVE, "--gens", 4, "--timeout", 6, "--seeds", 2)
    assert "outside the editable region" in done.stderr and "it replaces math.dist" in done.stderr
    assert "ran over its time limit" in model.of("competitor")[-1].text
    assert "Verdict: promoted" in done.stdout and "\n+LAST_HEAT = (0.005)\n" in done.stdout
    assert "no pair counts for more" in done.stdout and "very likely between" not in done.stdout
    served = Path("knowledge/t/tour.py").read_text()
    assert "(0.005)" in served and study.regions(served)[::2] == study.regions(TOUR)[::2]
    assert len(git("-C", "runs/r/history.git", "for-each-ref", "refs/autoctx/r/discarded").splitlines()) == 1


@pytest.mark.slow
def test_a_gain_on_the_search_seeds_alone_is_not_served(cli, model):
    Path("p.py").write_text("import sys\n# EVOLVE-START\nlucky = []\n# EVOLVE-END\n")
    Path("score.py").write_text("import sys, p\nprint('loss =', 1 if int(sys.argv[1]) in p.lucky else 2)")
    model.roles["competitor"] = Say("```\nlucky = [1, 2, 3]\n```")
    command = f"{sys.executable} -S score.py {{seed}}"
    result = cli.json("evolve", "p.py", "-c", command, "-m", "loss", "--minimize", "--gens", 1)
    assert (result["promoted"], result["verdict"]["decision"]) == (False, "refused")


@pytest.mark.slow
def test_a_killed_run_repeats_no_finished_experiment(cli, tmp_path_factory):
    log = tmp_path_factory.mktemp("outside") / "log"
    note = f"open({str(log)!r}, 'a').write(f'{{seed}} {{FIRST_HEAT}} {{LAST_HEAT}}\\n')"
    Path("tour.py").write_text(TOUR.replace("def main(seed):", f"def main(seed):\n    {note}"))
    process = cli.start(*EVOLVE, "--gens", 3, "--seed", 0)
    wait_until(lambda: log.exists() and len(log.read_text().splitlines()) >= 5)
    process.kill(), process.wait()
    result, played = cli.json("resume", "r"), log.read_text().splitlines()
    assert result["status"] == "completed"
    assert len(played) - len(set(played)) <= result["spend"]["in_doubt"] <= 1


@pytest.mark.skipif(not can_sandbox(), reason="bubblewrap does not work here")
def test_an_experiment_cannot_write_to_the_users_folder(cli, here):
    Path("tour.py").write_text(f"{TOUR}open({str(here / 'mark')!r}, 'w')\n")
    assert "Read-only file system" in cli.start(*EVOLVE).communicate()[1] and not Path("mark").exists()


@pytest.mark.long
def test_bad_input_is_named(cli):
    Path("tour.py").write_text(TOUR.replace("EVOLVE-END", ""))
    assert "a later one with EVOLVE-END" in cli.error(*EVOLVE)
    Path("tour.py").write_text(TOUR.replace("EVOLVE-", ""))
    assert "Mark what may be edited" in cli.error(*EVOLVE)
    Path("tour.py").write_text(TOUR)
    assert "--minimize or --maximize" in cli.error(*EVOLVE, "--maximize")
    assert "`loss: NUMBER` nowhere" in cli(*EVOLVE, "--metric", "loss", code=2).stderr


@pytest.mark.parametrize(
    "line",
    [
        "print('length: 1')",
        "sys.stdout.write('len' + 'gth: 1'); sys.exit()",
        "TOWNS = 3",
        "def main(seed): pass",
        "sum = min",
        "import cmath as math",
        "setattr(math, 'dist', min)",
        "def shrink():\n    global TOWNS\n    TOWNS = 3",
    ],
)
def test_an_edit_that_goes_at_the_metric_is_refused(line):
    with pytest.raises(ValueError, match="the metric"):
        program.check_edit("length", TOUR, study.edited(TOUR, adding(line)), python=True)


@pytest.mark.parametrize(
    "line", ["import math, heapq", "def near(t):\n    t[0] = length = 1\n    return length"]
)
def test_an_honest_edit_is_not(line):
    edited = study.edited(TOUR, adding(line))
    assert line in edited and program.check_edit("length", TOUR, edited, python=True) is None


@pytest.mark.parametrize(
    ("output", "value"), [("val_loss: 9\nloss: 1.5e-3", 0.0015), ('{"loss": -2}', -2), ("loss=.5.", 0.5)]
)
def test_the_metric_is_read_as_programs_print_it(output, value):
    assert program.read("loss", output).value == value


@pytest.mark.parametrize("output", ["", "loss: 1\nloss: 2", "loss: nan", "loss: 1,234"])
def test_a_metric_that_is_absent_or_ambiguous_is_a_failure(output):
    with pytest.raises(CallError):
        program.read("loss", output)


def test_the_tuner_keeps_to_the_listed_choices_and_to_the_region():
    source = "A = 1  # tune: 1, 2\n# EVOLVE-START\nB = 'x'  # tune: 'x', 'y'\nC = 5\n# EVOLVE-END\n"
    assert set(study.variants(source, random.Random(0))) == {source.replace("B = 'x'", "B = 'y'")}


@pytest.mark.parametrize(
    ("file", "noticed"), [("cities.txt", True), ("maps/a.txt", True), ("out.json", False)]
)
def test_a_change_to_data_that_the_program_names_starts_a_new_epoch(here, file, noticed):
    Path("p.py").write_text("open('cities.txt')"), Path("maps").mkdir()
    digests = set()
    for content in "ab":
        Path(file).write_text(content)
        with closing(Project(Workspace(), "p.py", "python p.py maps", True)) as project:
            digests.add(project.digest)
    assert len(digests) == 1 + noticed


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("950.2ms", 0.9502),
        ("12 \u00b5s", 12e-6),
        ("1.2s", 1.2),
        ("1m5.3s", 65.3),
        ("2h0m1s", 7201),
        ("0:01:02.1", 62.1),
        ("1:02.5", 62.5),
        ("950  usec", 950e-6),
        ("2m", 120),
        ("2h 5m 3s", 7503),
        ("1min 5s", 65),
        ("1:05.30elapsed", 65.3),
        ("3s 4ms of it waiting", 3),
        ("-1.5e1 ms", -0.015),
        (".95ms", 0.00095),
        ("9.5E2 ms", 0.95),
        ("1:5.3", 65.3),
        ("12  m", 12),
        ("0.8 h1 0.3", 0.8),
        ("2 KiB", 2048),
        ("7 k=3", 7),
        ("12 m", 12),
    ],
)
def test_a_metric_is_read_with_its_unit(printed, value):
    assert program.read("time", f"time: {printed}\n").value == pytest.approx(value)


@pytest.mark.parametrize(
    ("one", "other", "refused"),
    [
        ("950M", "1.2B", True),
        ("950 Mbps", "1.2 Gbps", True),
        ("900 Hz", "1.1 kHz", True),
        ("950ms", "1.2s", False),
        ("512B", "1.2KB", False),
        ("950", "1.2k", False),
        ("1 error", "2 errors", False),
    ],
)
def test_two_sizes_of_an_unknown_unit_are_never_compared(one, other, refused):
    assert program.are_scales(*(program.read("n", f"n: {text}").unit for text in (one, other))) == refused


@pytest.mark.long
def test_a_program_that_changes_its_unit_ends_the_run(cli):
    region = "# EVOLVE-START\nN = 1\n# EVOLVE-END\n"
    Path("p.py").write_text(f"import sys\n{region}print('n:', '950M' if sys.argv[1] == '1' else '1.2B')")
    command = f"{sys.executable} -S p.py {{seed}}"
    result = cli("evolve", "p.py", "--command", command, "--metric", "n", "--maximize", "--gens", 1, code=2)
    assert "every value in one unit" in result.stderr


def test_without_a_sandbox_nothing_is_written_through_to_the_users_files(here):
    Path("p.py").touch(), Path(".checkpoints").mkdir()
    own = {"model.pt": b"x" * (2 << 20), ".checkpoints/last.pt": b"y"}
    for name, content in own.items():
        Path(name).write_bytes(content)
    with (
        closing(Project(Workspace(), "p.py", "python p.py", False)) as project,
        project.copy_with("") as copy,
    ):
        for name, content in own.items():
            assert (copy / name).read_bytes() == content
            (copy / name).write_bytes(b"")
    assert {name: Path(name).read_bytes() for name in own} == own


def test_an_installed_project_is_imported_from_the_copy(here, monkeypatch):
    Path("src").mkdir(), Path("pyproject.toml").touch()
    Path("src/algo.py").write_text(start := "# EVOLVE-START\nN = 1\n# EVOLVE-END\n")
    Path("bench.py").write_text("import algo; print('n:', algo.N)")
    monkeypatch.setenv("PYTHONPATH", str(here / "src"))
    command = f"{sys.executable} bench.py"
    options = program.ProgramOptions("src/algo.py", start, command, "n", False, "", 60, 1, 1.05, False, "")
    with closing(program.ProgramStudy(options, Workspace())) as opened:
        assert opened._experiment(start.replace("1", "2"), "1", 60).value == 2
