"""One cause is behind an incident. Evidence has a price, some of it misleads, and a diagnosis needs proof."""

import random
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoctx.scenarios.episodes.world import EpisodeSpec, Facts, Move, Score, Word, World
from autoctx.scenarios.spec import Part, Share, Text, each_once

FOR_A_GUESS = 0.2
STANDINGS = ("none", "refuted", "untested", "partial", "complete")
NONE, REFUTED, UNTESTED, PARTIAL, COMPLETE = range(len(STANDINGS))


class Evidence(Part):
    name: Word
    price: Share
    normal: Text
    abnormal: Text


class Cause(Part):
    name: Word
    text: Text
    chain: Annotated[list[Word], Field(min_length=1)]
    """The evidence that is abnormal whenever this is the cause."""


class Spec(EpisodeSpec):
    family: Literal["investigation"]
    incident: Text
    evidence: Annotated[list[Evidence], Field(min_length=2, max_length=60)]
    causes: Annotated[list[Cause], Field(min_length=2, max_length=30)]
    red_herrings: Annotated[int, Field(ge=0, le=60)] = 2
    """Evidence that is abnormal by coincidence. A case has fewer where more would prove a second cause."""

    @model_validator(mode="after")
    def _can_be_solved(self) -> Self:
        known = [item.name for item in self.evidence]
        each_once("evidence[].name", known)
        each_once("causes[].name", (cause.name for cause in self.causes))
        for n, cause in enumerate(self.causes, 1):
            each_once(f"causes[{n}].chain[]", cause.chain)
            if unknown := [name for name in cause.chain if name not in known]:
                raise ValueError(f"causes[{n}].chain: {unknown[0]} is not listed under evidence")
            if wider := [c.name for c in self.causes if c is not cause and {*cause.chain} <= {*c.chain}]:
                raise ValueError(f"causes[{n}].chain: {wider[0]} leaves all of it too, so it proves nothing")
        if self.max_steps < (least := 2 * max(len(cause.chain) for cause in self.causes) + 1):
            raise ValueError(f"max_steps must be at least {least}, to inspect and cite the longest chain")
        return self

    def rules(self) -> str:
        return (
            "One cause is behind the incident. All the evidence in its chain is abnormal, so one normal "
            "finding refutes a cause. Other evidence can be abnormal by coincidence, the first alert "
            "included, but never the whole chain of another cause. `inspect` buys a finding, `cite` puts a "
            "finding in your report for good, and `diagnose` ends the episode. A wrong diagnosis earns "
            f"nothing. The right one earns {FOR_A_GUESS:g}, and the rest for the share of its chain that you "
            "cited; each citation from outside the chain cancels one from inside. You then lose, as a share "
            "of that, the prices paid for evidence outside the chain. The fact `theory` says how much of a "
            "cause's chain was found abnormal: untested, partial, complete, or refuted. For evidence it is "
            "the best standing among the causes that would leave it, or none. `cited` is how much of a "
            "chain is in the report, and `price` is high when above the average."
        )

    def world(self, rng: random.Random) -> World:
        cause = rng.choice(self.causes)
        abnormal, rivals = set(cause.chain), [set(c.chain) for c in self.causes if c is not cause]
        others = [item.name for item in self.evidence if item.name not in abnormal]
        for name in rng.sample(others, len(others)):
            if len(abnormal) == len(cause.chain) + self.red_herrings:
                break
            if not any(map((abnormal | {name}).issuperset, rivals)):
                abnormal.add(name)
        return Inquiry(self, cause, abnormal, rng.choice(sorted(abnormal)))


