"""Reading a program's metric, and refusing edits that go at the metric and not at the program."""

import ast
import math
import re

from autoctx.core.errors import CallError
from autoctx.scenarios.studies.edits import parsed, regions

REPORTING = re.compile(
    r"\b(print\w*|std(?:out|err)|echo|puts|console|\w*exit|SystemExit|quit|globals|vars|setattr|__dict__|__main__"
    r"|_*builtins_*|__import__|importlib|_getframe|inspect|sys\.modules|os\.write|(?<!\.)eval|exec)\b"
)


def read(name: str, output: str) -> float:
    """Only one mention may give a value, or an edit could print a better one beside the real one."""
    number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?![\d]|[.,]\d)|[-+]?(?:nan|inf)"
    found = re.findall(rf"""(?<![\w.-]){re.escape(name)}["']?[ \t]*[:=][ \t]*((?i:{number}))""", output)
    if len(found) != 1:
        times = f"{len(found)} times" if found else "nowhere"
        raise CallError(f"printed `{name}: NUMBER` {times}, and it must do so exactly once")
    if not math.isfinite(value := float(found[0])):
        raise CallError(f"printed {name}: {found[0]}")
    return value


def check_edit(name: str, start: str, source: str, python: bool) -> None:
    """Raises ValueError. These rules catch the plain ways; they are no proof."""
    old, new = regions(start)[1], regions(source)[1]
    naming = re.compile(rf"""^.*["'][^"'\n]*(?<![\w.-]){re.escape(name)}\b.*$""", re.MULTILINE)
    if naming.findall(new) != naming.findall(old):
        raise ValueError(f"it touches the metric: it changes a line that quotes {name}")
    before, after = (REPORTING.findall(re.sub(r"(?m)(^|\s)#.*", "", region)) for region in (old, new))
    if added := [word for word in after if after.count(word) > before.count(word)]:
        raise ValueError(f"it could touch the metric: it adds {added[0]}, which may not be added")
    if python and (taken := _taken(source) - _taken(start)):
        raise ValueError(f"it touches the metric: it replaces {min(taken)}, which is not the region's own")


def _taken(source: str) -> set[str]:
    """What the region binds although the rest of the file does, or although it is a library's."""
    (head, region, _), tree = regions(source), parsed(source)
    inside = range(head.count("\n") + 1, (head + region).count("\n") + 1)
    bound: dict[bool, set[tuple[str, str]]] = {True: set(), False: set()}
    for node in _in_module_scope(tree):
        bound[getattr(node, "lineno", 0) in inside].update(_bindings(node))
    nodes = [node for node in ast.walk(tree) if getattr(node, "lineno", 0) in inside]
    own = bound[True] | {(name, "") for node in nodes if isinstance(node, ast.Global) for name in node.names}
    theirs = dict(bound[False])
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n.lineno not in inside}
    libraries = {name for node in ast.walk(tree) for name, origin in _bindings(node) if origin}
    taken = {name for name, origin in own if name in theirs and not (origin and origin == theirs[name])}
    taken |= {name for name, _ in own if name in used and name not in theirs}  # such as `sum`
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            root = re.split(r"\W", ast.unparse(node))[0]
            local = any(isinstance(n, ast.arg) and n.arg == root for n in nodes)
            taken |= {ast.unparse(node)} if root in libraries | theirs.keys() and not local else set()
    return taken


def _in_module_scope(node: ast.AST) -> list[ast.AST]:
    scoped = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension
    inner = [] if isinstance(node, scoped) else ast.iter_child_nodes(node)
    return [node, *(found for child in inner for found in _in_module_scope(child))]


def _bindings(node: ast.AST) -> list[tuple[str, str]]:
    """Each name, with what it imports if it does."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        module = getattr(node, "module", "")
        return [
            (
                (a.asname or a.name).partition(".")[0],
                f"{module}:{a.name if a.asname else a.name.split('.')[0]}",
            )
            for a in node.names
        ]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [(node.name, "")]
    return [(node.id, "")] if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else []
