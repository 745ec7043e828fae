"""Improves an agent from scored attempts, and serves a change only when a matched trial proves it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autoctx.core.errors import AutoctxError, InputError

if TYPE_CHECKING:
    from autoctx.api.ablation import ablate
    from autoctx.api.campaigns import resume_campaign, run_campaign
    from autoctx.api.comparison import compare
    from autoctx.api.evaluation import evaluate
    from autoctx.api.loading import load_context
    from autoctx.api.pruning import prune
    from autoctx.api.recall import trend
    from autoctx.api.recording import record, record_all
    from autoctx.api.reflecting import reflect
    from autoctx.api.running import improve, resume
    from autoctx.core.context import Context

__all__ = [
    "AutoctxError",
    "Context",
    "InputError",
    "ablate",
    "compare",
    "evaluate",
    "improve",
    "load_context",
    "prune",
    "record",
    "record_all",
    "reflect",
    "resume",
    "resume_campaign",
    "run_campaign",
    "trend",
]
_LAZY = {
    "Context": "core.context",
    "ablate": "api.ablation",
    "compare": "api.comparison",
    "evaluate": "api.evaluation",
    "improve": "api.running",
    "load_context": "api.loading",
    "prune": "api.pruning",
    "record": "api.recording",
    "record_all": "api.recording",
    "reflect": "api.reflecting",
    "resume": "api.running",
    "resume_campaign": "api.campaigns",
    "run_campaign": "api.campaigns",
    "trend": "api.recall",
}


def __getattr__(name: str) -> Any:
    """Production code that only loads a context should not import the database or any SDK."""
    if name not in _LAZY:
        raise AttributeError(f"module 'autoctx' has no attribute {name!r}")
    return getattr(import_module(f"autoctx.{_LAZY[name]}"), name)
