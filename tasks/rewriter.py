"""The rewriter, which proposes a new text for one of the user's prompts, and the shortener.

Its reply is plain text with tags, since a whole prompt inside JSON is hard for a model to write.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from autoctx.core import prompts
from autoctx.core.case import Case
from autoctx.core.examples import rows_behind
from autoctx.core.model import Role
from autoctx.core.text import brief, storable
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import GenerationState
from autoctx.runtime.proposer import Proposal, Proposer, send
from autoctx.search import prompting
from autoctx.search.curation import QUOTES_A_ROW, Rules
from autoctx.search.evidence import Item, records_of
from autoctx.search.state import Search
from autoctx.tasks.coach import SUCCESSES, briefing, coach_step
from autoctx.tasks.curator import rules_for
from autoctx.tasks.qualifying import LEAST_SAVING
from autoctx_runtime.bundle import Bundle, Component, Delta, prompt_component
from autoctx_runtime.context import Context
from autoctx_runtime.text import tokens, words_of

TRIES = 2
LONG = 2000
"""Tokens, past which a prompt is changed by edits. Written out whole, it would cost much and lose details."""
NAME = r"""(?:\s+name\s*=\s*["']?([^"'>]*)["']?)?\s*>"""
WHOLE = re.compile(rf"<rewritten{NAME}((?:(?!<rewritten\b).)*?)</rewritten>", re.DOTALL)
AS_SHOWN = re.compile(rf"<prompt{NAME}((?:(?!<prompt\b).)*?)</prompt>", re.DOTALL)
EDIT = re.compile(rf"<edit{NAME}((?:(?!<edit\b).)*?)</edit>", re.DOTALL)
CHANGE = re.compile(r"<old>(.*?)</old>\s*<new>(.*?)</new>", re.DOTALL)
FENCED = re.compile(r"`{3,}\w*\n(.*)\n`{3,}", re.DOTALL)
OWN_TAG = re.compile(r"</?(?:rewritten|prompt|edit|old|new)\b[^<>]*>")


class Rewriter(Proposer):
    """The coach's model reads the prompts and the attempts, and rewrites the prompt that is at fault."""

    name, edits, reads_failures, order = "rewriter", ("prompts",), True, 5
    role: Role = "coach"
    verb = "rewrite"
    """Tells its calls from the shortener's in one generation."""

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        parent = state.parent
        if not (failed := [attempt.case for attempt in state.analysis.read]):
            return None
        sections, shown = briefing(run, state)
        shown += [case for case in rows_behind(parent.of("example"), run.learn) if case.id in run.by_id]
        rest = str(Context(parent.without(*parent.of("prompt", "precedent", "loading")))).strip()
        sections |= {
            "context": [rest] * bool(rest),
            "scoring": [run.scenario.scoring] * bool(run.scenario.scoring),
            "findings": [f"- {line}" for line in state.analysis.findings or state.analysis.shared],
        }
        return replace(self._ask_for(run, state, _within_reach(run, parent), sections, shown), mends=failed)

    def _ask_for(
        self,
        run: RunContext,
        state: GenerationState,
        offered: Bundle,
        sections: Mapping[str, Sequence[Item]],
        shown: list[Case],
    ) -> Proposal:
        """Ask for a new text of one of the `offered` prompts, and once more if it cannot be used."""
        if not offered.prompts:
            return Proposal()
        route, rules, refusals = (
            run.config.routes[self.role],
            rules_for(run, state.parent, shown),
            list[str](),
        )
        whole = _about(offered, run.search_rules.templates, not run.scenario.reads_context)
        for attempt in range(TRIES):
            whole["refused"] = "".join(refusals[-1:])
            request = prompting.request(route, self.name, None, sections, whole, tokens(whole["prompts"]))
            if (reply := send(run, state.number, route, request, f"{self.verb} {attempt}")) is None:
                break
            try:
                new = read_rewrite(reply, offered, rules.templates, rules.columns)
                new = _checked(rules, new, attempt == TRIES - 1)
                self._check(new, state.parent)
            except ValueError as error:
                refusals.append(str(error))
            else:
                return Proposal([Delta(add=new)], shown=shown, refusals=refusals)
        if refusals:
            run.log.warn(f"A rewrite could not be used: {refusals[-1]}.", kind="rewrite refused")
        return Proposal(shown=shown, refusals=refusals)

    def _check(self, new: Component, parent: Bundle) -> None:
        """Raise ValueError if a text that the curator would take still misses the point."""


class Shortener(Rewriter):
    """With `--shorten`, the same model cuts each prompt down before the search. A cut has to do no harm."""

    name, verb, burden, order = "shortener", "shorten", "no harm", 4
    competes, priority, needs_failures, reads_failures = False, True, False, False

    def applies(self, run: RunContext) -> bool:
        return run.config.shorten

    def is_due(self, run: RunContext, number: int) -> bool:
        return bool(_uncut(run.search, run.bundle(run.search.champion.digest)))

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        good = [attempt for attempt in state.practice if attempt.outcome.passed][:SUCCESSES]
        sections: dict[str, Sequence[Item]] = {
            "successes": records_of(good),
            "earlier_edits": run.dead_ends.history[-1:],
        }
        offered = _within_reach(run, Bundle(tuple(_uncut(run.search, state.parent)[:1])))
        return self._ask_for(run, state, offered, sections, [attempt.case for attempt in good])

    def _check(self, new: Component, parent: Bundle) -> None:
        if tokens(new.text) > (1 - LEAST_SAVING) * tokens(parent.prompts[new.name]):
            raise ValueError("it is hardly shorter")

    def update(self, search: Search, before: Search, state: GenerationState) -> None:
        if self in state.asked:
            lost_its_round = state.proposer is self and not state.kept
            used = [_uncut(before, state.parent)[0].name] * (1 if lost_its_round else TRIES)
            search.shortened = before.shortened + used
        if state.proposer is self:  # it says nothing of whether the search has stalled
            search.stalled = before.stalled


