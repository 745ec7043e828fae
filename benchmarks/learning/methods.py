"""Each method sees the training rows, and gives the context for any input."""

import itertools
import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import bm25s
import numpy as np

import autoctx
from autoctx.api import bundles
from autoctx.core.workspace import Workspace
from autoctx.store.database import Database
from autoctx_runtime.served import context_of
from autoctx_runtime.view import Query
from learning.chat import Chat
from learning.task import Messages, Task

FIXED, RETRIEVED = 30, 5


@dataclass(frozen=True)
class Setup:
    task: Task
    chat: Chat
    proposer: Chat
    rollouts: int
    seed: int
    folder: Path


@dataclass(frozen=True)
class Learned:
    context: Callable[[str], Messages]
    rollouts: int = 0
    note: str = ""
    proposer_tokens: int = 0
    schema: dict | None = None
    """In place of the task's."""


def bare(setup: Setup) -> Learned:
    return Learned(lambda text: setup.task.messages(setup.task.prompt, []))


def fixed(setup: Setup) -> Learned:
    examples = random.Random(setup.seed).sample(setup.task.train, FIXED)
    return Learned(lambda text: setup.task.messages(setup.task.prompt, examples), note=f"{FIXED} at random")


def retrieved(setup: Setup) -> Learned:
    """The nearest training rows by BM25, with the nearest last.

    Among equals the earlier row is nearer. bm25s's own ranking leaves their order unspecified.
    """
    task, index = setup.task, bm25s.BM25()

    def words(texts: list[str]) -> list[list[str]]:
        return bm25s.tokenize(texts, stopwords=[], return_ids=False, show_progress=False)

    index.index(words([text for text, _ in task.train]), show_progress=False)

    def context(text: str) -> Messages:
        scores = index.get_scores_from_ids(index.get_tokens_ids(words([text])[0]))
        nearest = np.argsort(-scores, kind="stable")[:RETRIEVED]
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
        replies = self.chat.answer_all([(context, text, self.task.schema) for text, _ in batch])
        grades = [self.task.grade(reply.text, row) for reply, row in zip(replies, batch, strict=True)]
        traces = [
            {"Inputs": row[0], "Generated Outputs": reply.text, "Feedback": grade.feedback or "Correct."}
            | ({} if row[1] in grade.feedback or grade.score == 1 else {"Right answer": row[1]})
            for row, reply, grade in zip(batch, replies, grades, strict=True)
        ]
        return EvaluationBatch(replies, [g.score for g in grades], traces if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"prompt": eval_batch.trajectories}


class _Progress:
    def log(self, message: str) -> None:
        print(message[:200], file=sys.stderr, flush=True)


def gepa(setup: Setup) -> Learned:
    """Its defaults and its cache of scores, with a validation set that it can afford ten times."""
    from gepa import optimize

    rows = random.Random(setup.seed).sample(setup.task.train, len(setup.task.train))
    held, seeds, written = max(3, setup.rollouts // 10), itertools.count(setup.seed), []

    def reflect(prompt: str) -> str:
        asked = [{"role": "user", "content": prompt}]
        written.append(setup.proposer.ask(asked, temperature=0.7, seed=next(seeds)))
        return written[-1].text

    result = optimize(
        {"prompt": setup.task.prompt},
        rows[held:],
        rows[:held],
        adapter=_Adapter(setup),
        reflection_lm=reflect,
        max_metric_calls=setup.rollouts,
        cache_evaluation=True,
        seed=setup.seed,
        logger=_Progress(),
    )
    scores = result.val_aggregate_scores
    note = f"{len(scores)} prompts; on validation {scores[0]:.2f} at first, {max(scores):.2f} at best"
    best = setup.task.messages(result.best_candidate["prompt"], [])
    tokens = sum(reply.prompt_tokens + reply.output_tokens for reply in written)
    return Learned(lambda text: best, result.total_metric_calls, note, tokens)


def ours(examples: str, which: str, setup: Setup) -> Learned:
    """An ordinary run. `which` is served, for what its trial promoted, or draft."""
    chat = setup.chat
    settings = {
        "AUTOCONTEXT_AGENT_PROVIDER": "openai-compatible",
        "AUTOCONTEXT_AGENT_BASE_URL": setup.proposer.base_url,
        "AUTOCONTEXT_LOCAL_MODEL": setup.proposer.model,
        "AUTOCONTEXT_MAX_OUTPUT_TOKENS": str(setup.proposer.limit),
        "AUTOCONTEXT_COMPETITOR_BASE_URL": chat.base_url,
        "AUTOCONTEXT_MODEL_COMPETITOR": chat.model,
        "AUTOCONTEXT_COMPETITOR_MAX_OUTPUT_TOKENS": str(chat.limit),
    }
    with patch.dict(os.environ, settings):
        return _run(examples, which, setup)


def _run(examples: str, which: str, setup: Setup) -> Learned:
    task, chat, workspace = setup.task, setup.chat, setup.folder / f"workspace-{examples}"

    def agent(text: str, context: autoctx.Context) -> str:
        """Ask as the peers do, so that the replies are kept and shared."""
        return chat.ask([*context.messages, {"role": "user", "content": text}]).text

    common = {"workspace": workspace, "on_event": lambda e: e.event == "tick" or _Progress().log(e.message)}
    common |= {"agent": agent} if task.rewrite else {}
    if (workspace / "runs" / "benchmark").exists():
        result = autoctx.resume("benchmark", **common)
    else:
        workspace.mkdir(parents=True, exist_ok=True)
        (workspace / "prompt.md").write_text(task.prompt, encoding="utf-8")
        result = autoctx.improve(
            [{"input": text, "expected": answer} for text, answer in task.train],
            run_id="benchmark",
            scorer=task.scorer,
            examples=examples,
            max_rollouts=setup.rollouts,
            seed=setup.seed,
            concurrency=chat.concurrency,
            timeout=1800,
            **{"rewrite" if task.rewrite else "prompt": "prompt.md"},
            **common,
        )
    db = Database.of(Workspace(workspace))
    bundle = bundles.bundle_of(Workspace(workspace), db, "data", which)
    tokens = db.value(
        "SELECT sum(r.input_tokens + r.output_tokens) FROM claims c JOIN results r USING (run_id, number) "
        "WHERE c.rollouts = 0"
    )
    return Learned(
        lambda text: context_of(bundle, Query.read(text)).messages,
        result.spend.rollouts,
        result.learned if result.promoted or which == "draft" else "nothing was promoted",
        int(tokens or 0),
        autoctx.Context(bundle).schema,
    )


METHODS = {
    "bare": bare,
    "fixed": fixed,
    "retrieved": retrieved,
    "gepa": gepa,
    "autoctx": partial(ours, "auto", "served"),
    "draft": partial(ours, "auto", "draft"),
    "text": partial(ours, "none", "served"),
    "text-draft": partial(ours, "none", "draft"),
}
