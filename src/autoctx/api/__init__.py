"""The operations that Python users, the commands and the servers all call.

A module is imported when it is first used as an attribute, as in `api.status.watch`, so that a command pays
only for what it needs.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autoctx.api import approvals as approvals
    from autoctx.api import authoring as authoring
    from autoctx.api import backups as backups
    from autoctx.api import bundles as bundles
    from autoctx.api import campaigns as campaigns
    from autoctx.api import context as context
    from autoctx.api import doctor as doctor
    from autoctx.api import jobs as jobs
    from autoctx.api import judge as judge
    from autoctx.api import memory as memory
    from autoctx.api import packages as packages
    from autoctx.api import promotion as promotion
    from autoctx.api import runs as runs
    from autoctx.api import scenarios as scenarios
    from autoctx.api import server_limits as server_limits
    from autoctx.api import status as status
    from autoctx.api import traces as traces
    from autoctx.api import training as training
    from autoctx.api import workspace as workspace
else:

    def __getattr__(name: str) -> ModuleType:
        if find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
