"""Each method sees the training rows, and gives the context for any input."""

import itertools
import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import bm25s

import autoctx
from learning.chat import MOST_TOKENS, Chat
from learning.task import Messages, Task

FIXED, RETRIEVED = 30, 5


@dataclass(frozen=True)
class Setup:
    task: Task
    chat: Chat
    rollouts: int
    seed: int
    folder: Path


@dataclass(frozen=True)
class Learned:
    context: Callable[[str], Messages]
    rollouts: int = 0
    note: str = ""


def bare(setup: Setup) -> Learned:
    return Learned(lambda text: setup.task.messages(setup.task.prompt, []))


def fixed(setup: Setup) -> Learned:
    examples = random.Random(setup.seed).sample(setup.task.train, FIXED)
    return Learned(lambda text: setup.task.messages(setup.task.prompt, examples), note=f"{FIXED} at random")


def retrieved(setup: Setup) -> Learned:
    """The nearest training rows by BM25, with the nearest last."""
    task, index = setup.task, bm25s.BM25()

    def words(texts: list[str]) -> list[list[str]]:
        return bm25s.tokenize(texts, stopwords=[], return_ids=False, show_progress=False)

    index.index(words([text for text, _ in task.train]), show_progress=False)

    def context(text: str) -> Messages:
        nearest = index.retrieve(words([text]), k=RETRIEVED, show_progress=False).documents[0]
        return task.messages(task.prompt, [task.train[number] for number in reversed(nearest)])

    return Learned(context, note=f"the {RETRIEVED} nearest of {len(task.train)} by BM25")


class _Adapter:
    """What the gepa package asks of a system. It gets the same feedback as autoctx's roles."""

    propose_new_texts = None

    def __init__(self, setup: Setup) -> None:
        self.task, self.chat = setup.task, setup.chat

    def evaluate(self, batch, candidate, capture_traces=False):
        from gepa import EvaluationBatch

        context = self.task.messages(candidate["prompt"], [])
        replies = self.chat.answer_all([(context, text) for text, _ in batch], self.task.schema)
        grades = [self.task.grade(reply.text, row[1]) for reply, row in zip(replies, batch, strict=True)]
        traces = [
            {"Inputs": row[0], "Generated Outputs": reply.text, "Feedback": grade.feedback or "Correct."}
            for row, reply, grade in zip(batch, replies, grades, strict=True)
        ]
        return EvaluationBatch(replies, [g.score for g in grades], traces if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"prompt": eval_batch.trajectories}


class _Progress:
    def log(self, message: str) -> None:
        print(message[:200], file=sys.stderr, flush=True)


def gepa(setup: Setup) -> Learned:
    """Its defaults, with the same model reflecting, and a validation set that it can afford ten times."""
    from gepa import optimize

    rows = random.Random(setup.seed).sample(setup.task.train, len(setup.task.train))
    held, seeds = max(3, setup.rollouts // 10), itertools.count(setup.seed)

    def reflect(prompt: str) -> str:
        return setup.chat.ask([{"role": "user", "content": prompt}], temperature=0.7, seed=next(seeds)).text

    result = optimize(
        {"prompt": setup.task.prompt},
        rows[held:],
        rows[:held],
        adapter=_Adapter(setup),
        reflection_lm=reflect,
        max_metric_calls=setup.rollouts,
        seed=setup.seed,
        logger=_Progress(),
    )
    scores = result.val_aggregate_scores
    note = f"{len(scores)} prompts; on validation {scores[0]:.2f} at first, {max(scores):.2f} at best"
    best = setup.task.messages(result.best_candidate["prompt"], [])
    return Learned(lambda text: best, result.total_metric_calls, note)


def served(setup: Setup) -> Learned:
    """An ordinary run with default settings. Only what its trial promoted is scored."""
    task, chat, workspace = setup.task, setup.chat, setup.folder / "workspace"
    os.environ.update(
        AUTOCONTEXT_AGENT_PROVIDER="openai-compatible",
        AUTOCONTEXT_AGENT_BASE_URL=chat.base_url,
        AUTOCONTEXT_LOCAL_MODEL=chat.model,
        AUTOCONTEXT_MAX_OUTPUT_TOKENS=str(MOST_TOKENS),
    )
    common = {"workspace": workspace, "on_event": lambda e: e.event == "tick" or _Progress().log(e.message)}
    if (workspace / "runs" / "benchmark").exists():
        result = autoctx.resume("benchmark", **common)
    else:
        workspace.mkdir(parents=True, exist_ok=True)
        (workspace / "prompt.md").write_text(task.prompt, encoding="utf-8")
        result = autoctx.improve(
            [{"input": text, "expected": answer} for text, answer in task.train],
            run_id="benchmark",
            prompt="prompt.md",
            scorer=task.scorer,
            max_rollouts=setup.rollouts,
            seed=setup.seed,
            concurrency=chat.concurrency,
            **common,
        )
    note = result.learned if result.promoted else "nothing was promoted"
    return Learned(
        lambda text: autoctx.load_context("data", text, workspace=workspace).messages,
        result.spend.rollouts,
        note,
    )


METHODS = {"bare": bare, "fixed": fixed, "retrieved": retrieved, "gepa": gepa, "autoctx": served}
