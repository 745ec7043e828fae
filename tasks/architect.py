"""The architect, every few generations, changes the pipeline."""

from autoctx.knowledge.forms import PipelineChange
from autoctx.knowledge.pipeline import Pipeline
from autoctx.store import generations
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.translator import read


@step("architect")
def architect(session: Session, number: int) -> Pipeline:
    pipeline, names = session.search.pipeline, session.proposers
    change = None
    if "architect" in session.config.routes:
        past = generations.of_run(session.db, session.run_id, last=20)
        sections = {
            "proposers": [
                f"- {n}: won {pipeline.record(n).wins}, lost {pipeline.record(n).losses}" for n in names
            ],
            "pipeline": [pipeline.describe(names)],
            "history": [f"- {g.proposer}: {g.change}: {g.reason}" for g in reversed(past) if g.child],
        }
        change = read(
            session, number, PipelineChange, consult(session, number, "architect", PipelineChange, sections)
        )
    change = change or PipelineChange(bench=[], failures_read=None)
    return pipeline.revised(names, number, change.bench, change.failures_read)
