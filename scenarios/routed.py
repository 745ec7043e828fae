"""A student's answers in rollouts. They are free, so they need no claim, and a run asks for each often."""

from functools import lru_cache
from pathlib import Path

from autoctx.core.bundle import Bundle
from autoctx.core.student import routing_of
from autoctx.providers.local.serving import student_of


@lru_cache(maxsize=4096)
def said(root: Path, model: str, text: str) -> tuple[str, float]:
    """The answer, and its probability."""
    found = student_of(root, model).answer(text)
    return found.text, found.probability


def local_answer(root: Path, bundle: Bundle, text: str) -> str | None:
    """None where the teacher has to answer."""
    if (routing := routing_of(bundle)) is None:
        return None
    answer, probability = said(root, routing.model, text)
    return answer if routing.stands(probability) else None
