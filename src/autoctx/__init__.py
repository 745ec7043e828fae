"""Improves an agent from scored attempts, and serves a change only when a matched trial proves it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autoctx.core.errors import AutoctxError, InputError

if TYPE_CHECKING:
    from autoctx.api.evaluation import evaluate
    from autoctx.api.loading import load_context
    from autoctx.api.running import improve, resume
    from autoctx.core.context import Context

__all__ = ["AutoctxError", "Context", "InputError", "evaluate", "improve", "load_context", "resume"]
_LAZY = {
    "Context": "core.context",
    "evaluate": "api.evaluation",
    "improve": "api.running",
    "load_context": "api.loading",
    "resume": "api.running",
}


def __getattr__(name: str) -> Any:
    """Production code that only loads a context should not import the database or any SDK."""
    if name not in _LAZY:
        raise AttributeError(f"module 'autoctx' has no attribute {name!r}")
    return getattr(import_module(f"autoctx.{_LAZY[name]}"), name)
