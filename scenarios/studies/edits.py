"""Reads a model's reply as an edit of a source file, and the region of a file that may be edited."""

import ast
import re

START, END = "EVOLVE-START", "EVOLVE-END"
FORM = """Reply with one sentence on what you expect to gain, and then the edit, in blocks like this:

<<<<<<< SEARCH
lines that the file has exactly once
=======
the lines to put in their place
>>>>>>> REPLACE

Or give all of the {what} anew, in one fenced block of code."""
# Both also match what is never closed, or a reply that repeats an opening would be searched once for each.
BLOCK = re.compile(r"(?ms)^<{5,} ?SEARCH *\n(.*?)(?:\Z|^={5,} *\n(.*?)(?:\Z|(^>{5,} ?REPLACE *$)))")
FENCE = re.compile(r"(?ms)^ *```[\w+#-]* *\n(.*?)(?:\Z|(^ *``` *$))")


def regions(source: str) -> tuple[str, str, str]:
    """What comes before the editable lines, those, and what follows. With no markers, all is editable."""
    lines = source.splitlines(keepends=True)
    starts, ends = ([n for n, line in enumerate(lines) if mark in line] for mark in (START, END))
    if not (starts or ends):
        return "", source, ""
    if len(starts) != 1 or len(ends) != 1 or starts[0] >= ends[0]:
        raise ValueError(f"it must have one line with {START}, and a later one with {END}")
    return "".join(lines[: starts[0] + 1]), "".join(lines[starts[0] + 1 : ends[0]]), "".join(lines[ends[0] :])


def edited(source: str, reply: str) -> str:
    """Raises ValueError. Whether the result keeps to the region is for the caller to check."""
    reply = reply.replace("\r\n", "\n")
    if blocks := [(old, new) for old, new, closed in BLOCK.findall(reply) if closed]:
        for old, new in blocks:
            times = f"\n{source}".count(f"\n{old}") if old.strip() else 0
            if times != 1:
                found = f"{times} times" if times else "nowhere"
                raise ValueError(f"the lines to replace, {old.strip()[:60]!r}, are {found} in the file")
            source = f"\n{source}".replace(f"\n{old}", f"\n{new}")[1:]
        return source
    fenced = [code for code, closed in FENCE.findall(reply) if closed]
    if not fenced or "<<<<<" in reply:
        raise ValueError("it holds neither a whole SEARCH/REPLACE block nor a fenced block of code")
    code: str = max(fenced, key=len)
    (before, _, after), (head, middle, tail) = regions(source), regions(code)
    if head.count("\n") > 1 or tail.count("\n") > 1:  # the whole file
        return code
    return before + middle + after


def parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno} is not Python: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError("it is nested too deeply") from None
