"""Every parser of text from outside, with a sample that it reads and the errors that its callers catch."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.campaign import duration
from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.judge import Dimension
from autoctx.core.model import Reply
from autoctx.core.settings import Settings
from autoctx.core.text import moment
from autoctx.core.training import STARTS, read_recipe
from autoctx.core.workspace import Workspace
from autoctx.ledger.models import without_thinking
from autoctx.memory import records
from autoctx.packages import importing, skill
from autoctx.packages.importing import from_json
from autoctx.providers.agents.base import events
from autoctx.providers.routing import parse_prices, rates
from autoctx.runtime import promote
from autoctx.runtime.campaign_file import read_campaign
from autoctx.scenarios import registry
from autoctx.scenarios.data import rows, scorers, table
from autoctx.scenarios.data.table import Columns, read_table
from autoctx.scenarios.episodes.families import FAMILIES, artifact_checks
from autoctx.scenarios.episodes.rules import read_row
from autoctx.scenarios.episodes.world import Move, play, read_move
from autoctx.scenarios.judge import parsing
from autoctx.scenarios.kernels import shapes
from autoctx.scenarios.studies import program, study
from autoctx.search import playbook, prompting
from autoctx.training.data import read_record
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.view import Query


@dataclass(frozen=True)
class Parser:
    read: Callable
    sample: str
    refuses: type | tuple = ()


def saved(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def cases_in(path, **named):
    wanted = Columns(**named)
    found = read_table(path, wanted.names)
    cases = rows.to_cases(found, table.resolve(found, wanted, needs_answers=True))
    return [replace(case, group=None) if case.has_twins else case for case in cases]


def edit_of(text):
    return BUNDLE.apply(playbook.read_edit(BUNDLE, PLAYBOOK, text))


def free_text_in(family):
    spec = registry.read_spec(registry.example_of(family), family)

    def played(text):
        def player(seen):
            move = next((move for move in seen.moves if move.takes), seen.moves[0])
            return f"{move.name}\n{text}"

        return play(spec, Case("1"), player)

    return played


BUNDLE = Bundle(
    (
        Component("instructions", "Route it."),
        Component("lesson", "Café refunds go to billing."),
        Component("example", "Lost card", "cards"),
        Component("strategy", '{"a": 0.5}'),
    )
)
PLAYBOOK = "\n".join(playbook.render(BUNDLE, {}))
SOURCE = "import os\n# EVOLVE-START\nN = 4  # tune: 2, 4\nM = 0.5\n# EVOLVE-END\nprint('loss:', N)\n"
TABLE = 'Tickets\n\ntext,label\n"a, ""b""\nc",x\n007,y\n'
RECORDS = '{"text": "a", "label": 1.10}\n{"text": {"b": [1]}, "label": true}\n'
GRADE = '{"score": 0.8, "dimensions": {"tone": "4/5"}, "reasoning": "Fine."}'

REPLIES = {
    "form": Parser(
        lambda text: prompting.parse(prompting.Edit, text),
        '## Lessons\n- Be brief.\n{"lessons": ["Be kind."]}',
    ),
    "audit": Parser(
        lambda text: promote.read_findings(text, BUNDLE), "Verdict: fail\nContradictions:\n- 0123abcd"
    ),
    "tool": Parser(prompting.read_tool, '```python\ndef solve(x): ...\n```\nExamples:\n- {"input": "a"}'),
    "grade": Parser(
        lambda text: parsing.read(text, "An answer.", [Dimension("tone", "Kind")]),
        f"Score: 8/10\n{parsing.START}{GRADE}{parsing.END}",
    ),
    "judged output": Parser(lambda text: parsing.read("Score: 0.25", text), f"My rating is 80%. {GRADE}"),
    "thinking": Parser(lambda text: without_thinking(Reply(text, None)), "<think>Hm.</think> Yes"),
    "choice": Parser(Context(Bundle((Component("choices", '["a"]'),))).chosen, '{"answer": "a"}'),
    "edit": Parser(
        lambda text: study.edited(SOURCE, text),
        "<<<<<<< SEARCH\nM = 0.5\n=======\nM = 1\n>>>>>>> REPLACE\n```python\nN = 2\n```",
        ValueError,
    ),
    "metric": Parser(lambda text: program.read("loss", text), "step 1\nloss: 1.5e-3\n", CallError),
    "move": Parser(lambda text: read_move(text, [Move("ask", "a")]), "- `ask a` (now)\nwhy"),
    "rule": Parser(read_row, "never ask when risk = high and cost=low", ValueError),
    "events": Parser(lambda text: list(events(text)), '{"type": "result", "result": "a"}\nwarning\n'),
    "query": Parser(Query.read, '{"text": "see src/a.py", "event": "push"}'),
    "JSON file": Parser(lambda text: artifact_checks.read("a.json", text), '{"a": [1, 2.5, null]}'),
    "TOML file": Parser(lambda text: artifact_checks.read("a.toml", text), '[a]\nb = [1, "c"]\n'),
    "offer": Parser(free_text_in("negotiation"), "price=low, term = long"),
    "composed row": Parser(free_text_in("schema_evolution"), '```json\n{"id": 1, "name": "a"}\n```'),
    **{
        f"{name} scorer": Parser(
            lambda text, score=score: score(text, '{"a": 1200.5}'), '```json\n{"a": 1,200.5e0}\n```'
        )
        for name, score in scorers.BUILT_IN.items()
    },
}
FILES = {
    "CSV": Parser(lambda text: cases_in(saved("a.csv", text)), TABLE, InputError),
    "TSV": Parser(lambda text: cases_in(saved("a.tsv", text)), TABLE.replace(",", "\t"), InputError),
    "JSONL": Parser(lambda text: cases_in(saved("a.jsonl", text)), RECORDS, InputError),
    "JSON": Parser(
        lambda text: cases_in(saved("a.json", text)), '{"data": [{"text": "a", "label": 1}]}', InputError
    ),
    "traces": Parser(
        lambda text: records.read_records(read_table(saved("a.csv", text)), {}),
        "input;output;outcome;time;seconds\na;b;0,5;21.03.2026 14:05;3\nc;d;pass;1774000000;\n",
        InputError,
    ),
    "entries": Parser(
        lambda text: records.read_entries(read_table(saved("a.csv", text)), {}),
        'text,files,until\nBe kind.,"[""a.py""]",2030-01-31\n',
        InputError,
    ),
    "campaign": Parser(
        lambda text: read_campaign(Workspace(), saved("a.yaml", text)),
        "deadline: 1h30m\nbudget: {usd: $5}\nscenarios:\n  - &a grid_ctf\n  - {scenario: *a, name: b}\n",
        InputError,
    ),
    "task spec": Parser(
        lambda text: registry.read_spec(text, "a.yaml"),
        "task_prompt: |\n  Write.\njudge_rubric: 'Kind'\nquality_threshold: 0.9\n",
        InputError,
    ),
    "playbook": Parser(edit_of, PLAYBOOK + '\n## Hints\n- In a.py &amp; b @{"files": ["a.py"]}\n'),
    "package": Parser(
        lambda text: from_json(text, "a.json"),
        json.dumps({"format_version": 1, "scenario_name": "a", "playbook": "- b", "best_strategy": {"a": 1}}),
        InputError,
    ),
    "AGENTS.md": Parser(
        lambda text: [importing.read_context(body) for body in skill.bodies(text, "AGENTS.md").values()],
        "<!-- AUTOCTX_START a -->\nGo.\n\n## Examples\n- a -> b\n<!-- AUTOCTX_END a -->\n",
        InputError,
    ),
    "Markdown": Parser(
        lambda text: importing.read_entries(text, "lesson"), "# A\n1. b <!-- c -->\n\n```\nd\n```"
    ),
    "training record": Parser(
        lambda text: read_record({"strategy": "a", "score": text[:4], "context": text[4:]}),
        '0.50{"input": "a", "matches": [{"input": "1", "score": 1}]}',
        ValueError,
    ),
    "chat record": Parser(
        lambda text: read_record({"messages": text}),
        '[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]',
        ValueError,
    ),
}
SHORT = {
    "source": Parser(lambda text: program.check_edit("loss", SOURCE, text, True), SOURCE, ValueError),
    "tuning": Parser(lambda text: next(study.variants(text, random.Random(0)), None), SOURCE, ValueError),
    "recipe": Parser(lambda text: read_recipe(text, "decoder"), STARTS["decoder"], ValueError),
    "duration": Parser(duration, "1h 30.5min", ValueError),
    "time": Parser(moment, "2026-03-31T14:05:00+02:00", ValueError),
    "price": Parser(lambda text: parse_prices([text]), "m = 2/.5", InputError),
    "rate": Parser(
        lambda text: rates(Settings({"AUTOCONTEXT_REQUESTS_PER_MINUTE": text})), "60, a:80=1.5", InputError
    ),
    "shape": Parser(lambda text: shapes.checked("matmul", text), "m=8, n=8 k=8 float16", InputError),
}
SPECS = {
    f"{family} spec": Parser(
        lambda text: registry.read_spec(text, "a.yaml"), registry.example_of(family), InputError
    )
    for family in FAMILIES
}
