"""A measurement for CI: JUnit XML for `--junit`, and Markdown for `--markdown`.

Readers of JUnit fail a build on any failure in it. So a row fails only if it made the guard fail, and any
other wrong row is marked as skipped. In Markdown, rows and answers go in code spans, where GitHub makes no
links, mentions or HTML of them. Few are shown, and briefly, so that the page fits in a comment.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from autoctx.core.errors import explained
from autoctx.core.examples import redact, redact_all
from autoctx.core.text import brief, cut
from autoctx.core.workspace import Workspace
from autoctx.reports.evaluations import HEADLINES, Measurement, Played
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import count

File = str | Path | None
OWN_REPORT = re.compile(rb'### autoctx |<\?xml.{0,400}<testsuite name="autoctx ', re.DOTALL)


class CiFiles:
    def __init__(
        self, workspace: Workspace, title: str, junit: File, markdown: File, inputs: Iterable[File]
    ) -> None:
        """Refuse a path that cannot be written, or that is one of the `inputs`, while nothing is spent."""
        self._title, self._paths = title, dict[str, Path]()
        summary = workspace.settings.environ.get("GITHUB_STEP_SUMMARY")
        self._summary = summary and workspace.path(summary)
        taken = {workspace.path(file).resolve() for file in (*inputs, workspace.database) if file}
        for flag, given in (("--junit", junit), ("--markdown", markdown)):
            if given is None:
                continue
            if not str(given).strip():
                raise InputError(f"{flag} is empty. Name the file to write.")
            if (path := workspace.path(given)).resolve() in taken:
                raise InputError(
                    f"{flag} would overwrite {given}, which this command uses. Name another file."
                )
            _try_writing(flag, path)
            taken.add(path.resolve())
            self._paths[flag] = path

    def write(self, result: Measurement) -> None:
        for flag, path in self._paths.items():
            self._put(path, (junit_of if flag == "--junit" else markdown_of)(self._title, result))

    @contextmanager
    def told_of_errors(self) -> Iterator[None]:
        """Write an error into the files, or they would still show an earlier pass."""
        try:
            yield
        except AutoctxError as error:
            for flag, path in self._paths.items():
                render = junit_of_error if flag == "--junit" else markdown_of_error
                self._put(path, render(self._title, str(error)))
            raise

    def _put(self, path: Path, text: str) -> None:
        """Write a file. A job's summary is added to, since other commands of the step write there too."""
        shared = path == self._summary
        with path.open("a" if shared else "w", encoding="utf-8") as file:
            file.write(f"\n{text}\n" if shared else text)


def outdate(workspace: Workspace, junit: File, markdown: File) -> None:
    """Replace the reports of an earlier command, which would still show its pass if this one ends early."""
    summary = workspace.settings.environ.get("GITHUB_STEP_SUMMARY")
    for given, render in ((junit, junit_of_error), (markdown, markdown_of_error)):
        if given and (path := workspace.path(given)) != (summary and workspace.path(summary)):
            with suppress(OSError):
                if path.is_file() and OWN_REPORT.match(path.read_bytes()):
                    path.write_text(render("autoctx", "The command ended before it had a result."), "utf-8")


