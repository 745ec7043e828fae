"""Fills a role's template within its token cap, however much there is to show."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from autoctx.core import wording
from autoctx.core.bundle import ADVICE, WORKED, Bundle
from autoctx.core.case import Attempt
from autoctx.core.route import Request, Route, Tier
from autoctx.core.text import cut, tokens
from autoctx.knowledge import forms

CAPS: dict[Tier, int] = {"fast": 1500, "mid_tier": 5000, "frontier": 10000}
LEAST_ITEM = 40
_templates = Environment(
    loader=PackageLoader("autoctx.knowledge", "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def request(
    route: Route,
    template: str,
    form: type[BaseModel],
    sections: Mapping[str, Sequence[str]],
    whole: Mapping[str, str] | None = None,
) -> Request:
    """Each section is a list with its most useful items first. Their text is never read as a template.

    The texts in `whole` are never cut.
    """

    def render(filled: Mapping[str, str]) -> str:
        return _templates.get_template(f"{template}.jinja").render(
            **filled, **(whole or {}), form=form.model_fields, constrained=route.constrained
        )

    # Measured with every optional heading present.
    room = CAPS[route.tier] - tokens(render(dict.fromkeys(sections, " ")))
    filled: dict[str, str] = {}
    by_size = sorted(sections, key=lambda name: sum(map(tokens, sections[name])))
    for position, name in enumerate(by_size):  # what a small section leaves over goes to the larger ones
        filled[name] = _fit(sections[name], room // (len(by_size) - position))
        room -= tokens(filled[name])
    schema = forms.schema(form) if route.constrained else None
    return Request([{"role": "user", "content": render(filled)}], schema)


def _fit(items: Sequence[str], room: int) -> str:
    if tokens(whole := "\n".join(items)) <= room:
        return whole
    room -= 10  # for the note below
    shown = items[: max(1, room // LEAST_ITEM)]
    lines = [cut(item, room // len(shown) - 1) for item in shown]
    return "\n".join(lines + ([f"[{len(items) - len(shown)} more cut]"] if len(shown) < len(items) else []))


def playbook_lines(bundle: Bundle, about: str = "") -> list[str]:
    """The entries nearest to `about` come first, since a long playbook is cut."""
    wanted = wording.key_words(about)
    entries = sorted(
        bundle.of("strategy", *ADVICE, "tactic"), key=lambda c: -len(wanted & wording.key_words(c.text))
    )
    examples = len(bundle.of(*WORKED))
    lines = [f"- [{c.id}] {c.kind}: {c.text}" for c in entries]
    return lines + ([f"- and {examples} worked examples"] if examples else [])


def failure_lines(route: Route, attempts: Sequence[Attempt]) -> list[str]:
    """Fields are cut one by one, so that a long trace cannot crowd out the feedback."""
    limit = max(LEAST_ITEM, CAPS[route.tier] // (8 * max(len(attempts), 1)))
    lines = []
    for attempt in attempts:
        case, outcome = attempt.case, attempt.outcome
        fields = {
            "Input": case.input,
            "Answer": outcome.output,
            "Feedback": outcome.feedback,
            "Trace": outcome.trace,
        }
        lines.append(
            "- " + "\n  ".join(f"{name}: {cut(text, limit)}" for name, text in fields.items() if text)
        )
    return lines
