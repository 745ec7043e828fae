"""The built wheel, outside the checkout, with only the packages that a base install brings."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from dataclasses import replace
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
FOLDERS = {"src/autoctx": "autoctx"} | {
    name: f"autoctx/{name}" for name in ("flows", "gates", "scenarios", "tasks")
}


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    pip("wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", copy, copy)
    return next(copy.glob("*.whl"))


def brought_by(wheel):
    (metadata,) = [path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info")]
    waiting, seen = [(PathDistribution(metadata), "")], set()
    while waiting:
        package, extra = waiting.pop()
        for needed in map(Requirement, package.requires or []):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                new = {(needed.name.lower(), one) for one in ("", *needed.extras)} - seen
                seen |= new
                waiting += [(distribution(name), one) for name, one in new]
    return {name for name, _ in seen}


def test_the_wheel_holds_every_file_and_brings_no_torch(wheel):
    wanted = {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as built:
        assert {name for name in built.namelist() if name.startswith("autoctx/")} == wanted
    brought = brought_by(wheel)
    assert "prefect" in brought and not brought & {"torch", "triton", "mlx", "transformers", "onnxruntime"}


def test_a_base_install_runs_the_main_job_serves_the_page_and_names_each_missing_extra(
    wheel, cli, tmp_path_factory, monkeypatch
):
    venv.create(home := tmp_path_factory.mktemp("venv"), symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": home}))
    for package in map(distribution, brought_by(wheel)):  # links to what is here, so that no index is needed
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    for program in Path(sys.executable).parent.glob("monty*"):
        shutil.copy(program, home / "bin")
    pip("--python", home / "bin/python", "install", "--no-deps", "--no-index", wheel)
    cli = replace(cli, program=str(home / "bin/autoctx"))

    shutil.copytree(ROOT / "examples/helpdesk", ".", dirs_exist_ok=True)
    done = cli("run", "tickets.csv", "--agent", "agent:route", "--max-rollouts", 800, fresh=True)
    assert ("Verdict: promoted" in done.stdout, "Warning" in done.stderr) == (True, False)

    url = cli.start("serve", "http", "--port", 0, "--json", fresh=True).stdout.readline()
    assert "main.js" in httpx.get(json.loads(url)["url"], timeout=60).text

    assert "'.[train]'" in cli("train", "-s", "grid_ctf", code=2, fresh=True).stderr
    study = ("kernel", "run", "--family", "matmul", "--device", "cpu")
    assert "'.[kernels]'" in cli(*study, code=2, fresh=True).stderr
    monkeypatch.setenv("AUTOCONTEXT_EXECUTOR_MODE", "dask")
    assert "'.[dask]'" in cli("run", "grid_ctf", code=2, fresh=True).stderr