def _within_reach(run: RunContext, bundle: Bundle) -> Bundle:
    """Leave out the prompts that the agent has never been seen to use, since no round could test them."""
    unseen = run.scenario.unseen_prompts()
    return bundle.without(*(prompt for prompt in bundle.of("prompt") if prompt.name in unseen))


def _uncut(search: Search, bundle: Bundle) -> list[Component]:
    """Return the prompts that the shortener may still try, the longest first."""
    left = [prompt for prompt in bundle.of("prompt") if search.shortened.count(prompt.name) < TRIES]
    return sorted(left, key=lambda prompt: -prompt.tokens)


def _about(bundle: Bundle, filled: bool, swapped: bool) -> dict[str, str]:
    """Return the parts of the request that follow from the prompts alone. An empty text is false."""
    texts = bundle.prompts
    found = dict.fromkeys(one for text in texts.values() for _, one in prompts.placeholders(text) if filled)
    flags = {
        "several": len(texts) > 1,
        "blocks": swapped
        and any(style == "tag" for t in texts.values() for style, _ in prompts.placeholders(t)),
        "long": max(map(tokens, texts.values())) > LONG,
        "kept": any(
            re.search(prompts.KEPT, text) or re.match(prompts.FRONT_MATTER, text) for text in texts.values()
        ),
    }
    return {name: "yes" * value for name, value in flags.items()} | {
        "prompts": "\n\n".join(
            f'<prompt name="{name}">\n{text.strip()}\n</prompt>' for name, text in texts.items()
        ),
        "name": "its name" if flags["several"] else next(iter(texts)),
        "placeholders": brief(", ".join(found), 400),
    }


def read_rewrite(reply: str, parent: Bundle, filled: bool = True, columns: Sequence[str] = ()) -> Component:
    """Read the one prompt that a reply changes, or raise ValueError with a cause for the model."""
    texts, reply = parent.prompts, storable(reply).replace("\r\n", "\n")

    def named(given: str) -> str:
        if len(texts) > 1 and given.strip() not in texts:
            raise ValueError(f"it has to name one of the prompts: {', '.join(texts)}")
        return given.strip() if len(texts) > 1 else next(iter(texts))

    written: dict[str, str] = {}
    for given, changes in EDIT.findall(reply):
        for old, new in CHANGE.findall(changes):
            written[named(given)] = _edited(written.get(named(given), texts[named(given)]), old, new)
    if not written:
        blocks = WHOLE.findall(reply) or ([] if "<rewritten" in reply else AS_SHOWN.findall(reply))
        written = {named(given): _unwrapped(text.strip(), texts[named(given)]) for given, text in blocks}
    if not written and len(texts) == 1 and (fenced := FENCED.search(reply)):
        own = set(words_of(texts[named("")]))  # a block with few of them is a line to add, and no prompt
        written = {named(""): fenced[1]} if 2 * len(own & set(words_of(fenced[1]))) >= len(own) else {}
    whole = {
        n: prompts.restored(texts[n], text, filled=filled, columns=columns)
        for n, text in written.items()
        if text.strip()
    }
    if not whole:
        raise ValueError("it did not hold the new text inside the tags that were asked for")
    name = next((name for name, text in whole.items() if text != texts[name]), next(iter(whole)))
    if stray := set(OWN_TAG.findall(whole[name])) - set(OWN_TAG.findall(texts[name])):
        raise ValueError(f"the new text holds the tag {min(stray)}")
    return prompt_component(name, whole[name])


def _unwrapped(text: str, old: str) -> str:
    """Remove a fence or a tag around the whole text, unless the old one began so too."""
    for wrapper in (FENCED, AS_SHOWN):
        if (found := wrapper.fullmatch(text)) and not old.lstrip().startswith(text[:3]):
            text = found.groups()[-1].strip()
    return text


def _edited(text: str, old: str, new: str) -> str:
    old, new = old.strip("\n"), new.strip("\n")
    if not old.strip():
        return f"{text.rstrip()}\n{new}\n"
    if text.count(old) != 1:
        raise ValueError(f"the old text {brief(old)!r} occurs {text.count(old)} times in it, and not once")
    whole_line = not new and f"\n{old}\n" in f"\n{text}"
    return text.replace(old + "\n" * whole_line, new)


def _checked(rules: Rules, new: Component, last_try: bool) -> Component:
    """Return a rewrite that the curator will take. On the last try it loses lines that copy a case."""
    if last_try and rules.against_prompt(new) == QUOTES_A_ROW:
        new = replace(new, text=_without_quotations(rules, rules.parent.prompts[new.name], new.text))
    if fault := rules.against_prompt(new):
        raise ValueError(f"the new {new.name} {fault}")
    return new


def _without_quotations(rules: Rules, old: str, new: str) -> str:
    """Drop the new lines that copy a case. Where one had replaced an old line, that comes back."""
    added, gone, lines = prompts.new_lines(old, new), prompts.new_lines(new, old), []
    for line in new.split("\n"):
        if line in added and rules.quotes_a_row(line):
            lines += [before for before in gone if before.strip() in line][:1] or get_close_matches(
                line, gone, 1
            )
        else:
            lines.append(line)
    return "\n".join(lines)
