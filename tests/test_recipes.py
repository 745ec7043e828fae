"""The recipes of docs/architecture.md work as they stand, and the files that it names exist."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Say
from support import rows, write_csv

import autoctx

PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGE = Path(autoctx.__file__).parent


def follow(title, folder):
    """Add a recipe's files to a copy of the package, and return their names and the copy's command."""
    copy = shutil.copytree(PACKAGE, folder / "autoctx")
    recipe = PAGE.split(f"### {title}\n")[1].split("\n### ")[0]
    files = dict(re.findall(r"```\w+\n\{?# ([\w/.]+)[^\n]*\n(.*?)```", recipe, re.DOTALL))
    for name, text in files.items():
        with (copy / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def command(*words):
        argv = [Path(sys.executable).with_name("autoctx"), *words]
        environ = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{os.environ['PYTHONPATH']}"}
        done = subprocess.run(argv, env=environ, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return list(files), command


@pytest.mark.slow
def test_a_proposer_that_calls_a_model_is_one_module_and_a_template(workspace, model, tmp_path_factory):
    files, command = follow("Add a proposer", tmp_path_factory.mktemp("site"))
    model.roles = dict.fromkeys(["agent", "analyst"], Say("no idea"))
    model.roles["coach"] = lambda seen: Say(
        json.dumps({"lessons": ["Check the topic first."] * ("Write the checks" in seen.text)})
    )
    printed = command("run", write_csv(rows()), "--gens", "6", "--run-id", "r")

    assert files == ["tasks/checklist.py", "search/prompts/checklist.jinja"]
    turn = re.search(r"gen (\d+): .*Check the topic first", printed)
    assert turn and "proposed by checklist" in command("show", "r", "--generation", turn[1]), printed
    assert any("<failures>" in seen.text and "Write the checks" in seen.text for seen in model.of("coach"))


def test_an_operation_is_three_files(workspace, tmp_path_factory):
    files, command = follow("Add a command", tmp_path_factory.mktemp("site"))
    autoctx.improve(write_csv(rows(), "notes.csv"), agent=lambda text, context: "none", gens=1)
    served = len(autoctx.load_context("notes").shown.components)

    assert len(files) == 3
    assert json.loads(command("size", "notes", "--json")) == {"components": served}
    assert "Count the components" in command("--help")


def test_each_file_that_the_page_names_exists():
    named = set(re.findall(r"`(\w+/[\w/]+\.py)`", PAGE)) - {"tests/test_recipes.py"}
    assert len(named) > 20
    assert not [
        name for name in named if not any((root / name).is_file() for root in (PACKAGE, PACKAGE.parent))
    ]
