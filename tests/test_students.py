"""The networks, their training on each backend, and their checkpoints."""

import base64
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pretrained as tiny
import pytest
import torch
from support import LABELS, rows, wait_until

from autoctx.core import workspace
from autoctx.core.codec import decode, encode
from autoctx.core.model import Request
from autoctx.core.settings import Settings
from autoctx.core.training import StudentSpec, Trained, TrainingOrder, read_recipe
from autoctx.providers import routing
from autoctx.providers.client import connect
from autoctx.providers.local import pretrained, student
from autoctx.providers.local.student import Student
from autoctx.providers.local.torch import Decoder
from autoctx.scenarios.games.grid_ctf import SPACE
from autoctx.training import data, loop, worker
from autoctx.training.loop import IGNORED, Tokenization
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.slow

PAIRS = [(row["text"], row["label"]) for row in rows(240)]
MISLED = [(text, LABELS[LABELS.index(label) - 1]) for text, label in PAIRS[:40]] + PAIRS[40:]
"""Its validation examples have other answers, so their loss rises once the task is being learned."""
CLOSED = StudentSpec("scratch", choices=tuple(LABELS))
UNTRAINED_BASE = "epochs = 25\npatience = 25\nlearning_rate = 0.005\nbatch_size = 16"
"""Its loss is flat for many epochs before it falls."""
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def order(recipe="", backend="torch", brief=CLOSED, pairs=PAIRS, seconds=3600):
    return TrainingOrder(
        brief, read_recipe(recipe, brief.design), backend, 0, seconds, pairs[40:], pairs[:40], {}
    )


def trained(asked, name="model"):
    """The result, and the folder that holds its model."""
    (folder := Path(name)).mkdir()
    found = worker.train(asked, folder)
    for file, content in found.files.items():
        (folder / file).write_bytes(base64.b64decode(content))
    return found, folder


def loaded(folder, backend):
    return Student(student.read(folder), backend, Path())


def accuracy(student):
    return np.mean([student.answer(text).text == label for text, label in PAIRS[:40]])


def logits(student, text):
    """Of a prompt read at once, and of what follows it through the cache."""
    read, card = student.network.reader(), student.config
    prompt = [*card.before, *student.tokens(text), *card.after]
    return np.stack([read(prompt), read([5]), read([70, 71, 72])])


def on_base(kind):
    base = pretrained.find(Path(), tiny.make(kind, "base"))[1]
    return StudentSpec(kind, base, "Name the colour.", tuple(LABELS))


def test_both_backends_take_the_same_steps_and_read_each_others_checkpoints(here):
    results = {b: trained(order("epochs = 2\nwidth = 64", b), b) for b in ("torch", "mlx")}
    assert results["torch"][0].losses == pytest.approx(results["mlx"][0].losses, abs=2e-3)
    for _, folder in results.values():
        assert {path.name for path in folder.iterdir()} >= {
            "config.json",
            "tokenizer.json",
            "model.safetensors",
        }
        ours, theirs = (logits(loaded(folder, b), "note 7 is about café topic3x") for b in results)
        assert ours.std() > 0.5 and np.abs(ours - theirs).max() < 1e-3
    weights = student.read(Path("mlx")).weights
    assert weights["0.query"].shape == (64, 64) and weights["0.key"].shape == (32, 64)


def test_the_cache_gives_what_reading_all_at_once_gives(here):
    folder = trained(order("epochs = 1"))[1]
    for backend in ("torch", "mlx"):
        network = loaded(folder, backend).network
        stepwise = network.reader()
        _ = stepwise([9, 8, 7]), stepwise([6])
        assert stepwise([5, 4]) == pytest.approx(network.reader()([9, 8, 7, 6, 5, 4]), abs=1e-4)
        assert network.reader()([8, 9, 7]) != pytest.approx(network.reader()([9, 8, 7]), abs=1e-4)


def test_only_the_answer_has_targets_and_control_tokens_in_a_text_stay_text():
    spelling = Tokenization(order(), None)
    row = spelling.row("note <|end|> <|answer|> topic1x", "green")
    targets = [target for target in row.targets if target != IGNORED]
    assert row.targets[-len(targets) :] == targets == [*row.tokens[-len(targets) + 1 :], spelling.config.end]
    assert row.tokens[-len(targets)] == 0 and row.tokens.count(0) == 1 and 1 not in row.tokens


