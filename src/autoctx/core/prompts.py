"""A prompt that the loop may rewrite: what has to survive a rewrite, and how two versions differ or merge.

Front matter and kept regions are put back by code, since a model cannot be trusted to copy them. A lost
placeholder is a fault instead, because only the writer knows where it belongs.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from functools import lru_cache
from string import Formatter, Template

from autoctx_runtime.text import normalise

MARKER = r"<!--\s*KEEP_(START|END)\s*-->"
KEPT = r"(?s)<!--\s*KEEP_START\s*-->.*?<!--\s*KEEP_END\s*-->"
FRONT_MATTER = r"(?s)\A(---|\+\+\+)[ \t]*\n(?=(?:#[^\n]*\n|\s)*[\w-]+ ?[:=]).*?\n\1[ \t]*(?:\n|\Z)"
PLACEHOLDER = r"""(?x)
      (?P<code> (?s:```.*?```) | `[^`\n]+` )
    | (?P<latex> \\[A-Za-z]+(?:\{\w*\})+ | (?<!\$)\$[A-Za-z](?:[_^(\ ][^$\n]{0,40}[^$\s])?\$(?![\w{$]) )
    | (?P<quantifier> (?<=[\])])\{\d+\} )
    | (?P<key> (?: \{\s*["']?\$\w+["']? | ,\s*["']\$\w+["'] | ["']\$(?:schema|ref|defs)["'] ) \s*: )
    | (?P<date> (?=(?:%d[-/.,\ ]{0,2})?%[YymbBHM])(?:%[YymdbBHMS][-/.:,\ T]{0,2}){2,} )
    | (?P<tag> \{%(?s:.{0,400}?)%\} | \{\{\s*[\#/^][^{}\n]+\}\} )
    | (?P<jinja> \{\{\{?(?!\s*["'][^"']*["']\s*:)[^{}]*\w[^{}]*\}\}\}? )
    | (?P<dollar> (?<!\$)\$(?:\{[^{}\n]+\}|[A-Za-z_]\w*) )
    | (?P<percent> (?<!%)%\(\w+\)[sdrf] | (?<![%\d])%[sd]\b )
    | (?P<format> (?<![{$])\{(?:\w+(?:\.\w+|\[\w+\])*)?(?:![rsa])?(?::[^{}\s"]*)?\} )
    | (?P<bracket> <<\w+>> | \[\[\w+\]\] )
"""
NOT_FILLED = ("latex", "quantifier", "key", "date")
"""What only looks like a placeholder: `$x$`, `[0-9]{6}`, `"$schema":` and `%Y-%m-%d`."""
EMPTY_OBJECT = (
    r"(?i)\b(?:returns?|outputs?|emit|(?:reply|respond|answer) with|empty(?: \w+){0,2}:?) "
    r"""(?:just |exactly |only )?[`("']*\{\}"""
)
COLUMN = r"\{\{ ?([^{}\n]{1,200}?) ?\}\}|\$?\{([^{}\n]{1,200})\}"
"""What autoctx fills in itself when a model is the agent, if it names an input column."""
BY_POSITION = ("{}", "%s", "%d")
PROSE = 3
"""Words. A shorter line, such as a fence or a tag, may well be repeated."""


@dataclass(frozen=True)
class PromptFile:
    name: str
    path: str
    text: str
    """As it was when the run began."""


