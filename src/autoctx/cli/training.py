"""export-training-data, train and models."""

from typing import Any

from click import command, option

from autoctx.cli import flags, running
from autoctx.cli.output import progress, show
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace


@command("export-training-data")
@option("--scenario", "-s")
@option("--run-id", help="Only this run's records.")
@option("--all-runs", is_flag=True, help="Those of all runs, which is the default.")
@option("--output", "-o", required=True, metavar="FILE", help="Ends in .jsonl or .parquet.")
@option("--kept-only", is_flag=True, help="Only from drafts that the draft gate kept.")
@option(
    "--format", default="records", metavar="records|chat", help="chat gives messages, for other trainers."
)
@option(
    "--label", metavar="FILE", help="Inputs for the served teacher to answer. They are marked model-labelled."
)
@flags.limits
@flags.price
@flags.as_json
def export_training_data(all_runs: bool, as_json: bool, **options: Any) -> None:
    """Write what a scenario has learned as training data. Sealed cases never leave."""
    if all_runs and options["run_id"]:
        raise InputError("Give either --run-id or --all-runs.")
    from autoctx.api import training_data

    with progress() as listener:
        found = training_data.export_training_data(on_event=listener, **options)
    show(as_json, found, found.lines())


@command()
@option("--scenario", "-s", required=True, help="Its served bundle is the teacher.")
@option("--data", metavar="FILE", help="Training records. Default: those of the scenario's runs.")
@option("--backend", metavar="torch|cuda|mlx", help="Default: torch, on the CPU or Apple's GPU.")
@option("--base-model", metavar="NAME|FOLDER", help="A pretrained model for LoRA. Default: from scratch.")
@option(
    "--time-budget", type=float, metavar="SECONDS", help="For all training and experiments. Default: 300."
)
@option("--recipe", metavar="FILE", help="The recipe to start from, as TOML.")
@option("--gens", "-g", type=int, help="The most experiments on the recipe. Default: as many as fit.")
@option("--route/--no-route", default=None, help="Without it, the student is only trained.")
@option("--run-id", help="A name for this run.")
@option("--seed", type=int, help="Seeds the weights, the order of the examples and the search.")
@flags.limits
@flags.price
@flags.as_json
def train(as_json: bool, **options: Any) -> None:
    """Train a local student, and route to it if a trial finds the pair cheaper and no worse."""
    from autoctx.api import training

    with progress() as listener:
        result = training.train(on_event=listener, **options)
    running.finish(result, as_json)


@command()
@option("--scenario", "-s", help="Only this scenario's.")
@flags.as_json
def models(scenario: str | None, as_json: bool) -> None:
    """List the students: lineage, score, the share served locally, the saving and any drift."""
    from autoctx.api import reading, students

    place = Workspace()
    found = students.models(place, reading.database(place), scenario)
    lines = [line for model in found for line in model.lines()]
    show(as_json, {"models": found}, lines or ["There are no students yet. `autoctx train` makes one."])
