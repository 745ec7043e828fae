"""The views as paragraphs. A verdict, a hold and a summary come in the words that the commands print.

Textual reads a bare string as markup and lets an ESC through, so whatever is not a literal goes through here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from textual.content import Content

from autoctx.core.model import Caps
from autoctx.core.scale import amount
from autoctx.reports import measures
from autoctx.reports.live import LiveStatus
from autoctx.reports.overview import Diff, Mark, ScenarioView
from autoctx.reports.views import RunView, TrialView
from autoctx_runtime.text import count

Tone = Literal["plain", "strong", "muted", "live", "good", "warn", "bad"]
STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "bold",
    "muted": "$foreground 60%",
    "live": "$text-primary",
    "good": "$text-success",
    "warn": "$text-warning",
    "bad": "$text-error",
}
TONES: dict[Tone, tuple[str, ...]] = {
    "live": ("running",),
    "good": ("promoted", "proven", "kept"),
    "warn": ("held", "interrupted", "stopping", "forced", "inconclusive"),
    "bad": ("failed", "vetoed", "rejected"),
}
CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
STEERING = re.compile(rf"[{CONTROLS}\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, and those that break or reorder a line."""


@dataclass(frozen=True)
class Paragraph:
    text: str = ""
    tone: Tone = "plain"
    margin: str = ""
    """Stands before each of its rows, so that no text can pose as another line of a diff."""


def spelled_out(text: str) -> str:
    """Write what would steer a terminal as Python writes it, so that a person who approves it can see it."""
    return STEERING.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n")).expandtabs(4)


def line(text: str, tone: Tone = "plain") -> Content:
    return Content.assemble((spelled_out(text).replace("\n", " "), STYLES[tone]))


def tone_of(word: str) -> Tone:
    return next((tone for tone, words in TONES.items() if word in words), "plain")


def state(word: str) -> Content:
    """Show a status or a decision in its colour."""
    return line(word, tone_of(word))


def facts(*parts: Content | str | None) -> Content:
    shown = [line(part, "muted") if isinstance(part, str) else part for part in parts if part]
    return line(" \N{MIDDLE DOT} ", "muted").join(shown)


def local_time(stored: str) -> str:
    return f"{datetime.fromisoformat(stored).astimezone():%b %d %H:%M}"


BLANK = Paragraph()
UNCONFIRMED = Paragraph("This draft is unconfirmed, and is not served.", "warn")
MARKS: dict[Mark, Tone] = {"+": "good", "-": "bad", " ": "plain", "@": "muted"}
CAPS: dict[str, tuple[str, Callable[[float], str]]] = {
    "max_usd": ("Money", lambda usd: f"${usd:,.2f}" if round(usd, 2) == usd else f"${usd:,}"),
    "max_rollouts": ("Rollouts", "{:,}".format),
    "max_calls": ("Calls", "{:,}".format),
    "max_minutes": ("Minutes", "{:,g}".format),
}
NEAR, BAR = 0.9, 6


def of_diff(diff: Diff) -> list[Paragraph]:
    found = [
        Paragraph(diff.summary, "strong") if diff.changes else Paragraph("No component differs.", "muted")
    ]
    for change in diff.changes:
        found += [BLANK, Paragraph(change.title, "strong")]
        found += [Paragraph(one.text, MARKS[one.mark], f"{one.mark.strip('@'):2}") for one in change.lines]
        if change.more:
            whole = f"knowledge/SCENARIO/context_bundles/bundles/{diff.after}.json has all."
            found.append(Paragraph(f"{change.more:,} more are not shown. {whole}", "warn"))
    return found


def of_verdict(view: RunView) -> list[Paragraph]:
    trial, running = view.trial, view.run.status == "running"
    if trial and trial.verdict:
        decision, _, proof = trial.verdict.describe().partition(": ")
        found = [Paragraph(decision.capitalize(), tone_of(decision)), Paragraph(proof)]
        found += [Paragraph(waits_for(trial), "warn")] if decision == "held" else []
        return found + [Paragraph(remark, "warn") for remark in trial.remarks]
    if trial:
        pairs = f"{trial.looks[-1].pairs if trial.looks else 0:,} of at most {count(trial.planned, 'pair')}"
        found = [Paragraph(f"Trial {trial.id} is {'running' if running else 'unfinished'}: {pairs}", "live")]
        for look in trial.looks[-1:]:
            effect, low, high = (amount(figure, trial.span) for figure in (look.effect, look.low, look.high))
            found.append(Paragraph(f"So far {effect}, with an interval from {low} to {high}"))
        return found
    if view.result.single:
        return [Paragraph("One case can confirm nothing, so there is no trial.", "muted")]
    if running:
        return [Paragraph("A trial on sealed cases comes at the end. Only that is proof.", "muted")]
    why = view.result.note or (view.ended_because and f"it ended because {view.ended_because}")
    return [Paragraph(f"No trial was held: {why}." if why else "No trial was held.", "muted")]