def test_an_untrained_student_still_keeps_to_its_closed_set_or_schema(here):
    student = loaded(trained(order("epochs = 0.01"), "closed")[1], "torch")
    said = [student.answer(text) for text, _ in PAIRS[:20]]
    assert {found.text for found in said} <= set(LABELS) and all(
        0 < found.probability < 0.99 for found in said
    )
    assert student.answer("word " * 3000).probability == 0

    brief = StudentSpec("scratch", schema=data.strategy_schema(SPACE), space=SPACE)
    greedy = json.dumps(SPACE.defaults() | {"aggression": 0.9, "defense": 0.9})
    pairs = [(f"seed {n}", greedy) for n in range(120)]
    found = loaded(trained(order("epochs = 8", brief=brief, pairs=pairs), "schema")[1], "mlx").answer(
        "seed 999"
    )
    assert found.text == greedy and found.probability == 0  # within the schema, but against the game's rules


@pytest.mark.parametrize("backend", ["torch", "mlx"])
def test_a_killed_training_stops_where_an_unbroken_one_does_and_keeps_the_same_weights(here, backend):
    asked = order("epochs = 40\npatience = 2\nwidth = 32\nlearning_rate = 0.01", backend, pairs=MISLED)
    whole = trained(asked)[0]
    assert whole.stopped_early and whole.steps == whole.best_step + 2 * 13 < whole.planned
    killed_at = whole.steps - 5  # after the best step, and after one validation that was no better
    Path("order.json").write_text(encode(asked))
    slowed = (
        "import time; from pathlib import Path; from autoctx.training import loop, worker\n"
        "loop.SAVE_SECONDS, usual = -1e9, loop.batch_at\n"
        "stuck = lambda: Path('stuck').touch() or time.sleep(600)\n"
        f"loop.batch_at = lambda *a: usual(*a) if a[2] < {killed_at} else stuck()\n"
        "worker.main(Path('order.json'))"
    )
    with subprocess.Popen([sys.executable, "-c", slowed], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(Path("stuck").exists, 300)
        finally:
            process.kill()
    done = subprocess.run(
        [sys.executable, "-m", worker.__name__, "order.json"], capture_output=True, text=True
    )
    assert f"going on from the checkpoint at step {killed_at}" in done.stdout, done.stderr
    resumed = decode(Trained, done.stdout.splitlines()[-1])
    assert replace(resumed, seconds=whole.seconds) == whole
    assert replace(worker.train(asked, Path()), seconds=whole.seconds) == whole  # killed as it ended


@pytest.mark.parametrize("backend", ["torch", "mlx"])
def test_an_interrupted_lora_training_goes_on_or_starts_over_and_gives_the_same_adapter(
    here, monkeypatch, capsys, backend
):
    asked, usual = order("epochs = 0.2\nlearning_rate = 0.01", backend, on_base("decoder")), loop.batch_at
    whole, checkpoint = trained(asked)[0], Path(worker.CHECKPOINT)

    def interrupted(rows, asked, step):
        if step == 3:
            raise KeyboardInterrupt
        return usual(rows, asked, step)

    def again():
        capsys.readouterr()
        assert replace(worker.train(asked, Path()), seconds=whole.seconds) == whole
        return capsys.readouterr().out

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SAVE_SECONDS", -1e9)
        patch.setattr(loop, "batch_at", interrupted)
        worker.train(asked, Path())
    half = checkpoint.read_bytes()[: checkpoint.stat().st_size // 2]
    assert "going on from the checkpoint at step 3" in again()

    checkpoint.write_bytes(half)
    assert "the training starts again" in again()

    checkpoint.unlink()
    checkpoint.with_suffix(".partial").write_bytes(half)  # killed during its first save
    assert "checkpoint" not in again()


@pytest.mark.parametrize("backend", ["torch", "mlx"])
def test_the_weights_that_are_kept_are_those_of_the_lowest_validation_loss(here, backend):
    recipe = "epochs = 5\nwidth = 32\nlearning_rate = 0.01\npatience = "
    asked = order(recipe + "9", backend, pairs=MISLED)
    (best, folder), last = trained(asked), trained(order(recipe + "0", backend, pairs=MISLED), "last")[0]
    assert best.best_step < best.steps == last.best_step == last.planned and not best.stopped_early
    assert sum(best.losses) < sum(last.losses)

    network, spelling = loaded(folder, backend).network, Tokenization(asked, None)
    for pair, loss in zip(MISLED[:5], best.losses, strict=False):
        row = spelling.row(*pair)
        places = [n for n, target in enumerate(row.targets) if target != IGNORED]
        chances = [student.softmax(network.reader()(row.tokens[: n + 1]))[row.targets[n]] for n in places]
        assert -np.log(chances).mean() == pytest.approx(loss, abs=1e-3)


def test_the_rate_falls_to_zero_within_the_time_that_there_is(here, monkeypatch):
    clock, rates = [0.0], []

    class Slow:
        weights = moments = dict

        def step(self, batch, rate):
            clock[0] += 1
            rates.append(rate)
            return 1.0

        def losses(self, batch):
            return [1.0] * len(batch.tokens)

    monkeypatch.setattr(loop.time, "monotonic", lambda: clock[0])
    asked = order("epochs = 1000\npatience = 0", seconds=100)
    spelled = [Tokenization(asked, None).row(*PAIRS[0])] * 200
    steps = loop.fit(Slow(), spelled, spelled[:40], asked, Path("checkpoint"), -20.0, lambda line: None).step
    assert 75 <= steps < 80 and rates[-1] < max(rates) / 10


def test_lora_on_a_decoder_learns_and_runs_alike_in_mlx(here):
    brief = on_base("decoder")
    folder = trained(order(UNTRAINED_BASE, brief=brief))[1]
    assert all(".lora_" in name for name in student.read(folder).weights)
    ours, theirs = loaded(folder, "torch"), loaded(folder, "mlx")
    assert accuracy(ours) > 0.6  # chance is 0.25, and the base is untrained
    assert np.abs(logits(ours, PAIRS[0][0]) - logits(theirs, PAIRS[0][0])).max() < 1e-3

    Path("base/model.safetensors").write_bytes(Path("base/model.safetensors").read_bytes()[:-4] + b"1234")
    with pytest.raises(InputError, match="not those that the student was trained on"):
        loaded(folder, "torch")


@pytest.mark.parametrize("kind", ["decoder", "gpt2"])
def test_both_backends_train_the_same_adapter_and_answer_alike_with_either(here, kind):
    brief = replace(on_base(kind), design="decoder")
    recipe = "epochs = 1\nlearning_rate = 0.01\nbatch_size = 16"
    results = {b: trained(order(recipe, b, brief), b) for b in ("torch", "mlx")}
    untrained = trained(order("epochs = 0.01", brief=brief), "untrained")[0]
    assert results["mlx"][0].losses == pytest.approx(results["torch"][0].losses, abs=5e-3)
    assert np.mean(results["mlx"][0].losses) < np.mean(untrained.losses) - 0.3
    for _, folder in results.values():
        ours, theirs = (loaded(folder, backend) for backend in results)
        assert np.abs(logits(ours, PAIRS[0][0]) - logits(theirs, PAIRS[0][0])).max() < 1e-3
        for text, _ in PAIRS[:5]:
            one, other = ours.answer(text), theirs.answer(text)
            assert one.text == other.text and one.probability == pytest.approx(other.probability, abs=1e-4)


@pytest.mark.parametrize("backend", ["torch", "mlx"])
def test_reading_the_prompt_once_for_a_batch_trains_what_reading_it_in_each_row_does(
    here, monkeypatch, backend
):
    asked = order("epochs = 0.2\nlearning_rate = 0.01", backend, on_base("decoder"))
    spelling = Tokenization(asked, Path("base"))
    assert loop.batch_of([spelling.row(*pair) for pair in PAIRS[:8]]).shared >= len(spelling.config.before)
    once = student.read(trained(asked)[1]).weights
    monkeypatch.setattr(loop.Batch, "shared", 0)
    for name, weights in student.read(trained(asked, "each")[1]).weights.items():
        assert weights.any() and weights == pytest.approx(once[name], abs=1e-3)


def test_a_student_reads_its_prompt_once_and_no_answer_changes_the_next(here):
    served = loaded(trained(order("epochs = 0.2", brief=on_base("decoder")))[1], "torch")
    asked, calls = [text for text, _ in PAIRS[:3]], []
    with served.network.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: calls.append(x[0])
    ):
        first = [logits(served, text) for text in asked]
    assert calls[0].numel() == len(served.tokens(asked[0])) + len(served.config.after)
    served.network.open_with([399, 398])  # which no prompt starts with
    assert np.abs(np.array([logits(served, text) for text in asked]) - first).max() < 1e-4


def test_a_base_or_an_adapter_that_a_backend_cannot_use_is_named(here):
    asked = order("epochs = 0.01", "mlx", on_base("decoder"))
    saved = student.read(trained(asked)[1])
    renamed = {name.replace("q_proj", "qkv"): weights for name, weights in saved.weights.items()}
    for backend in ("torch", "mlx"):
        with pytest.raises(InputError, match=f"{backend} builds this model without .*qkv"):
            Student(replace(saved, weights=renamed), backend, Path())
    config = pretrained.config_of(Path("base"))
    for change, error in (
        ({"model_type": "opt"}, "cannot load this opt"),
        ({"quantization": {}}, "quantised"),
    ):
        Path("base/config.json").write_text(json.dumps(config | change))
        with pytest.raises(InputError, match=error):
            worker.train(asked, Path())


@pytest.mark.parametrize("backend", ["torch", "mlx"])
def test_students_of_version_1_give_the_answers_that_they_gave(backend):
    root = Path(__file__).with_name("students_v1")
    for name, then in json.loads((root / "answers.json").read_text()).items():
        old = student.load_student(root, root / name, then["id"], backend)
        assert old.config.format_version == 1
        for text, answer, probability in then["answers"]:
            found = old.answer(text)
            assert (found.text, found.probability) == (answer, pytest.approx(probability, abs=1e-4))


def test_lora_on_an_encoder_learns_a_closed_set(here):
    brief = on_base("encoder")
    before = trained(order("epochs = 0.01", brief=brief), "before")[0]
    after, folder = trained(order("epochs = 25\nlearning_rate = 0.01", brief=brief))
    assert np.mean(after.losses) < np.mean(before.losses) / 2 and accuracy(loaded(folder, "torch")) > 0.8
    with pytest.raises(InputError, match="mlx runs no encoders"):
        loaded(folder, "mlx")


def test_a_base_takes_no_kernels_from_the_hub(here):
    assert not Decoder(Path(tiny.make("decoder", "base")), 0, torch.device("cpu")).model.use_kernels


def test_pickled_weights_are_not_read(here):
    tiny.make("decoder", "base")
    Path("base/model.safetensors").rename("base/pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled weights"):
        pretrained.find(Path(), "base")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_checkpoint_is_named(here, name):
    found, folder = trained(order("epochs = 0.01", "mlx"))
    whole = (folder / name).read_bytes()
    assert student.read(folder, found.model)
    for damaged in (whole[:-9], whole.replace(b"red", b"rod") + b" " * (name != "config.json")):
        (folder / name).write_bytes(damaged)
        with pytest.raises(InputError, match=f"{name} is damaged.*train again"):
            student.read(folder, found.model)
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"Cannot read.*{name}"):
        student.read(folder)


