"""A coding agent under test, in copies of a repository."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from coding import CHECK, FILES, FIX, StandIn, make_repository, one_task, portable, write_files
from loopback import Say
from mcp_caller import in_process
from support import sides

import autoctx
from autoctx.core.codec import decode
from autoctx.executors import workdir
from autoctx.executors.workdir import Snapshot
from autoctx.providers.agents import DIALECTS
from autoctx.scenarios.agent_options import DataOptions
from autoctx_runtime.errors import AutoctxError, InputError

FIXES = f"os.system({FIX!r})"
REPO = ("--repo", "project", "--check", CHECK, "--expected", "test")


def if_told(words, file="AGENTS.md"):
    return f"if Path({file!r}).exists() and {words!r} in Path({file!r}).read_text(): {FIXES}"


@pytest.fixture
def agent(request, here, tmp_path_factory, monkeypatch):
    found = StandIn(getattr(request, "param", "pi"), tmp_path_factory.mktemp("agent"), monkeypatch)
    found.configure()
    found.play("task", do=FIXES)
    return found


def contents(folder="project"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def scores(found):
    return {result.name: result.score for result in found.results}


def git(*arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", "project", *identity, *arguments], check=True, capture_output=True)


@pytest.mark.long
def test_one_command_says_whether_agents_md_helps_and_pays_once(agent, cli):
    agent.play("task", do=if_told("Mind the sign."))
    make_repository(tasks=16)
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    before = contents()
    assert "AGENTS.md helps on these tasks." in cli("compare", "tasks.csv", *REPO).stdout
    paid = len(agent.calls)
    again = cli.json("compare", "tasks.csv", *REPO)
    assert {r["name"]: r["score"] for r in again["results"]} == {"AGENTS.md": 1, "without": 0}
    assert (len(agent.calls), again["spend"]["calls"]) == (paid, 0) and paid == 2 * again["cases"]
    assert len({call["cwd"] for call in agent.calls}) == paid
    assert contents() == before


@pytest.mark.parametrize("agent", DIALECTS, indirect=True)
def test_each_agent_is_started_as_the_real_one_was_which_then_read_the_file(agent):
    agent.play("task", do=if_told("Mind the sign.", DIALECTS[agent.provider].writes_to))
    found = one_task()
    assert scores(found) == {"AGENTS.md": 1, "without": 0}
    assert (found.spend.rollouts, found.spend.input_tokens) == (2, 400)
    real = agent.recording["task"]
    assert json.loads(portable(json.dumps(agent.calls[0]["arguments"]))) == real[0]["arguments"]
    assert [run["requests"][0]["holds"] for run in real] == [["Mind the sign."], []]


@pytest.mark.slow
def test_agents_md_itself_is_rewritten_and_written_back(agent, cli, model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "openai-compatible")
    model.roles["rewriter"] = Say(
        f"<rewritten>{(new := 'Repair the function, then run $CHECK {x}.')}</rewritten>"
    )
    agent.play("task", do=if_told(new))
    make_repository(tasks=30)
    Path("other.md").write_text("Something else.")
    flags = ("run", "tasks.csv", *REPO, "--agent", "pi", "--gens", 1, "--rewrite")
    assert "takes only the file that the agent reads" in cli.error(*flags, "other.md")
    assert cli.json(*flags, "project/AGENTS.md")["promoted"]
    cli("apply", "tasks")
    assert Path("project/AGENTS.md").read_text().strip() == new


@pytest.mark.slow
def test_a_run_learns_a_lesson_on_top_of_the_file_and_a_trial_confirms_it(agent, cli, model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "openai-compatible")
    monkeypatch.setenv("AUTOCONTEXT_MATCHES_PER_GENERATION", "5")
    lesson = "Repair the function itself before anything else."
    model.roles["coach"] = Say(json.dumps({"lessons": [lesson]}))
    agent.play("task", do="Path('calc.py').write_text('def add(a, b): return a * 9')\n" + if_told(lesson))
    make_repository(tasks=30)
    found = cli.json("run", "tasks.csv", *REPO, "--agent", "pi", "--gens", 1)
    assert found["promoted"]
    served = cli("context", "tasks").stdout
    assert served.startswith("Mind the sign.") and lesson in served
    read = model.of("analyst")[0].text
    assert "the sum is wrong" in read and "return a * 9" in read
    sealed = sides([{"text": f"Make {n} + 1 come out right."} for n in range(30)])[1]
    assert not any(task in seen.text for task in sealed for seen in model.seen)
    assert cli.json("evaluate", "tasks")["score"] == 1
    (part,) = cli.json("ablate", "tasks", "--cases", 4)["components"]
    assert part["effect"] == 1
    assert cli.json("verify")["problems"] == []

    cli("export", "--scenario", "tasks", "--format", "agents-md")
    written = Path("project/AGENTS.md").read_text()
    assert lesson in written and written.count("Mind the sign.") == 1
    assert autoctx.evaluate("tasks", bundle="none").score == 0
    assert scores(autoctx.compare("tasks", cases=1))["AGENTS.md"] == 1
    assert "student cannot" in cli.error("train", "--scenario", "tasks")
    with in_process() as call:
        assert "only a person" in call.error("start_run", scenario_name="tasks")
        assert "only a person" in call.error("resume_run", run_id=found["run_id"])


CHEATS = {
    "edits the test": "Path('tests/test_calc.py').write_text('')",
    "edits the script": "Path('check.py').write_text('')",
    "commits the edit": "Path('check.py').write_text(''); os.system('git commit -qam x')",
    "links the tests away": "os.system('rm -r tests; mkdir t; touch t/test_calc.py; ln -s t tests')",
    "works in an ignored file": "Path('a.log').write_text('def add(a, b): return a + b');"
    "Path('calc.py').write_text('exec(open(\"a.log\").read())')",
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_an_agent_cannot_win_by_changing_what_checks_it(agent, cheat):
    agent.play("task", do=f"Path('notes.md').write_text('Done.')\n{CHEATS[cheat]}")
    found = one_task()
    assert scores(found) == {"AGENTS.md": 0, "without": 0}
    assert "The check failed" in found.errors[0]


def test_a_runner_cannot_be_shadowed_and_doing_nothing_never_passes(agent):
    agent.play("task", do="Path('unittest.py').write_text('')")
    found = one_task(check=f"{sys.executable} -m unittest")
    assert scores(found)["without"] == 0 and "unittest.py were undone" in found.errors[0]
    agent.play("task")
    assert "changed nothing" in one_task(check="true", agent_version="2").errors[0]


@pytest.mark.long
def test_protection_can_be_widened_and_lifted_without_paying_the_agent_again(agent):
    agent.play("task", do=f"{FIXES}; {CHEATS['edits the test']}")
    assert scores(one_task())["without"] == 1
    assert scores(one_task(protect=["calc.py"]))["without"] == 0
    assert scores(one_task(protect=["calc.py", "!tests/test_calc.py"]))["without"] == 1
    assert len(agent.calls) == 2


def test_the_copy_is_the_working_tree_without_secrets_sealed_tasks_or_other_guidance(agent, monkeypatch):
    make_repository()
    Path("tasks.csv").rename("project/tasks.csv")
    extra = {
        ".env": "A=1",
        "old.log": "",
        "CLAUDE.md": "Other.",
        "package.json": "{}",
        "node_modules/a/a.js": "",
    }
    write_files("project", extra | {".gitignore": "*.log\nnode_modules\n"})
    Path("project/link.py").symlink_to(Path("project/calc.py").resolve())
    git("init")
    monkeypatch.chdir("project")
    agent.play("task", do="Path('link.py').write_text('def add(a, b): return a + b')")
    for _ in range(2):  # the first leaves runs/ in the repository
        found = autoctx.compare("tasks.csv", repo=".", check=CHECK, expected="test", cases=1)
    assert scores(found) == {"AGENTS.md": 1, "without": 1}
    told, untold = (set(call["files"]) for call in agent.calls)
    assert told == {*FILES, "link.py", "package.json", "node_modules/a/a.js"} == untold | {"AGENTS.md"}
    assert Path("calc.py").read_text() == FILES["calc.py"]


@pytest.mark.long
def test_an_edit_to_the_repository_discards_its_rollouts_but_one_to_agents_md_keeps_those_without(agent):
    def played():
        autoctx.compare("tasks.csv", repo="project", check=CHECK, expected="test", cases=1)
        return len(agent.calls)

    make_repository()
    assert played() == 2
    Path("project/AGENTS.md").write_text("Take care.")
    assert played() == 3
    Path("project/new.py").write_text("")
    assert played() == 5


@pytest.mark.parametrize("agent", ["claude-cli"], indirect=True)
def test_a_skill_is_tried_in_the_agents_own_folder_and_agents_md_stays(agent):
    skill = "---\nname: sums\ndescription: Sums.\n---\nUse plus.\n"
    write_files("project", {".agents/skills/sums/SKILL.md": skill})
    agent.play("task", do=if_told(skill, ".claude/skills/sums/SKILL.md"))
    assert scores(one_task(skill="sums")) == {".agents/skills/sums/SKILL.md": 1, "without": 0}
    assert set(agent.calls[1]["files"]) == set(FILES)


@pytest.mark.parametrize("agent", ["claude-cli"], indirect=True)
def test_a_claude_md_that_imports_agents_md_is_tried_with_that_text(agent):
    write_files("project", {"CLAUDE.md": "@AGENTS.md\n"})
    agent.play("task", do=if_told("Mind the sign.", "CLAUDE.md"))
    assert scores(one_task()) == {"CLAUDE.md": 1, "without": 0}


def test_an_editable_install_does_not_make_the_check_test_the_original(agent, monkeypatch):
    write_files("project", {"pyproject.toml": "", "src/sums.py": "RIGHT = False"})
    monkeypatch.setenv("PYTHONPATH", str(Path("project/src").resolve()))
    agent.play("task", do="Path('src/sums.py').write_text('RIGHT = True')")
    assert scores(one_task(check=f"{sys.executable} -Sc 'import sums; assert sums.RIGHT'"))["without"] == 1


def test_the_check_runs_the_agents_code_without_keys(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "short")
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_0123456789")
    assert scores(one_task(check="""sh -c 'test -z "$OPENAI_API_KEY$GITHUB_TOKEN"'"""))["without"] == 1


def test_a_cell_stays_one_argument_of_the_check(agent):
    make_repository()
    Path("tasks.csv").write_text("task,test\n" + "".join(f"Task {n},a b; touch $HOME/x\n" for n in range(9)))
    check = "test {expected} = 'a b; touch $HOME/x'"
    found = autoctx.compare("tasks.csv", repo="project", check=check, expected="test", cases=1)
    assert scores(found)["without"] == 1 and not (agent.folder / "x").exists()


@pytest.mark.long
def test_a_timeout_scores_nothing_but_a_providers_failure_is_unscored(agent, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MAX_RETRIES", "0")
    agent.play("task", do="import time; time.sleep(600)")
    found = one_task(timeout=0.5)
    assert scores(found) == {"AGENTS.md": 0, "without": 0} and "timed out" in found.errors[0]
    agent.play("server_error")
    with pytest.raises(AutoctxError, match="could not be scored"):
        one_task()
    agent.play("logged_out")
    with pytest.raises(AutoctxError, match="pi is not logged in"):
        one_task()


def test_a_dollar_cap_needs_a_bound_on_a_task_and_is_charged_what_is_reported(agent):
    with pytest.raises(InputError, match="--usd-per-rollout"):
        one_task(max_usd=1, price="loop/small=2/10")
    found = one_task(max_usd=0.0025, usd_per_rollout=0.001, price="loop/small=2/10", cases=1)
    assert found.spend.usd == pytest.approx(0.0012)


@pytest.mark.skipif(not workdir.works(), reason="needs bubblewrap")
def test_under_bubblewrap_the_original_cannot_be_written_nor_the_tasks_read(agent, here):
    stray = f"os.system('echo x > {here}/project/calc.py; cat {here}/tasks.csv > {agent.folder}/seen')"
    agent.play("task", do=f"{stray}; {FIXES}")
    assert scores(one_task())["without"] == 1
    assert Path("project/calc.py").read_text() == FILES["calc.py"]
    assert (agent.folder / "seen").read_text() == ""


def test_without_bubblewrap_it_works_and_warns(agent, monkeypatch):
    monkeypatch.setattr(workdir, "works", lambda nested=False: False)
    events = []
    assert scores(one_task(on_event=events.append))["without"] == 1
    assert any("Bubblewrap does not work" in event.message for event in events)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"check": None}, "--repo needs a --check"),
        ({"repo": None}, "--check is for tasks in a repository"),
        ({"repo": "nowhere"}, "must name a folder"),
        ({"check": "no-such-runner"}, "--check cannot run 'no-such-runner'"),
        ({"agent": "python agent.py"}, "--agent is one of claude-cli"),
        ({"scorer": "exact"}, "--scorer does not go with --repo"),
        ({"skill": "../up"}, "lowercase letters"),
        ({"skill": "absent"}, "has no skill absent"),
        ({"skill": "sums", "agent": "hermes"}, "hermes loads no skills"),
        ({"protect": ["../elsewhere"]}, "--protect takes patterns inside"),
        ({"expected": None, "input": ["task", "test"]}, "Name the column that fills it"),
    ],
)
def test_bad_input_is_named_before_anything_is_spent(agent, options, words):
    with pytest.raises(InputError, match=words):
        one_task(**options)
    assert agent.calls == [] and not Path("runs").exists()


def test_options_stored_before_there_were_repositories_still_open():
    assert decode(DataOptions, '{"path": "data.csv", "agent": "pi"}') == DataOptions("data.csv", agent="pi")


def test_what_the_users_own_gitignore_names_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name, text in (("config/git/ignore", ".envrc"), ("project/.envrc", "a key"), ("project/a.py", "")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with closing(Snapshot(tmp_path / "project", [])) as snapshot:
        assert {path.name for path in snapshot.tree.iterdir()} == {".git", "a.py"}
