"""Improves an agent from scored attempts, and serves a change only when a matched trial proves it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autoctx.api.loading import load_context
from autoctx.core.context import Context
from autoctx.core.errors import AutoctxError, InputError

if TYPE_CHECKING:
    from autoctx.api.evaluation import evaluate
    from autoctx.api.running import improve, resume

__all__ = ["AutoctxError", "Context", "InputError", "evaluate", "improve", "load_context", "resume"]
_LAZY = {"evaluate": "evaluation", "improve": "running", "resume": "running"}


def __getattr__(name: str) -> Any:
    """Production code that only loads a context should not import the database or any SDK."""
    if name not in _LAZY:
        raise AttributeError(f"module 'autoctx' has no attribute {name!r}")
    return getattr(import_module(f"autoctx.api.{_LAZY[name]}"), name)