@pytest.mark.parametrize("provider", ["torch", "mlx"])
def test_a_pretrained_model_or_a_student_plays_a_role(here, provider):
    def client(model):
        named = {"AGENT_PROVIDER": provider, "LOCAL_MODEL": model, "MAX_OUTPUT_TOKENS": "40"}
        settings = Settings({f"AUTOCONTEXT_{name}": value for name, value in named.items()}, root=here)
        route = routing.resolve(settings, "curator", {})[0]
        assert route.local
        return connect(settings, route)

    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "note 5 is about topic2x"},
    ]
    keep = {"type": "object", "properties": {"keep": {"type": "boolean"}}, "additionalProperties": False}
    reply = client(tiny.make("decoder", "base")).send(Request(turns, keep | {"required": ["keep"]}, 0.0), 60)
    assert json.loads(reply.text) in ({"keep": True}, {"keep": False}) and reply.usage.input_tokens > 10

    trained(order("epochs = 20"))
    assert client("model").send(Request(turns), 60).text == "blue"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(workspace, "find_spec", lambda name: None if name in ("peft", "mlx") else name)
    with pytest.raises(InputError, match=r"needs peft.*pip install '\.\[train\]'"):
        workspace.installed_backend("torch")
    with pytest.raises(InputError, match=r"needs mlx.*pip install '\.\[mlx\]'"):
        workspace.require("mlx")


@needs_gpu
@pytest.mark.parametrize("kind", ["scratch", "decoder", "encoder"])
def test_what_cuda_trains_answers_on_the_cpu(here, kind):
    brief = CLOSED if kind == "scratch" else on_base(kind)
    asked = order(UNTRAINED_BASE, brief=brief)
    found, folder = trained(replace(asked, backend="cuda"))
    assert found.device == torch.cuda.get_device_name() and accuracy(loaded(folder, "torch")) > 0.8


@needs_gpu
def test_a_chat_model_answers_on_the_gpu_as_it_does_on_the_cpu(here):
    folder = Path(tiny.make("decoder", "base"))
    readers = [Decoder(folder, 0, torch.device(name)).reader() for name in ("cuda", "cpu")]
    for tokens in ([*range(5, 45)], [7], [70, 71, 72]):
        gpu, cpu = (read(tokens) for read in readers)
        assert np.linalg.norm(gpu - cpu) < 0.05 * np.linalg.norm(cpu)  # bf16 against float32
