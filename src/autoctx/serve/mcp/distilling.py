"""Tools for training a student."""

import re
from typing import Annotated

from pydantic import Field

from autoctx.api import artifacts, errands, students
from autoctx.core.errors import InputError
from autoctx.core.recipe import Backend
from autoctx.scenarios.spec import Part, validated
from autoctx.serve.mcp.desk import Desk, Generations, Object, reads

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Training(Part):
    """The flags of `train` that name no file."""

    backend: Backend | None = None
    base_model: str | None = None
    time_budget: Annotated[float, Field(ge=1, le=86_400)] | None = None
    gens: Generations | None = None
    seed: Generations | None = None


class Distilling(Desk):
    def trigger_distillation(
        self,
        scenario: str,
        source_artifact_ids: list[str] | None = None,
        training_config: Object | None = None,
    ) -> object:
        """Train a local student on the scenario's records; a trial decides on serving it. training_config:
        backend, base_model (on the hub), time_budget (seconds), gens, seed. Returns a job_id at once."""
        name, config = self.runnable(scenario), validated(Training, training_config or {}, "training_config")
        if config.base_model and not HUB_NAME.fullmatch(config.base_model):
            raise InputError(
                "base_model must be a name on the hub, as in sentence-transformers/all-MiniLM-L6-v2."
            )
        for source in (artifacts.fetch(self.db, artifact_id) for artifact_id in source_artifact_ids or ()):
            if (source.scenario, source.origin) != (name, "served"):
                raise InputError(
                    f"A student learns from what {name} serves, and {source.id} is not part of that."
                )
        return self.begin("train", name, {"scenario": name} | config.model_dump(exclude_none=True))

    @reads
    def distill_status(self, scenario: str | None = None) -> object:
        """The training jobs, and each student with its score, saving and verdict."""
        db = self.db
        jobs = [vars(job) | {"result": None} for job in errands.standings(db, "train", scenario)]
        return {
            "jobs": jobs,
            "students": [model.lines() for model in students.models(self.place, db, scenario)],
        }

    @reads
    def get_distill_job(self, job_id: str) -> object:
        """How a training job stands, and its result."""
        return errands.standing(self.db, job_id)
