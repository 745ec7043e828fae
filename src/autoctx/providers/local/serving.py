"""The student that a bundle names. Trials and production both come through here."""

import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from autoctx.core import extras
from autoctx.core.student import folder_of

if TYPE_CHECKING:
    from autoctx.providers.local.student import Student

loading = threading.Lock()
_some_backend = cache(extras.installed_backend)


def student_of(root: Path, model: str) -> "Student":
    _some_backend("torch")  # so that a missing extra is named before its import fails
    with loading:
        from autoctx.providers.local import student

        return student.load(root, folder_of(root, model), model, None)
