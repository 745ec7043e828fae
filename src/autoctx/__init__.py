"""Improves an agent from scored attempts, and serves a change only when a matched trial proves it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autoctx.core.errors import AutoctxError, InputError

if TYPE_CHECKING:
    from autoctx.api.ablation import ablate
    from autoctx.api.campaigns import resume_campaign, run_campaign
    from autoctx.api.comparison import compare
    from autoctx.api.copying import backup, snapshot
    from autoctx.api.creating import create_scenario
    from autoctx.api.evaluation import evaluate
    from autoctx.api.evolving import evolve
    from autoctx.api.exporting import export
    from autoctx.api.importing import import_package
    from autoctx.api.judging import judge, revise
    from autoctx.api.kernels import kernel_bench, kernel_study, kernel_transfer
    from autoctx.api.loading import answer, load_context
    from autoctx.api.missions import mission
    from autoctx.api.pruning import prune
    from autoctx.api.recall import trend
    from autoctx.api.recording import record, record_all
    from autoctx.api.reflecting import reflect
    from autoctx.api.running import improve, resume
    from autoctx.api.solving import solve
    from autoctx.api.training import train
    from autoctx.api.training_data import export_training_data
    from autoctx.core.context import Context

__all__ = [
    "AutoctxError",
    "Context",
    "InputError",
    "ablate",
    "answer",
    "backup",
    "compare",
    "create_scenario",
    "evaluate",
    "evolve",
    "export",
    "export_training_data",
    "import_package",
    "improve",
    "judge",
    "kernel_bench",
    "kernel_study",
    "kernel_transfer",
    "load_context",
    "mission",
    "prune",
    "record",
    "record_all",
    "reflect",
    "resume",
    "resume_campaign",
    "revise",
    "run_campaign",
    "snapshot",
    "solve",
    "train",
    "trend",
]
_LAZY = {
    "Context": "core.context",
    "ablate": "api.ablation",
    "answer": "api.loading",
    "backup": "api.copying",
    "compare": "api.comparison",
    "create_scenario": "api.creating",
    "evaluate": "api.evaluation",
    "evolve": "api.evolving",
    "export": "api.exporting",
    "export_training_data": "api.training_data",
    "import_package": "api.importing",
    "improve": "api.running",
    "judge": "api.judging",
    "kernel_bench": "api.kernels",
    "kernel_study": "api.kernels",
    "kernel_transfer": "api.kernels",
    "load_context": "api.loading",
    "mission": "api.missions",
    "prune": "api.pruning",
    "record": "api.recording",
    "record_all": "api.recording",
    "reflect": "api.reflecting",
    "resume": "api.running",
    "resume_campaign": "api.campaigns",
    "revise": "api.judging",
    "run_campaign": "api.campaigns",
    "snapshot": "api.copying",
    "solve": "api.solving",
    "train": "api.training",
    "trend": "api.recall",
}


def __getattr__(name: str) -> Any:
    """Production code that only loads a context should not import the database or any SDK."""
    if name not in _LAZY:
        raise AttributeError(f"module 'autoctx' has no attribute {name!r}")
    return getattr(import_module(f"autoctx.{_LAZY[name]}"), name)