class Inquiry(World):
    def __init__(self, spec: Spec, cause: Cause, abnormal: set[str], alert: str) -> None:
        self.spec, self.cause, self.abnormal, self.alert = spec, cause, abnormal, alert
        self.evidence = {item.name: item for item in spec.evidence}
        self.usual_price = sum(item.price for item in spec.evidence) / len(spec.evidence)
        self.found = {alert: True}
        self.cited: list[str] = []
        self.diagnosis = ""

    def _finding(self, name: str) -> str:
        item = self.evidence[name]
        return f"Abnormal. {item.abnormal}" if self.found[name] else f"Normal. {item.normal}"

    def describe(self) -> str:
        lines = [self.spec.incident, f"The first alert came from {self.alert}.", "Possible causes:"]
        lines += [f"- {c.name}: {c.text} Its chain: {', '.join(c.chain)}." for c in self.spec.causes]
        lines.append("Evidence:")
        for name, item in self.evidence.items():
            state = self._finding(name) if name in self.found else f"Not inspected. Price {item.price:g}."
            lines.append(f"- {name}: {state}")
        return "\n".join([*lines, f"Cited: {', '.join(self.cited) or 'nothing'}."])

    def facts(self) -> Facts:
        return {}

    def _standing(self, cause: Cause) -> int:
        found = [self.found[name] for name in cause.chain if name in self.found]
        if not all(found):
            return REFUTED
        return COMPLETE if len(found) == len(cause.chain) else PARTIAL if found else UNTESTED

    def moves(self) -> list[Move]:
        best, moves = dict.fromkeys(self.evidence, NONE), []
        for cause in self.spec.causes:
            standing, cited = self._standing(cause), 0
            for name in cause.chain:
                cited += name in self.cited
                if standing > best[name]:
                    best[name] = standing
            share = "all" if cited == len(cause.chain) else "some" if cited else "none"
            moves.append(Move("diagnose", cause.name, {"theory": STANDINGS[standing], "cited": share}))
        for name, item in self.evidence.items():
            theory = STANDINGS[best[name]]
            if name not in self.found:
                price = "high" if item.price > self.usual_price + 1e-9 else "low"
                moves.append(Move("inspect", name, {"theory": theory, "price": price}))
            elif name not in self.cited:
                finding = "abnormal" if self.found[name] else "normal"
                moves.append(Move("cite", name, {"theory": theory, "finding": finding}))
        return moves

    def act(self, move: Move, text: str) -> str:
        if move.verb == "inspect":
            self.found[move.target] = move.target in self.abnormal
            return self._finding(move.target)
        if move.verb == "cite":
            self.cited.append(move.target)
            return "It is in the report."
        self.diagnosis, self.over = move.target, True
        return "The report is filed."

    def score(self) -> Score:
        chain, right = self.cause.chain, self.diagnosis == self.cause.name
        missing = [name for name in chain if name not in self.cited]
        stray = [name for name in self.cited if name not in chain]
        extra = [name for name in self.found if name not in chain and name != self.alert]
        spent = sum(self.evidence[name].price for name in extra)
        support = max(0.0, 1 - (len(missing) + len(stray)) / len(chain)) if right else 0.0
        thrift = max(0.0, 1 - spent)
        lines = [f"The cause was {self.cause.name}, and you named {self.diagnosis or 'none'}."]
        if named := next((c for c in self.spec.causes if c.name == self.diagnosis and not right), None):
            if self._standing(named) == REFUTED:
                lines.append("A normal finding had already refuted that.")
            else:
                unseen = ", ".join(name for name in named.chain if name not in self.found)
                lines.append(f"You diagnosed before inspecting the rest of its chain ({unseen}).")
        if right and missing:
            lines.append(f"The report does not prove it: you did not cite {', '.join(missing)}.")
        if stray:
            lines.append(f"You cited {', '.join(stray)}, which had nothing to do with the cause.")
        if extra:
            lines.append(f"Evidence outside the chain cost {spent:.2f} ({', '.join(extra)}).")
        value = right * (FOR_A_GUESS + (1 - FOR_A_GUESS) * support) * thrift
        dimensions = {"diagnosis": float(right), "support": support, "thrift": thrift}
        return Score(value, " ".join(lines), dimensions)
