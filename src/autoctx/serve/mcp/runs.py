"""Tools that start, follow and stop long work."""

from dataclasses import asdict
from typing import Literal

from autoctx.api import errands, nights, permits, reading, replaying
from autoctx.core.errors import InputError
from autoctx.core.run import Generation
from autoctx.core.text import brief
from autoctx.launch.campaign_file import read_campaign
from autoctx.launch.configuration import routes_for
from autoctx.launch.preparation import NO_MODEL
from autoctx.serve.mcp.desk import Count, Desk, Dollars, Generations, reads

LATEST = 20


def _row(generation: Generation) -> dict[str, object]:
    return {k: v for k, v in asdict(generation).items() if k not in ("run_id", "analysis", "evidence")}


class Runs(Desk):
    def start_run(
        self,
        scenario_name: str,
        generations: Generations | None = None,
        max_usd: Dollars | None = None,
        max_calls: Count | None = None,
        max_rollouts: Count | None = None,
    ) -> object:
        """Improve a scenario, and serve the result if a trial confirms it. Returns a job_id at once. It runs
        to a cap or a plateau; generations=0 only tries the draft. Default caps: half of what is left."""
        arguments = {"data": self.runnable(scenario_name), "gens": generations}
        asked = {"max_usd": max_usd, "max_calls": max_calls, "max_rollouts": max_rollouts}
        return self.begin("run", scenario_name, arguments, asked)

    def resume_run(
        self,
        run_id: str,
        generations: Generations | None = None,
        max_usd: Dollars | None = None,
        max_calls: Count | None = None,
        max_rollouts: Count | None = None,
    ) -> object:
        """Go on with a run. generations is the new total; the caps are for what it spends from now on."""
        permits.check_run(self.db, run_id, self.purse.caps)
        asked = {"max_usd": max_usd, "max_calls": max_calls, "max_rollouts": max_rollouts}
        return self.begin("resume", run_id, {"run_id": run_id, "gens": generations}, asked)

    def solve_scenario(self, description: str, generations: Generations = 5) -> object:
        """Write a scenario for a goal in plain language, and improve it. Returns a job_id at once."""
        if not description.strip():
            raise InputError("The description is empty. Say what the agent should get better at.")
        if not routes_for(self.place.settings, []):
            raise InputError(f"Writing a scenario {NO_MODEL}")
        return self.begin("solve", brief(description), {"goal": description, "gens": generations})

    def evaluate_bundle(
        self, scenario_name: str, bundle: Literal["served", "draft", "none"] = "served"
    ) -> object:
        """Score a bundle on the learn cases. It learns nothing. Returns a job_id at once."""
        return self.begin(
            "evaluate", scenario_name, {"scenario": self.runnable(scenario_name), "bundle": bundle}
        )

    def reflect(self, scenario_name: str) -> object:
        """Turn recorded failures into unconfirmed lessons. Returns a job_id at once."""
        return self.begin("reflect", scenario_name, {"scenario": self.known(scenario_name)})

    def start_kernel_study(
        self,
        family: Literal["matmul", "fused", "attention"],
        device: Literal["cuda", "cpu"] = "cuda",
        generations: Generations | None = None,
        max_usd: Dollars | None = None,
    ) -> object:
        """Evolve a kernel: Triton on cuda, PyTorch on cpu. Returns a job_id at once."""
        arguments = {"family": family, "device": device, "gens": generations}
        return self.begin("kernel", f"{family}-{device}", arguments, {"max_usd": max_usd})

    def start_campaign(self, name: str) -> object:
        """Hold a night now of a campaign that a person has scheduled or run. Returns a job_id at once."""
        files = {listed.campaign: listed.file for listed in reversed(nights.listing(self.db))}
        if name not in files:
            raise InputError(f"No campaign {brief(name)!r} is known. They are: {', '.join(files) or 'none'}.")
        campaign, left = read_campaign(self.place, files[name]), self.purse.left(self.place)
        for entrant in campaign.entrants:
            permits.check_scenario(self.db, entrant.name, self.purse.caps, entrant.options)
        asked = {cap: min(own, left.get(cap) or own) for cap, own in vars(campaign.caps).items() if own}
        asked |= {"max_usd": 0.0} if 0 in (campaign.caps.max_usd, left.get("max_usd")) else {}
        return self.begin("campaign", name, {"file": files[name]}, asked)

    @reads
    def campaign_status(self, name: str | None = None) -> object:
        """The morning report of a campaign or a night, as it stands. With no name, a list of the nights."""
        return nights.listing(self.db) if name is None else nights.status(self.db, name)[1]

    @reads
    def job_status(self, job_id: str) -> object:
        """How a job or a run stands, and once it has ended, its result and verdict."""
        return errands.standing(self.db, job_id)

    def stop_job(self, job_id: str) -> object:
        """Ask a job or a run to end once its calls in flight have finished."""
        return errands.stop(self.place, self.db, job_id)

    @reads
    def solve_status(self, job_id: str) -> object:
        """How a solve job stands."""
        return asdict(errands.standing(self.db, job_id)) | {"result": None}

    @reads
    def solve_result(self, job_id: str) -> object:
        """The result of a solve job that has ended: its verdict and best output."""
        found = errands.standing(self.db, job_id)
        if found.result is None:
            raise InputError(f"The job is {found.status}, and has no result. {found.error or ''}".strip())
        return found.result

    @reads
    def list_runs(self) -> object:
        """The latest runs."""
        return reading.all_runs(self.db)[: 5 * LATEST]

    @reads
    def run_status(self, run_id: str) -> object:
        """A run's state, spend and latest generations."""
        if not reading.has_run(self.db, run_id):  # it may be about to begin
            return errands.standing(self.db, run_id)
        found = reading.status(self.db, run_id)
        return asdict(found) | {
            "status": found.run.status,
            "generations": [*map(_row, found.generations[-LATEST:])],
        }

    @reads
    def read_trajectory(self, run_id: str) -> object:
        """A run's scores and changes, a line for each generation."""
        rows = reading.status(self.db, run_id).generations
        return "\n".join(f"- {row.headline}; Elo {row.elo:.0f}" for row in rows) or "No generation has ended."

    @reads
    def run_replay(self, run_id: str, generation: Count, case: Count = 1) -> object:
        """A generation's attempts on learn cases, with the trace and the last frame of one."""
        found = replaying.replay(self.db, run_id, generation, case)
        attempts = [{"input": a.case.input} | asdict(a.outcome) | {"trace": None} for a in found.attempts]
        trace = found.attempts[case - 1].outcome.trace if attempts else ""
        return {
            "generation": _row(found.generation),
            "attempts": attempts,
            "trace": trace,
            "frames": found.frames[-1:],
        }
