"""A reader can type the README and each guide from top to bottom, and sees the kind of lines that they show.

A script plays every model. It routes a ticket rightly once the prompt has a line about its team.
"""

import csv
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from loopback import Loopback, Say
from manual import ROOT, blocks, fences
from support import write_csv

import autoctx

HELPDESK = ROOT / "examples/helpdesk"
TICKETS = list(csv.DictReader((HELPDESK / "tickets.csv").read_text(encoding="utf-8").splitlines()))
FIRST_PROMPT = (HELPDESK / "prompt.md").read_text(encoding="utf-8")
TEAMS = {row["ticket"]: row["team"] for row in TICKETS}
NOTES = [{"ticket": f"Note {n} is about topic{n % 16}x", "team": "billing"} for n in range(200)]
GUARDS = ("compare", "evaluate")
ELSEWHERE = r"git clone |make demo|autoctx up\b|.* --shorten"
"""test_install.py, test_up.py and test_cheaper.py cover these."""


def routes(seen):
    team = next((team for ticket, team in TEAMS.items() if ticket in seen.text), "billing")
    return Say(team if f"goes to {team}." in seen.text else "billing")


def rewrites(seen):
    prompt = re.search(r'(?s)<prompt name="prompt">\n(.*?)\n</prompt>', seen.text)[1]
    teams = sorted(set(re.findall(r"Expected:? (\w+)", seen.text)) & set(TEAMS.values()))
    rules = [f"Anything about {team} goes to {team}." for team in teams if f"to {team}." not in prompt]
    return Say('<rewritten name="prompt">\n' + "\n".join([prompt, *rules]) + "\n</rewritten>")


def git(*words):
    who = ["-c", "user.name=reader", "-c", "user.email=reader@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *who, *words], capture_output=True, text=True, check=True).stdout


class Reader:
    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch = cli, monkeypatch
        self.names = {"ticket": "I was charged twice", "ask": lambda turns: "billing"}

    def type(self, script, guard=0):
        """Return what the script prints. `guard` is the status that a guard has to end with."""
        printed = ""
        for line in script.replace("\\\n", " ").splitlines():
            if re.match(ELSEWHERE, line):
                continue
            program, *words = shlex.split(os.path.expandvars(line), comments=True)
            if program == "export":
                for word in words:
                    self.monkeypatch.setenv(*word.replace("...", "a-readers-key-0123456789").split("="))
            elif program == "git":
                assert words[-2] == ">", line
                Path(words[-1]).write_text(git(*words[:-2]))
            else:
                assert program == "autoctx", line
                words += ["--concurrency", "1"] * ("router:answer" in words)  # each worker imports the SDK
                words += ["--gens", "2"] * (words[0] == "run")
                with self.monkeypatch.context() as patch:
                    if words == ["doctor"]:  # it would ask the Prefect server, and these tests have none
                        patch.delenv("PREFECT_API_URL")
                    done = self.cli(*words, code=guard if words[0] in GUARDS else 0)
                printed += done.stderr + done.stdout
        return printed

    def follow(self, page, guard=0):
        """Each line of a shown output that starts with a label, such as `Verdict:`, has to be printed."""
        printed = ""
        for block in fences(page):
            if block.info == "sh":
                printed = self.type(block.content, guard)
                if os.environ.get("SHOWN"):
                    with Path(os.environ["SHOWN"]).open("a") as file:
                        file.write(f"=== {page}\n{block.content}---\n{printed}")
            elif block.info == "python" and "autoctx.load_context" in block.content:
                exec(block.content, self.names)
            elif block.info == "text":
                for label in re.findall(r"(?m)^[A-Z][A-Za-z ]{2,24}:", block.content):
                    assert label in printed, f"{page} shows {label!r}, and the command printed:\n{printed}"

    def run_the_workflow(self, page, guard):
        step = yaml.safe_load(blocks(page, "yaml")[0])["jobs"]["prompt"]["steps"][-1]
        git("update-ref", "refs/remotes/origin/main", "HEAD")
        for name, value in (step["env"] | {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": "s.md"}).items():
            self.monkeypatch.setenv(name, re.sub(r"\$\{\{.*\}\}", "a-secret-key-0123456789", value))
        return self.type(step["run"], guard)


@pytest.fixture
def reader(cli, monkeypatch):
    shutil.copytree(HELPDESK, ".", dirs_exist_ok=True)
    write_csv(TICKETS[:100], "tickets.csv")
    Path("router.py").write_text(blocks("docs/your-agent.md", "python")[0])
    git("init"), git("add", "."), git("commit", "-m", "Start")
    with Loopback() as model:
        model.roles |= {"agent": routes, "rewriter": rewrites}
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        yield Reader(cli, monkeypatch)


@pytest.fixture
def with_a_model(reader):
    reader.type("export AUTOCONTEXT_AGENT_PROVIDER=openai OPENAI_API_KEY=...")
    return reader


def is_improved():
    return Path("prompt.md").read_text().count(" goes to ") >= 4


@pytest.mark.long
def test_the_readme_leads_to_an_applied_diff_and_a_check_in_ci(reader):
    reader.follow("README.md")
    assert is_improved()
    assert "flatter what was learned from them: prompt.md." in reader.type(blocks("README.md", "sh")[-1])
    shutil.rmtree("runs"), shutil.rmtree("knowledge")
    git("commit", "-am", "Improve the prompt")
    Path("prompt.md").write_text(FIRST_PROMPT)
    printed = reader.run_the_workflow("README.md", guard=3)
    assert "clearly worse" in printed and "flatter" not in printed


@pytest.mark.long
def test_improve_a_prompt(with_a_model):
    with_a_model.follow("docs/prompts.md")
    assert "rollback" in with_a_model.type("autoctx history tickets")
    assert Path("prompt.md").read_text() == FIRST_PROMPT


@pytest.mark.long
def test_improve_an_agent_and_then_learn_in_production(reader):
    reader.follow("docs/your-agent.md")
    assert is_improved() and "billing" in str(reader.names["context"])
    reader.follow("docs/learn-in-production.md")


@pytest.mark.long
def test_try_a_cheaper_model(with_a_model):
    write_csv(NOTES, "notes.csv"), write_csv(TICKETS[:10], "tickets.csv")
    with_a_model.follow("docs/cheaper.md")
    assert autoctx.load_context("notes").model == "gpt-6-luna"


@pytest.mark.long
def test_guard_it_in_ci(with_a_model):
    write_csv(TICKETS[:20], "tickets.csv")
    Path("prompt.md").write_text("".join(f"It goes to {team}.\n" for team in sorted(set(TEAMS.values()))))
    git("commit", "-am", "Improve the prompt")
    Path("prompt.md").write_text(FIRST_PROMPT)
    with_a_model.follow("docs/ci.md", guard=3)
    with_a_model.run_the_workflow("docs/ci.md", guard=3)
    assert Path("junit.xml").exists() and Path("s.md").exists()


@pytest.mark.long
def test_run_overnight(with_a_model):
    """The deadline is left out, since the test could start a moment before it."""
    campaign = yaml.safe_load(blocks("docs/overnight.md", "yaml")[0])
    Path("campaign.yaml").write_text(yaml.safe_dump(campaign | {"deadline": "8h"}))
    with_a_model.follow("docs/overnight.md")
    assert is_improved()