def waits_for(trial: TrialView) -> str:
    assert trial.hold
    return f"The winner of trial {trial.id} {trial.hold.status}: {trial.hold.description}."


def of_costs(view: RunView) -> list[Paragraph]:
    """Show the spend against each cap. In a campaign both are the whole night's, which has its own clock."""
    spent, limits = view.counted, view.caps.limits
    used = {
        "max_usd": (spent.known_usd, spent.money),
        "max_rollouts": (spent.rollouts, f"{spent.rollouts:,}"),
        "max_calls": (spent.calls, f"{spent.calls:,}"),
    } | ({} if view.result.night else {"max_minutes": (view.minutes, f"{view.minutes:.1f}")})
    texts = {
        cap: f"{CAPS[cap][0]:9}{shown}" + (f" of {CAPS[cap][1](limits[cap])}" if cap in limits else "")
        for cap, (_, shown) in used.items()
    }
    width, found = max(len(text) for cap, text in texts.items() if cap in limits or not limits), []
    for cap, text in texts.items():
        share = 0 if cap not in limits else min(used[cap][0] / limits[cap], 1) if limits[cap] else 1
        bar = f"{'━' * round(BAR * share):·<{BAR}}" if cap in limits else ""
        found.append(Paragraph(f"{text:{width}} {bar}".rstrip(), "warn" if share >= NEAR else "plain"))
    if spent.input_tokens or spent.output_tokens:
        found.append(Paragraph(f"{'Tokens':9}{spent.input_tokens:,} in, {spent.output_tokens:,} out"))
    if view.result.night:
        found.append(Paragraph(f"This run's share: {view.result.spend.describe()}", "muted"))
    if spent.in_doubt:
        found.append(Paragraph(f"With {count(spent.in_doubt, 'call')} in doubt", "warn"))
    return found


def of_caps(caps: Caps) -> list[Paragraph]:
    given = caps.limits
    limits = ", ".join(
        f"{name.lower()} {form(given[cap])}" for cap, (name, form) in CAPS.items() if cap in given
    )
    money = [] if caps.max_usd is not None else [Paragraph("There is no cap in dollars.", "warn")]
    return [Paragraph(f"Caps: {limits}.", "strong"), *money]


def of_summary(view: RunView) -> list[Paragraph]:
    result = view.result
    found = [Paragraph(text) for text in (*view.summary, *measures.lines(result.named_scores, None))]
    found += [Paragraph(f"Warning: {text}", "warn") for text in view.warnings]
    if result.single and result.best_output is not None:
        found += [BLANK, Paragraph("Best output", "strong"), Paragraph(result.best_output)]
    return found


def of_live_trial(trial: LiveStatus) -> list[Paragraph]:
    first, *rest = trial.lines()
    return [Paragraph(first, tone_of(trial.state)), *map(Paragraph, rest)]


def of_scenario(view: ScenarioView) -> list[Paragraph]:
    """Say what is served and why, what is being tried, and then what the playbook holds."""
    found = [Paragraph(text) for text in view.history.lines()] if view.history else []
    if view.held:
        found += [BLANK, Paragraph(waits_for(view.held), "warn"), Paragraph(f"Change: {view.held.change}.")]
    if view.live:
        found += [BLANK, *of_live_trial(view.live)]
    for section in view.playbook:
        found += [BLANK, Paragraph(f"{section.title} ({section.total:,})", "strong")]
        for entry in section.entries:
            text = f"{entry.text} → {entry.answer}" if entry.answer else entry.text
            found.append(Paragraph(text, "plain", "  ") if entry.served else Paragraph(text, "warn", "? "))
        if more := section.total - len(section.entries):
            found.append(Paragraph(f"and {more:,} more", "muted", "  "))
    if not view.playbook:
        found += [BLANK, Paragraph("The playbook is empty. A run fills it, and so does a hint.", "muted")]
    elif not all(entry.served for section in view.playbook for entry in section.entries):
        found += [BLANK, Paragraph("An entry marked ? is only in the draft, unconfirmed.", "muted")]
    return found[found[0] == BLANK :]
