"""Flags that several commands share."""

from typing import Annotated

from typer import Option

Gens = Annotated[
    int | None, Option("--iterations", "--gens", "-g", help="Generations. Default: until a cap or a plateau.")
]
MaxRollouts = Annotated[int | None, Option(help="The most attempts on cases, the trial's included.")]
MaxCalls = Annotated[int | None, Option(help="The most calls to models, your agent and your scorer.")]
MaxUsd = Annotated[float | None, Option(help="The most dollars.")]
MaxMinutes = Annotated[float | None, Option(help="The most running time, summed over resumes.")]
Concurrency = Annotated[int | None, Option(help="The most calls between claim and commit. Default: 4.")]
Price = Annotated[
    list[str] | None, Option(metavar="MODEL=IN/OUT", help="A model's dollars per million tokens. Repeatable.")
]
Which = Annotated[str, Option(metavar="served|draft|none|DIGEST", help="Which bundle; none is the baseline.")]
