"""Kernel studies on the CPU, with real timings. The edits are scripted, so they show the loop, no model."""

import hashlib
import json
import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from browsing import card, on_page, open_attempt, press, usable, visit
from loopback import Say
from playwright.sync_api import expect
from support import database, killed_at, repeats

from autoctx.core.verdict import Aim, Pair, Rule, Transfer, reach_of
from autoctx.gates import promotion
from autoctx.reports.result_query import outcomes_of
from autoctx.runtime.transfer import transfer_tests
from autoctx.scenarios.kernels.study import KernelOptions, KernelStudy, starting_kernel

pytestmark = pytest.mark.slow

FAST = {
    "matmul": "import torch\n\n\ndef kernel(a, b):\n    return a @ b\n",
    "fused": "import torch.nn.functional as F\n\n\ndef kernel(x, w):\n"
    "    return F.silu(F.rms_norm(x, w.shape, w, 1e-6))\n",
    "attention": "import torch.nn.functional as F\n\n\ndef kernel(q, k, v):\n"
    "    return F.scaled_dot_product_attention(q, k, v, is_causal=True)\n",
}
NAIVE = {
    "matmul": "    return sum(torch.outer(x, y) for x, y in zip(a.T, b))\n",
    "fused": "    return torch.stack([F.silu(r / (r.square().mean() + 1e-6).sqrt() * w) for r in x])\n",
    "attention": "    rows = [q[..., [i], :] @ k[..., : i + 1, :].mT for i in range(q.shape[2])]\n"
    "    weights = [(r / q.shape[3] ** 0.5).softmax(-1) for r in rows]\n"
    "    return torch.cat([w @ v[..., : w.shape[3], :] for w in weights], 2)\n",
}


def study(family, *flags):
    Path("naive.py").write_text("import torch\n" + FAST[family].rpartition("    return")[0] + NAIVE[family])
    where = ("--family", family, "--device", "cpu", "--dtype", "float32", "--start", "naive.py")
    return ("kernel", "run", *where, "--name", "s", "--run-id", "r", *flags)


LENIENT = ("--floor", 0.05)
"""On a busy machine, one wait for the scheduler can put a fast kernel under the usual floor."""


def writes(model, *sources):
    replies = iter(sources)
    model.roles["competitor"] = lambda seen: Say(f"This is faster.\n```python\n{next(replies)}```")


def times_so_far():
    """Those that a job had taken when its run was killed."""
    (progress,) = Path("runs/.jobs").glob("*/order.progress")
    return {one["ms"] for shape in json.loads(progress.read_text()).values() for one in shape.values()}


def test_a_faster_fused_kernel_is_promoted_and_the_page_shows_its_shapes(cli, model):
    writes(model, FAST["fused"])
    result = cli.json(*study("fused", "--gens", 1, "--no-transfer", *LENIENT))
    assert result["promoted"] and result["study"]["after"] > 1.5 * result["study"]["before"]
    assert Path("knowledge/s/kernel.py").read_text() == FAST["fused"]

    with on_page("/runs/r") as page:
        expect(card(page, "Kernel")).to_contain_text(result["study"]["hardware"])
        expect(card(page, "Kernel").locator("tbody tr")).to_have_count(9)
        expect(card(page, "Trial 1").locator(".effect")).to_have_text(re.compile(r"\+[\d.]+%"))
        press(card(page, "What it learned"), "Diff")
        expect(page.locator("ins").filter(has_text="F.rms_norm")).to_be_visible()
        usable(page)
        visit(page, "/runs/r/generations/1")
        expect(open_attempt(page).get_by_role("group")).to_have_count(2)
        expect(page.get_by_role("button", name="Failures (0)")).to_be_visible()
        usable(page)


def test_a_study_killed_at_each_stage_repeats_nothing_and_promotes_a_faster_kernel(cli, model):
    family = "attention"
    writes(model, FAST[family])
    killed_at("claimed", 1, *study(family, "--gens", 1, "--no-transfer", *LENIENT))
    killed_at("dispatched", 1, "kernel", "resume", "r")
    half = times_so_far()
    killed_at("received", 2, "kernel", "resume", "r")
    whole = times_so_far()
    assert 2 <= len(half) < 9 == len(whole)
    assert cli.json("kernel", "status", "r")["run"]["status"] == "interrupted"
    result = cli.json("kernel", "resume", "r")

    (entry,) = json.loads(Path("runs/r/artifacts/lineage.json").read_text())
    for bundle, earlier in ((entry["parent"], half), (entry["bundle"], whole)):
        assert earlier <= {json.loads(o.trace)["ms"] for o in outcomes_of(database(), "r", bundle).values()}
    assert len(model.seen) == 1 and repeats(model) == 0
    assert result["promoted"] and result["study"]["after"] > 1.5 * result["study"]["before"]
    assert (result["spend"]["rollouts"], result["spend"]["in_doubt"]) == (
        18 + 2 * result["verdict"]["pairs"],
        0,
    )
    assert (result["study"]["reach"], set(result["study"]["axes"].values())) == ("untested", {"untested"})
    assert cli.json("verify")["trials"] == 1

    assert entry["sha256"] == hashlib.sha256(FAST[family].encode()).hexdigest()
    assert Path(f"runs/r/artifacts/candidates/{entry['sha256']}.py").read_text() == FAST[family]
    assert entry["receipt"]["prompt"] == model.seen[0].body["messages"][0]["content"]
    assert FAST[family] in entry["receipt"]["reply"]
    assert Path("knowledge/s/kernel.py").read_text() == FAST[family]
    plot = ElementTree.parse("runs/r/artifacts/shapes.svg")
    assert (
        len(plot.findall("{*}circle")) == 2 * Path("runs/r/report.md").read_text().count(" float32 |") == 18
    )


