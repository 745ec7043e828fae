"""Tools for what a scenario has learned, and for adding to it."""

from autoctx.api import discovery, exporting, feedback, loading, notebook, recording, serving
from autoctx.core.bundle import Bundle
from autoctx.core.context import Context
from autoctx.packages.package import hints_of
from autoctx.retrieval.query import Query
from autoctx.serve.mcp.desk import Count, Desk, Share, reads


class Knowledge(Desk):
    @reads
    def get_context(
        self,
        scenario_name: str,
        query: str = "",
        files: list[str] | None = None,
        topic: str | None = None,
        entry: str | None = None,
        draft: bool = False,
    ) -> object:
        """The context to read before a task. Give the task's input as query, and the files at hand. topic or
        entry opens one that the context points to. draft includes what no trial has confirmed."""
        served = self._bundle(scenario_name, "served")
        bundle, asked = (
            self._bundle(scenario_name, "draft") if draft else served,
            Query.read(query, files or ()),
        )
        found = loading.context_of(bundle, asked, topic, entry)
        notes = [loading.NO_QUERY] * loading.lacks_query(bundle, asked, topic, entry)
        notes += [loading.HAS_TOOLS] * bool(bundle.of("program"))
        return {
            "context": str(found),
            "digest": found.digest,
            "unconfirmed": bundle != served,
            "notes": notes,
        }

    @reads
    def read_playbook(self, scenario_name: str) -> object:
        """A scenario's playbook, as Markdown: what is served, what worked and what failed."""
        return notebook.playbook(self.place, self.db, self.known(scenario_name))

    @reads
    def read_hints(self, scenario_name: str) -> object:
        """The served hints."""
        return hints_of(self._bundle(scenario_name, "served"))

    @reads
    def read_tools(self, scenario_name: str) -> object:
        """The code of the served tools, which the architect wrote."""
        tools = self._bundle(scenario_name, "served").of("program")
        return "\n\n\n".join(f"# {tool.id}\n{tool.text}" for tool in tools)

    @reads
    def read_skills(self, scenario_name: str) -> object:
        """The served lessons, rules and skills."""
        return str(
            Context(
                Bundle(tuple(self._bundle(scenario_name, "served").of("lesson", "rule", "tool", "skill")))
            )
        )

    @reads
    def read_analysis(self, scenario_name: str, generation: Count) -> object:
        """The analyst's findings in that generation, of the latest run that reached it."""
        return notebook.analysis(self.db, self.known(scenario_name), generation)

    @reads
    def evidence_list(self, scenario_name: str) -> object:
        """Why the served bundle is served, and the evidence for each of its entries."""
        bundle = self._bundle(scenario_name, "served")
        found = exporting.package_of(self.place, self.db, scenario_name, bundle).evidence
        texts = {component.id: component.text for component in bundle.components}
        entries = [
            {"id": entry, "text": texts[entry], "facts": facts} for entry, facts in found.entries.items()
        ]
        return found.model_dump(mode="json") | {"entries": entries}

    @reads
    def get_verdicts(self, scenario_name: str) -> object:
        """Each trial's verdict with its interval, and what has been served."""
        found = serving.history(self.db, self.known(scenario_name))
        return {"standing": found.standing} | vars(found)

    @reads
    def search_strategies(self, query: str, top_k: Count = 5) -> object:
        """Search the scenarios that have learned something, by their tasks and lessons."""
        return [found for found in discovery.discover(self.place, self.db, query) if found.learned][:top_k]

    @reads
    def list_solved(self) -> object:
        """The scenarios that serve more than their baseline."""
        return [found for found in discovery.discover(self.place, self.db) if found.learned]

    def record_outcome(
        self,
        scenario_name: str,
        input: str,
        output: str,
        outcome: Share,
        expected: str | None = None,
        feedback: str = "",
    ) -> object:
        """Record a finished task, from 0 (failed) to 1, so that reflection can learn from it. A new name
        begins a new memory."""
        return recording.record(
            scenario_name, input, output, outcome, expected=expected, feedback=feedback, workspace=self.root
        )

    def add_hint(self, scenario_name: str, text: str) -> object:
        """Add advice to a scenario's draft. It is served only once a trial confirms it."""
        return feedback.add_hint(self.place, self.db, self.known(scenario_name), text)

    def record_feedback(
        self,
        scenario_name: str,
        agent_output: str,
        human_score: Share | None = None,
        human_notes: str = "",
        generation_id: str | None = None,
    ) -> object:
        """Keep a person's score and notes on an output. With a score, reflection learns from it."""
        said = agent_output, human_score, human_notes, generation_id
        return notebook.add_feedback(self.place, self.known(scenario_name), *said)

    @reads
    def get_feedback(self, scenario_name: str, limit: Count = 10) -> object:
        """The latest feedback on a scenario's outputs."""
        return notebook.latest_feedback(self.db, self.known(scenario_name), limit)

    def _bundle(self, name: str, which: str) -> Bundle:
        return serving.bundle_of(self.place, self.db, self.known(name), which)