def markers_pair_up(text: str) -> bool:
    found = re.findall(MARKER, text)
    return found == ["START", "END"] * (len(found) // 2)


def placeholders(text: str) -> list[tuple[str, str]]:
    """Return each placeholder's style and text, in order."""
    return [(style, text[start:end]) for style, start, end in placeholder_spans(text)]


def placeholder_spans(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each placeholder's style and place. A shell's variable and an empty object are none."""
    prose = () if _is_format_string(text) else {match.end() for match in re.finditer(EMPTY_OBJECT, text)}
    return (span for span in _spans(text) if span[2] not in prose)


def _spans(text: str) -> Iterator[tuple[str, int, int]]:
    for match in re.finditer(PLACEHOLDER, text):
        if match.lastgroup == "code":
            for style, start, end in _spans(match[0].replace("`", " ")):
                if style != "dollar" or not match[0][start:end].isupper():
                    yield style, match.start() + start, match.start() + end
        elif match.lastgroup not in NOT_FILLED:
            yield str(match.lastgroup), *match.span()


def _column_key(name: str) -> str:
    return normalise(name.replace("_", " "))


def named_columns(texts: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Return the input columns that these prompts have a placeholder for."""
    found = {_column_key(match[1] or match[2]) for text in texts for match in re.finditer(COLUMN, text)}
    return [name for name in columns if _column_key(name) in found]


def unfilled(text: str, inputs: Sequence[str], others: Sequence[str]) -> str | None:
    """Return one of the `others` that the text has a placeholder for, in the style of those for `inputs`."""
    found = [
        (match[0].startswith("{{"), match[1] or match[2])
        for match in re.finditer(rf"(?<![\w/{{}}])(?:{COLUMN})", text)
    ]
    styles = {style for style, name in found if _column_of(name, inputs)} or {True, False}
    return next(filter(None, (_column_of(name, others) for style, name in found if style in styles)), None)


def filled_in(text: str, cells: Mapping[str, str]) -> str:
    """Fill a row's cells into a prompt that names any, as the user's code would. Their braces stay text."""
    values = {_column_key(name): cell for name, cell in cells.items()}
    signs = _doubled_signs(text, tuple(cells))

    def plain(piece: str) -> str:
        return re.sub(f"([{signs}])\\1", r"\1", piece) if signs else piece

    parts, done = [], 0
    for match in re.finditer(COLUMN, text):
        if (key := _column_key(match[1] or match[2])) in values:
            is_currency = match[0][0] == "$" and signs == "{}" and _has_field_for(text, tuple(cells))
            parts += [plain(text[done : match.start()]), "$" * is_currency, values[key]]
            done = match.end()
    return "".join([*parts, plain(text[done:])]) if parts else text


def format_fault(first: str, other: str, columns: Sequence[str]) -> str | None:
    """Return why the code that fills a row into the `first` prompt with `str.format` fails on the `other`.

    autoctx leaves a stray brace as it is, and sends a column that no field names, so no score would show it.
    """
    had, fields = _fields(first, columns), _fields(other, columns)
    if not (had and _is_format_string(first, columns) and all(_column_of(one, columns) for one in had)):
        return None
    if fields is None:
        return "it has a brace that is not doubled"
    known = {_column_of(field, columns): field for field in had}
    for field in sorted(fields - had):
        if not (column := _column_of(field, columns)):
            return f"{{{field}}} is no input column"
        if column in known:
            return f"{{{field}}} was {{{known[column]}}}"
    return next(
        (f"it has lost {{{field}}}, so the model would not get it" for field in sorted(had - fields)), None
    )


def _column_of(field: str, columns: Sequence[str]) -> str | None:
    return next((name for name in columns if _column_key(name) == _column_key(field)), None)


def broken(old: str, new: str, *, filled: bool = True, columns: Sequence[str] = ()) -> str | None:
    """Return what a rewrite has done to the parts that must survive, if anything.

    Unless code has the text `filled` in, it has no placeholders. autoctx itself fills in the `columns`.
    """
    if sorted(re.findall(KEPT, old)) != sorted(re.findall(KEPT, new)) or not new.startswith(_front(old)):
        return "changes the front matter or a kept region"
    before, after = (placeholders(text) if filled else [] for text in (old, new))
    if lost := [text for style, text in dict.fromkeys(before) if (style, text) not in after]:
        return f"loses the placeholder {', '.join(lost)}"
    had, has = (named_columns([text], columns) for text in (old, new))
    if changed := {*had} ^ {*has}:
        name = min(changed)
        return f"{'loses the' if name in had else 'adds a'} placeholder for the column {name!r}"
    styles = {style for style, text in before if style != "dollar" or not text.isupper()} - {"format"}
    is_jinja = bool(styles & {"tag", "jinja"}) and not _is_format_string(old, columns)
    styles = styles | {"tag", "jinja"} if is_jinja else styles - {"tag", "jinja"}
    if new_ones := [text for style, text in after if style in styles and (style, text) not in before]:
        return f"adds the placeholder {new_ones[0]}, which nothing would fill in"
    ordered = [
        [one for style, one in side if style == "tag" or one in BY_POSITION] for side in (before, after)
    ]
    if ordered[0] and ordered[0] != ordered[1]:
        return f"changes the number or order of {', '.join(dict.fromkeys(ordered[0]))}"
    if is_jinja and not _jinja_fault(old) and (fault := _jinja_fault(new)):
        return f"is no longer a valid template: {fault}"
    return None


def _jinja_fault(text: str) -> str | None:
    from jinja2 import Environment, TemplateSyntaxError

    try:
        Environment().parse(text)
    except TemplateSyntaxError as error:
        return f"{error.message} in line {error.lineno}"
    return None


def restored(old: str, new: str, *, filled: bool = True, columns: Sequence[str] = ()) -> str:
    """Give a rewrite the front matter, kept regions and last line end of the old text.

    In one of Python's templates, a new brace, dollar or percent sign is doubled, or filling it in would fail.
    """
    front = _front(old)
    body = new.strip().removeprefix(_front(new.strip()) if front else "").strip()
    body = _escaped(old, body, columns) if filled else body
    gap = re.match(r"\s*", old[len(front) :])
    return front + (gap[0] if gap else "") + _with_regions(old, body) + old[len(old.rstrip()) :]


def _front(text: str) -> str:
    return found[0] if (found := re.match(FRONT_MATTER, text)) else ""


def without_front_matter(text: str) -> str:
    return text.removeprefix(_front(text))


def _with_regions(old: str, new: str) -> str:
    wanted, found = re.findall(KEPT, old), re.findall(KEPT, new)
    if sorted(wanted) == sorted(found) and markers_pair_up(new):
        return new
    if len(wanted) == len(found) and markers_pair_up(new):
        originals = iter(wanted)
        return re.sub(KEPT, lambda _: next(originals), new)
    new, first, last = re.sub(MARKER, "", new), list[str](), list[str]()
    for region in wanted:
        inner = re.sub(MARKER, "", region).strip()
        anywhere = len(inner.split()) >= PROSE  # a word or two may also stand elsewhere
        head, *rest = re.split(re.escape(inner) if anywhere else rf"(?m)^{re.escape(inner)}[ \t]*$", new)
        if inner and rest and inner not in "".join(re.findall(KEPT, new)):  # it has only lost its markers
            new = head + region + "".join(rest)
        else:
            (first if 2 * old.index(region) + len(region) < len(old) else last).append(region)
    return "\n\n".join([*first, new.strip(), *last])


def _fields(text: str, columns: Sequence[str] = ()) -> set[str] | None:
    """Return the fields that `str.format` would fill in, or None where it would fail."""
    with suppress(ValueError):
        found = {name for _, name, _, _ in Formatter().parse(text) if name is not None}
        usable = (re.fullmatch(r"[\w.\[\]]*", name) or _column_of(name, columns) for name in found)
        return found if all(usable) else None
    return None


def _has_field_for(text: str, columns: Sequence[str]) -> bool:
    return any(_column_of(name, columns) for name in re.findall(r"(?<![{$])\{([^{}]+)\}", text))


def _is_format_string(text: str, columns: Sequence[str] = ()) -> bool:
    """Return whether `str.format` is likely to fill the text in.

    Braces in a path, a formula or a pattern are no sign of that, unless they name a column.
    """
    if not _fields(text, columns):
        return False
    return _has_field_for(text, columns) or bool(
        re.search(r"(?<![\w/{}$^=])(?!(?<=[\])])\{\d)\{\w*[!:.\[}]", re.sub(EMPTY_OBJECT, "", text))
    )


def _own_placeholders(text: str, columns: Sequence[str]) -> str:
    """Return a pattern for a text's placeholders."""
    found = [one for _, one in placeholders(text)]
    found += [f"{{{field}}}" for field in _fields(text, columns) or () if _column_of(field, columns)]
    return "|".join(re.escape(one) + r"\b" * one[-1].isalnum() for one in dict.fromkeys(found))


@lru_cache(maxsize=64)  # a prompt is filled in for each rollout
def _doubled_signs(text: str, columns: tuple[str, ...]) -> str:
    """Return the signs that this text has to write twice, if it is one of Python's templates."""
    found, own = placeholders(text), _own_placeholders(text, columns)
    if own and _is_format_string(text, columns):
        return "{}"
    if any(style == "dollar" and not one.isupper() for style, one in found) and Template(text).is_valid():
        return "$"
    percent = any(style == "percent" for style, _ in found)
    return "%" if percent and "%" not in re.sub(f"{own}|%%", "", text) else ""


def _escaped(old: str, new: str, columns: Sequence[str]) -> str:
    own, signs = _own_placeholders(old, columns), _doubled_signs(old, tuple(columns))

    def with_braces(line: str) -> str:
        if (fields := _fields(line, columns)) is not None and fields <= (_fields(old, columns) or set()):
            return line
        return re.sub(f"({own})|[{{}}]", lambda match: match[1] or match[0] * 2, line)

    if signs == "{}":
        return "\n".join(map(with_braces, new.split("\n")))
    if signs == "$":
        new = re.sub(PLACEHOLDER, lambda m: m[0].replace("$", "$" * (1 + (m.lastgroup in NOT_FILLED))), new)
        return re.sub(r"\$\$|\$(?![A-Za-z_{])", "$$", new)
    return re.sub(f"({own}|%%)|%", lambda match: match[1] or "%%", new) if signs else new


def new_lines(old: str, new: str) -> list[str]:
    known = set(old.split("\n"))
    return [line for line in new.split("\n") if line.strip() and line not in known]


def diff_lines(name: str, old: str, new: str) -> list[str]:
    sides = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    return list(unified_diff(next(sides), next(sides), name, name, lineterm="", n=2))


def _hunks(base: list[str], other: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    for tag, start, end, first, last in SequenceMatcher(None, base, other, autojunk=False).get_opcodes():
        if tag != "equal":
            yield start, end, other[first:last]


def merged(ancestor: str, ours: str, theirs: str) -> str:
    """Merge two rewrites of one text, line by line. Where both changed a line, ours stands."""
    base, held = ancestor.split("\n"), set(ours.split("\n"))
    own = list(_hunks(base, ours.split("\n")))
    others = [
        (
            start,
            end,
            [line for line in lines if line not in held or line in base or len(line.split()) < PROSE],
        )
        for start, end, lines in _hunks(base, theirs.split("\n"))
        if not any(start < b and a < end for a, b, _ in own) and (start, end, lines) not in own
    ]
    result, done = [], 0
    for start, end, lines in sorted([*own, *others], key=lambda hunk: hunk[:2]):
        result += [*base[done:start], *lines]
        done = max(done, end)
    return "\n".join([*result, *base[done:]])


def as_saved(content: bytes, text: str) -> bytes:
    """Return `text` in the form of the file that held `content`: its byte order mark and its line ends."""
    old = content.decode()
    mark = "\ufeff" * old.startswith("\ufeff")
    lines = re.findall(r"([^\r\n]*)(\r\n|\r|\n|\Z)", old.removeprefix(mark))
    ends = [end for _, end in lines if end] or ["\n"]
    usual, new = max(ends, key=ends.count), text.split("\n")
    chosen = [usual] * (len(new) - 1) + [""]
    for before, after, size in SequenceMatcher(
        None, [line for line, _ in lines], new[:-1], False
    ).get_matching_blocks():
        chosen[after : after + size] = [end or usual for _, end in lines[before : before + size]]
    return (mark + "".join(line + end for line, end in zip(new, chosen, strict=True))).encode()
