"""Reads a YAML file that a person wrote, keeping each value as text and with its line."""

from pathlib import Path

import yaml

from autoctx.core.errors import InputError
from autoctx.scenarios.data.table import read_text

LARGEST = 500_000


def refusal(path: str | Path, line: int, cause: str) -> InputError:
    sentence = cause if cause.endswith("?") else f"{cause.rstrip('.')}."
    return InputError(f"Line {line} of {Path(path).name}: {sentence}")


def read_nodes(path: Path) -> yaml.Node | None:
    return compose(read_text(path), path.name)


def compose(text: str, name: str) -> yaml.Node | None:
    """Nothing is converted: YAML would take 06:30 for a number, and `no` for false."""
    if len(text) > LARGEST:
        raise InputError(f"{name} is too long for a file of settings. Is it the right file?")
    try:
        root: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = ("scanning" in (error.context or "") and error.context_mark) or error.problem_mark
        hint = 'Indent with spaces, and put "quotes" around a value that starts with * or holds a colon'
        if "\xa0" in text:
            line = text.count("\n", 0, text.index("\xa0")) + 1
            hint = f"Line {line} holds a no-break space, as text from a web page often does. Type it again"
        raise refusal(
            name, mark.line + 1 if mark else 1, f"this is not YAML ({error.problem}). {hint}"
        ) from None
    except yaml.reader.ReaderError as error:
        raise refusal(name, text.count("\n", 0, error.position) + 1, "it holds a control character") from None
    except RecursionError:
        raise refusal(name, 1, "it is nested too deeply") from None
    return root
