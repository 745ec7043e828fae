"""Tools for packages, skills and artifacts. They pass as values: no tool reads or writes a path."""

import json

from autoctx.api import artifacts, discovery, exporting, importing, judged_tasks
from autoctx.api.importing import Conflict
from autoctx.core.errors import InputError
from autoctx.packages import skill
from autoctx.serve.mcp.desk import Desk, Object, reads


class Exchange(Desk):
    @reads
    def export_package(self, scenario_name: str, draft: bool = False) -> object:
        """What a scenario serves, or its draft, as a package that another workspace can import."""
        done = exporting.export(self.known(scenario_name), draft=draft, workspace=self.root)
        return json.loads(done.package.to_json())

    def import_package(self, package_data: Object, conflict_policy: Conflict = "merge") -> object:
        """Scan a package and take it into the draft. It is served only once a trial confirms it."""
        return importing.import_package(package_data, conflict=conflict_policy, workspace=self.root)

    @reads
    def export_skill(self, scenario_name: str) -> object:
        """What a scenario serves, as an Agent Skill: SKILL.md and the files to save beside it."""
        done = exporting.export(self.known(scenario_name), workspace=self.root)
        name = skill.slug(scenario_name)
        files = skill.texts(done.package, name)
        page = {"skill_markdown": files.pop(skill.PAGE), "suggested_filename": f"{name}/{skill.PAGE}"}
        return {"scenario_name": scenario_name, **page, "files": files, "warnings": done.warnings}

    @reads
    def export_agent_task_skill(self, task_name: str) -> object:
        """A judged task as an Agent Skill, with its rubric."""
        judged_tasks.spec_of(self.place, self.db, self.known(task_name))
        return self.export_skill(task_name)

    def publish_artifact(self, artifact_data: Object) -> object:
        """Keep an artifact for others: artifact_type (harness, policy, distilled_model), name, scenario and
        source_code. It joins no draft."""
        return artifacts.publish(self.place, artifact_data).model_dump(exclude={"source_code"})

    @reads
    def fetch_artifact(self, artifact_id: str) -> object:
        """One artifact, whole."""
        return artifacts.fetch(self.db, artifact_id).model_dump()

    @reads
    def list_artifacts(
        self, scenario: str | None = None, artifact_type: artifacts.Type | None = None
    ) -> object:
        """Published artifacts, and the served strategies, kernels, tools and students."""
        found = (a for a in artifacts.listing(self.db, scenario) if artifact_type in (None, a.artifact_type))
        return [a.model_dump(include={"id", "artifact_type", "name", "scenario", "origin"}) for a in found]

    @reads
    def skill_discover(self, query: str | None = None) -> object:
        """The scenarios, or those that suit a query, with what each has learned."""
        return discovery.discover(self.place, self.db, query)

    @reads
    def skill_select(self, description: str) -> object:
        """The scenario that best suits a task, and the next best."""
        found = discovery.discover(self.place, self.db, description) if description.strip() else []
        if not found:
            raise InputError(
                "No scenario shares a word with that description. solve_scenario writes a new one."
            )
        return vars(found[0]) | {"alternatives": [other.scenario_name for other in found[1:4]]}
