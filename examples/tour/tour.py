"""Finds a short round trip through 120 random towns, with a fixed number of tries.

autoctx evolve tour.py --command 'python3 tour.py {seed}' --metric length --minimize --gens 20
"""

import math
import random
import sys

TOWNS, TRIES = 120, 40_000

# EVOLVE-START
FIRST_HEAT = 1.0
LAST_HEAT = 0.1


def search(towns, rng):
    """Simulated annealing. A move reverses one stretch of the trip."""
    order = list(range(len(towns)))
    for step in range(TRIES):
        heat = FIRST_HEAT * (LAST_HEAT / FIRST_HEAT) ** (step / TRIES)
        i, j = sorted(rng.sample(range(1, len(towns)), 2))
        a, b, c, d = (towns[order[n % len(towns)]] for n in (i - 1, i, j, j + 1))
        longer = math.dist(a, c) + math.dist(b, d) - math.dist(a, b) - math.dist(c, d)
        if longer < 0 or rng.random() < math.exp(-longer / heat):
            order[i : j + 1] = reversed(order[i : j + 1])
    return order


# EVOLVE-END


def main(seed):
    rng = random.Random(seed)
    towns = tuple((rng.random(), rng.random()) for _ in range(TOWNS))
    order = list(search(towns, rng))
    if sorted(order) != list(range(TOWNS)):
        sys.exit("the trip must visit each town once")
    print(f"length: {sum(math.dist(towns[order[n - 1]], towns[order[n]]) for n in range(TOWNS)):.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
