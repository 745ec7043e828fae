"""A judge at work: samples, the one retry, and the feedback that a revision aims at."""

from dataclasses import dataclass, replace
from statistics import fmean

from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.hashing import digest
from autoctx.core.route import Route
from autoctx.core.rubric import Panel, Rubric
from autoctx.core.text import brief
from autoctx.ledger.models import CUT_OFF, Models
from autoctx.scenarios.data.scorers import Grade
from autoctx.scenarios.judge import prompt
from autoctx.scenarios.judge.reading import Reading, read


@dataclass(frozen=True)
class Opinion:
    reasoning: str
    dimensions: dict[str, float]
    samples: list[float]

    @property
    def score(self) -> float:
        return round(fmean(self.samples), 9)

    def grade(self) -> Grade:
        weakest = min(self.dimensions.items(), key=lambda item: item[1], default=("", 1.0))
        aim = f"Weakest: {weakest[0]} ({weakest[1]:.2f}). " if weakest[1] < 1 else ""
        return Grade(self.score, (aim + self.reasoning).strip(), self.dimensions)


def _identity(route: Route) -> tuple[object, ...]:
    return route.provider, route.base_url, route.model, route.constrained, route.max_output_tokens


@dataclass(frozen=True)
class Judge:
    panel: Panel
    rubric: Rubric
    task: str

    @property
    def identity(self) -> str:
        """Covers the wording of the prompt too, since that moves scores as much as the rubric does."""
        route = self.panel.judge
        asked = prompt.request(route, self.rubric, self.task, Case(""), "", 0, retry=False)
        weights = [dimension.weight for dimension in self.rubric.dimensions]
        return digest(_identity(route), self.panel.samples, asked.messages, weights)

    @property
    def second(self) -> "Judge | None":
        return replace(self, panel=Panel(self.panel.second)) if self.panel.second else None

    def opinion(self, case: Case, output: str, models: Models) -> Opinion:
        """Raises CallError when no sample gave a grade."""
        readings, fault = [], CallError("was not asked")
        for sample in range(self.panel.samples):
            try:
                readings.append(self.reading(case, output, models, sample))
            except CallError as error:
                fault = error
        if not readings:
            raise fault
        names = dict.fromkeys(name for reading in readings for name in reading.dimensions)
        means = {n: round(fmean(r.dimensions[n] for r in readings if n in r.dimensions), 9) for n in names}
        return Opinion(readings[0].reasoning, means, [reading.score for reading in readings])

    def reading(self, case: Case, output: str, models: Models, sample: int = 0) -> Reading:
        route, said = self.panel.judge, ""
        for retry in (False, True):
            request = prompt.request(route, self.rubric, self.task, case, output, sample, retry=retry)
            try:
                reply = models.ask(
                    route, request, digest("judge", _identity(route), request.messages, sample)
                )
            except CallError as error:
                raise CallError(f"failed: {error}", billed=False) from error
            judged = f"{output}\n{case.input}"
            if not reply.cut_off and (found := read(reply.text, judged, self.rubric.dimensions)):
                return replace(found, reasoning=found.reasoning or said)
            said = said or brief(reply.text, 600)
        why = CUT_OFF if reply.cut_off else f"it said {brief(reply.text, 120)!r}"
        raise CallError(f"gave no grade that could be read, even when asked again: {why}")