def _try_writing(flag: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists() or path.is_symlink()
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(f"{flag} cannot be written. {explained(error)}") from error


TAGS = {"failed": "failure", "undecided": "error"}
NOT_XML = re.compile("[^\t\n\r\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
KEPT_TOKENS = 500


def junit_of(title: str, result: Measurement) -> str:
    played, suite = result.played, Element("testsuite", name=redact(title))
    sources = [case.input for case in played.cases]
    guard = SubElement(suite, "testcase", classname=redact(title), name="guard")
    why, lines = redact_all([result.why, "\n".join(result.lines())], sources)
    if tag := TAGS.get(result.guard or "", None if result.guard else "skipped"):
        SubElement(guard, tag, message=why).text = lines
    else:
        SubElement(guard, "system-out").text = lines
    taken: Counter[str] = Counter(["guard"])
    for place in range(len(played.cases)):
        _add_row(suite, played, place, taken)
    return _document(suite)


def junit_of_error(title: str, message: str) -> str:
    suite = Element("testsuite", name=redact(title))
    guard = SubElement(suite, "testcase", classname=redact(title), name="guard")
    SubElement(guard, "error", message=redact(message))
    return _document(suite)


def _add_row(suite: Element, played: Played, place: int, taken: Counter[str]) -> None:
    case, outcomes = played.cases[place], {name: made[place] for name, made in played.outcomes.items()}
    labelled = [("input", case.input), ("expected", case.expected or "")]
    scores = []
    for name, outcome in outcomes.items():
        whose = f"{redact(name)} " if len(outcomes) > 1 else ""
        scores.append(whose + ("unscored" if outcome.score is None else f"scored {outcome.score:.3g}"))
        labelled += [(f"{whose}output", outcome.output), (f"{whose}feedback", outcome.feedback)]
    texts = redact_all([text for _, text in labelled])
    name = NOT_XML.sub("\ufffd", brief(texts[0]))
    taken[name] += 1
    seconds = sum(outcome.cost.seconds for outcome in outcomes.values() if outcome.cost)
    row = SubElement(
        suite,
        "testcase",
        classname=f"{suite.get('name')}.rows",
        name=name + f" ({taken[name]})" * (taken[name] > 1),
        time=f"{seconds:.3f}",
    )
    message = ", ".join(["must pass"] * case.must_pass + scores)
    details = "\n".join(
        f"{label}: {cut(text, KEPT_TOKENS)}" for (label, _), text in zip(labelled, texts, strict=True) if text
    )
    judged = list(outcomes.values())[1:] or outcomes.values()
    if played.guard and place in played.guard.blamed:
        SubElement(row, TAGS[played.guard.state], message=message).text = details
    elif not all(outcome.passed for outcome in judged):
        SubElement(row, "skipped", message=f"{message}, which fails no guard").text = details


def _document(suite: Element) -> str:
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    totals = {name: str(len(suite.findall(path))) for name, path in counts.items()}
    suite.attrib |= totals | {"time": f"{sum(float(row.get('time', 0)) for row in suite):.3f}"}
    root = Element("testsuites", name="autoctx")
    root.append(suite)
    indent(root)
    text = NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


SHOWN_ROWS, SHOWN_CHARACTERS, LONGEST_REMARK = 20, 160, 600
UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, those that turn the direction of writing, and halves of a character."""
LINKED = re.compile(r"(?i)(?<=[@#])|(?<=:)(?=[/\w])|(?<=www)(?=\.)|(?<=\bgh-)")
"""Where an unseen character keeps GitHub from making a mention, a reference, a link or an emoji."""
JOINER = "\u2060"


def markdown_of(title: str, result: Measurement) -> str:
    sources = [case.input for case in result.played.cases]
    why, *remarks = redact_all([result.why, *result.remarks()], sources)
    parts = [f"### {_text(redact(title))}"]
    parts += [f"**{HEADLINES[result.guard]}.** {_text(why)}"] if result.guard else []
    for header, *rows in result.tables():  # names are in the header and the first column
        named = [[*map(redact, header)], *([redact(name), *figures] for name, *figures in rows)]
        parts.append(_table([[*map(_text, row)] for row in named]))
    notes = [*(brief(remark, LONGEST_REMARK) for remark in remarks), f"Cost: {result.spend.describe()}."]
    parts.append("\n".join(f"- {_text(note)}" for note in notes))
    return "\n\n".join([*parts, *_rows(result.played)]) + "\n"


def markdown_of_error(title: str, message: str) -> str:
    why = _text(brief(redact(message), LONGEST_REMARK))
    return f"### {_text(redact(title))}\n\n**{HEADLINES['undecided']}.** {why}\n"


def _rows(played: Played) -> list[str]:
    """Tabulate the answers that are wrong, or worse than the first contender's. Must-pass rows lead."""
    first, *later = played.outcomes
    found = []
    for name in later or [first]:
        pairs = zip(played.cases, played.outcomes[first], played.outcomes[name], strict=True)
        for place, (case, theirs, own) in enumerate(pairs):
            loss = ((theirs.score or 0.0) if later else 1.0) - (own.score or 0.0)
            if loss > 1e-9 or own.score is None or (case.must_pass and not own.passed):
                blamed = bool(played.guard and place in played.guard.blamed)
                found.append((not case.must_pass, not blamed, -loss, place, name))
    if not found:
        return []
    header = ["Input", "Expected", *([_text(redact(first)), "Contender"] if later else [])]
    rows = [[*header, "Output", "Score", "Feedback"]]
    for *_, place, name in sorted(found)[:SHOWN_ROWS]:
        case, theirs, own = played.cases[place], played.outcomes[first][place], played.outcomes[name][place]
        texts = [case.input, case.expected or "", theirs.output, own.output, own.feedback]
        text, expected, before, output, feedback = map(_code, redact_all(texts))
        score = ("unscored" if own.score is None else f"{own.score:.3g}") + ", must pass" * case.must_pass
        against = [before, _text(redact(name))] if later else []
        rows.append([text, expected, *against, output, score, feedback])
    summary = f"{count(len(found), 'answer')} fell short"
    summary += f"; these are the first {SHOWN_ROWS}" * (len(found) > SHOWN_ROWS)
    return [f"<details><summary>{summary}</summary>", _table(rows), "</details>"]


def _table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _text(text: str) -> str:
    """Write a line of prose that may hold a name or an error."""
    line = LINKED.sub(JOINER, UNSEEN.sub("\ufffd", " ".join(text.split())))
    return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", line)


def _code(text: str) -> str:
    """Write a table's cell as a code span."""
    line = UNSEEN.sub("\ufffd", brief(text, SHOWN_CHARACTERS)).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`*", line))) + 1)
    return line and (f"{fence} {line} {fence}" if "`" in line else f"`{line}`")
