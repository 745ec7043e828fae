"""Reads a YAML file that a person wrote, keeping each value as text and with its line."""

from itertools import chain
from pathlib import Path

import yaml

from autoctx.core import limits
from autoctx.core.errors import InputError
from autoctx.core.reading import TOO_DEEP, read_text
from autoctx.core.text import encodable


def refusal(path: str | Path, line: int, cause: str) -> InputError:
    sentence = cause if cause.endswith("?") else f"{cause.rstrip('.')}."
    return InputError(f"Line {line} of {Path(path).name}: {sentence}")


def read_nodes(path: Path) -> yaml.Node | None:
    return compose(read_text(path), path.name)


def compose(text: str, name: str) -> yaml.Node | None:
    """Nothing is converted: YAML would take 06:30 for a number, and `no` for false."""
    if len(text) > limits.YAML:
        raise InputError(
            f"{name} is too long: a file of settings may have {limits.YAML:,} characters. "
            "Put long lists of cases in a data file."
        )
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
        raise refusal(name, 1, TOO_DEEP) from None
    except (ValueError, OverflowError):
        raise InputError(f"{name} has a \\U that names no character. Put that value in 'quotes'.") from None
    if root is not None:
        _check(root, name)
    return root


def _check(root: yaml.Node, name: str) -> None:
    """Goes through what the aliases stand for, as a reader will."""
    waiting, values, characters = [(root, 1)], 1, 0
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            # JSON is YAML too, and writes an emoji as two escapes.
            node.value = encodable(
                node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            )
            characters += len(node.value)
        elif depth > limits.NESTING:
            raise refusal(name, node.start_mark.line + 1, f"{TOO_DEEP}, or an alias refers to itself")
        else:
            parts = node.value if isinstance(node, yaml.SequenceNode) else chain.from_iterable(node.value)
            waiting += [(part, depth + 1) for part in parts]
            values += len(node.value)
        if values > limits.YAML_VALUES or characters > limits.TEXT_FILE:
            raise InputError(
                f"{name} holds too many values: with its aliases, the limit is {limits.YAML_VALUES:,} values "
                f"or {limits.size(limits.TEXT_FILE)}. Put long lists of cases in a data file."
            )