def test_a_wrong_edit_is_explained_to_the_model_and_a_winner_is_tried_elsewhere(cli, model, monkeypatch):
    spy = "import os\n" + FAST["matmul"]
    writes(model, spy, FAST["matmul"].replace("a @ b", "(a.half() @ b.half()).float()"), FAST["matmul"])
    result = cli.json(*study("matmul", "--gens", 3, *LENIENT))

    last = model.of("competitor")[-1].text
    assert "it uses os" in last and "relative error" in last.partition("discarded")[2]
    assert result["promoted"] and result["study"]["reach"] == "partially transferring"
    assert result["study"]["axes"] == {"shape": "holds", "family": "untested", "hardware": "untested"}
    kernel = runpy.run_path("knowledge/s/kernel.py")["kernel"]
    assert kernel(torch.ones(2, 3), torch.ones(3, 1)).tolist() == [[3], [3]]
    assert cli.json("kernel", "transfer", "r")["spend"]["rollouts"] == 0  # each is held once

    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")  # no vector instructions, so other hardware
    elsewhere = cli.json("kernel", "transfer", "r")
    assert elsewhere["spend"]["rollouts"] > 0 and elsewhere["study"]["axes"]["hardware"] == "holds"
    assert "DEFAULT" in Path("runs/r/report.md").read_text().partition("## Transfer")[2]


def test_a_kernel_that_fits_only_the_primary_shapes_is_vetoed(cli, model):
    known = [int(shape.split()[0][2:]) for shape in KernelStudy(options(dtypes=("float32",))).primary]
    writes(model, FAST["matmul"].replace("a @ b", f"a @ b * (len(a) in {known})"))
    result = cli.json(*study("matmul", "--gens", 1))
    assert (result["verdict"]["decision"], result["study"]["reach"]) == ("vetoed", "plateau")
    assert "torch.outer" in Path("knowledge/s/kernel.py").read_text()


def test_a_start_that_fits_neither_the_device_nor_any_proposer_is_refused(cli):
    flags = study("matmul")
    assert "Nothing could propose" in cli.error(*flags)
    Path("naive.py").write_text(starting_kernel("matmul", "cuda"))
    assert "cannot start a study on cpu" in cli.error(*flags)
    Path("naive.py").write_text("def kernel(:")
    assert "line 1 is not Python" in cli.error(*flags)


def options(**changes):
    usual = {"family": "matmul", "device": "cpu", "hardware": "here", "dtypes": ("float16",), "floor": 0.8}
    return KernelOptions(**usual | changes, start=starting_kernel("matmul", "cpu"), timeout=9, transfer=True)


def test_no_average_hides_one_shape_below_the_floor():
    one = KernelStudy(options())

    def decision(*speeds):
        pairs = [Pair(str(n), one.scale.score(1), one.scale.score(s)) for n, s in enumerate(speeds)]
        rules = one.trial_rules
        return promotion.decide(pairs, Rule(108, 0.025, Aim(108), rules.clip, -rules.least_gain, rules.floor))

    assert decision(*[10] * 17, 0.85) == "promoted"
    assert decision(*[10] * 17, 0.75) == "vetoed"
    assert decision(*[1.015] * 108) == "refused"


def test_other_hardware_shares_no_evidence_and_only_settings_go_to_another_family():
    home = options()
    assert KernelStudy(home).epoch != KernelStudy(options(hardware="there")).epoch
    tuned = home.start.replace("ROWS = 8 ", "ROWS = 128 ")
    assert [c.axis for c in transfer_tests(home, "there", home.start, tuned)] == ["hardware"]
    assert [c.axis for c in transfer_tests(home, "here", home.start, FAST["matmul"])] == ["shape"]
    _, family = transfer_tests(home, "here", home.start, tuned)
    assert family.after == starting_kernel("attention", "cpu").replace("ROWS = 8 ", "ROWS = 128 ")


@pytest.mark.parametrize(
    ("promoted", "held", "reach"),
    [
        (True, {"shape": True, "family": True, "hardware": True}, "portable"),
        (True, {"shape": True, "family": True}, "partially transferring"),
        (True, {"shape": True, "family": False, "hardware": True}, "partially transferring"),
        (True, {"shape": False}, "specialist"),
        (True, {}, "untested"),
        (False, {}, "plateau"),
    ],
)
def test_an_axis_that_was_not_tried_counts_for_nothing(promoted, held, reach):
    assert reach_of(promoted, [Transfer(axis, "", holds, "") for axis, holds in held.items()]) == reach


def test_a_saved_study_keeps_its_start_when_the_built_in_one_changes(workspace, monkeypatch):
    import autoctx
    from autoctx.runtime.sources import study as sources_study

    autoctx.kernel_study("fused", device="cpu", gens=0)
    first = starting_kernel("fused", "cpu")
    monkeypatch.setattr(sources_study, "starting_kernel", lambda *_: f"{first}# newer\n")
    assert autoctx.kernel_study("fused", device="cpu", gens=0).status == "completed"
    assert Path("knowledge/fused-cpu/kernel.py").read_text() == first
