"""Tools for judged tasks, and their queue."""

from typing import Annotated

from pydantic import Field

from autoctx.api import errands, judged_tasks, judging, queueing
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.scenarios.spec import validated
from autoctx.serve.mcp.desk import Count, Desk, Share, reads

Priority = Annotated[int, Field(ge=-(10**9), le=10**9)]


class Judged(Desk):
    def create_agent_task(
        self,
        name: str,
        task_prompt: str,
        rubric: str,
        reference_context: str | None = None,
        required_concepts: list[str] | None = None,
        generations: Count | None = None,
        max_rounds: Count | None = None,
        quality_threshold: Share | None = None,
        revision_prompt: str | None = None,
    ) -> object:
        """Save a task that a judge scores by a rubric. generations is another name for max_rounds."""
        values = {
            "task_prompt": task_prompt,
            "judge_rubric": rubric,
            "reference_context": reference_context,
            "required_concepts": required_concepts,
            "max_rounds": max_rounds or generations,
            "quality_threshold": quality_threshold,
            "revision_prompt": revision_prompt,
        }
        return judged_tasks.create(self.place, name, values)

    @reads
    def list_agent_tasks(self) -> object:
        """The judged tasks that are saved in this workspace."""
        return judged_tasks.listing(self.place, self.db)

    @reads
    def get_agent_task(self, name: str) -> object:
        """A judged task's prompt, rubric and settings."""
        return judged_tasks.shown(name, self._spec(name))

    def delete_agent_task(self, name: str) -> object:
        """Move a task's spec aside. Its runs and what it serves stay."""
        return {"name": name, "moved_to": judged_tasks.remove(self.place, self.db, self.known(name))}

    def evaluate_output(self, task_name: str, output: str, input: str | None = None) -> object:
        """Have the judge score an output. input is what it answers, where the task has several cases."""
        spec = self._spec(task_name)
        with self.purse.spending(self.place) as caps:
            return judging.judge(input, output, spec, workspace=self.root, **caps)

    def generate_output(self, task_name: str, input: str | None = None) -> object:
        """Have the task's agent write one output, with the served context, and the judge score it."""
        name = self.runnable(task_name)
        with self.purse.spending(self.place) as caps:
            return judged_tasks.generate(name, input, workspace=self.root, **caps)

    @reads
    def get_best_output(self, task_name: str) -> object:
        """The best output that a run of this task has produced."""
        return judged_tasks.best_output(self.db, self.known(task_name))

    def run_improvement_loop(
        self,
        scenario_name: str,
        initial_output: str,
        max_rounds: Count | None = None,
        quality_threshold: Share | None = None,
        reference_context: str | None = None,
        required_concepts: list[str] | None = None,
    ) -> object:
        """Revise an output against a task's rubric until it meets the threshold. Returns a job_id at once."""
        changes = {
            "max_rounds": max_rounds,
            "quality_threshold": quality_threshold,
            "reference_context": reference_context,
            "required_concepts": required_concepts,
        }
        values = self._spec(scenario_name).model_dump(exclude={"cases"})
        spec = validated(TaskSpec, values | {k: v for k, v in changes.items() if v is not None}, "The task")
        arguments = {"task_prompt": None, "output": initial_output, "rubric": spec.model_dump()}
        return self.begin("revise", scenario_name, arguments)

    def queue_improvement_run(
        self, task_name: str, initial_output: str | None = None, priority: Priority = 0
    ) -> object:
        """Queue a run of a task, or a revision of one output, for `autoctx up`. Higher goes first."""
        options = {"output": initial_output} if initial_output else {}
        task_id = self.purse.queue(self.place, self.runnable(task_name), priority, options)
        return {"task_id": task_id} | vars(errands.standing(self.db, task_id))

    @reads
    def get_queue_status(self) -> object:
        """The queue in the order of its turns."""
        jobs = queueing.status(self.db)
        return {"pending_count": sum(job.status == "waiting" for job in jobs), "jobs": jobs}

    @reads
    def get_task_result(self, task_id: str) -> object:
        """How a queued run stands, and its result."""
        return errands.standing(self.db, task_id)

    def _spec(self, name: str) -> TaskSpec:
        return judged_tasks.spec_of(self.place, self.db, self.known(name, runnable=True))
