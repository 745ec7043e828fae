"""Each family's speed against its baseline, before and after a study, on shapes that the search never saw.

python benchmarks/kernel_speed.py [--device cuda] [--family matmul] [--gens 20] [--shapes 36]
"""

import argparse
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean
from typing import get_args

import autoctx
from autoctx.core import options
from autoctx.core.codec import seeded
from autoctx.scenarios.kernels import shapes
from autoctx.scenarios.kernels.study import starting_kernel

DTYPES, FAMILIES = get_args(options.Dtype), get_args(options.Family)
COLUMNS = ["All", "float32", *(f"16 bits, {kind}" for kind in shapes.STUDIED), "Slowest shape"]


def row(family, name, found):
    if not found.correct:
        return f"| `{family}` | {name} | {found.reason} |"
    groups = {column: [] for column in COLUMNS[1:-1]}
    for case, kind in zip(found.cases, cycle(shapes.STUDIED)):  # the order in which they are drawn
        groups["float32" if case.shape.endswith("float32") else f"16 bits, {kind}"].append(case.speedup)
    means = [found.speedup, *map(geometric_mean, groups.values()), min(map(min, groups.values()))]
    return f"| `{family}` | {name} | {' | '.join(f'{mean:.2f}' for mean in means)} |"


def main(device, families, gens, number):
    print(f"| Family | Kernel | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 2)}|")
    for family in families or FAMILIES:
        fresh = shapes.draw(family, device, DTYPES, number, seeded("benchmark"))
        with tempfile.TemporaryDirectory() as folder:
            where = {"device": device, "workspace": folder}
            Path(folder, "start.py").write_text(starting_kernel(family, device))
            found = autoctx.kernel_bench("start.py", family, shape=fresh, **where)
            print(row(family, "starting", found), flush=True)
            if gens and autoctx.kernel_study(family, gens=gens, transfer=False, seed=0, **where).promoted:
                winner = f"knowledge/{family}-{device}/kernel.py"
                print(row(family, "promoted", autoctx.kernel_bench(winner, family, shape=fresh, **where)))
    print(f"\nOn {found.hardware}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=get_args(options.Device), default="cuda")
    parser.add_argument("--family", choices=FAMILIES, action="append", dest="families", help="repeatable")
    parser.add_argument("--gens", type=int, default=20)
    parser.add_argument("--shapes", type=int, default=36, dest="number", help="at least 9")
    main(**vars(parser.parse_args()))
