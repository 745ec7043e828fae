"""How often a student's route is confirmed, and how often wrongly, on simulated rows.

    python benchmarks/distil_trial.py [REPEATS]

Each repeat draws held-out cases, sets a route on them, and plays the real test on fresh pairs. The route is
either the widest that keeps level, at the usual stakes, or the one that is sized for its trial. Then the
sized trial's own aim meets pairs on which the route is worse by exactly the margin.
"""

import math
import random
import sys
from statistics import fmean

from autoctx.core.case import Case
from autoctx.core.verdict import Aim, Pair, Rule
from autoctx.gates import power, promotion, routing
from autoctx.gates.budget import Design
from autoctx.gates.routing import Observed

HELD_OUT, PAIRS, LEVEL, MARGIN = 72, 226, 0.0125, 0.05
TRIALS, NULL_TRIALS = 5, 50
STUDENTS = {
    "Errs where it is unsure": (0.88, 5.0),
    "The same, but weaker": (0.82, 4.0),
    "The same, but stronger": (0.92, 6.0),
    "Errs anywhere": (0.88, 0.1),
}
"""Each one's score, and how steeply its errors fall with its confidence. The teacher scores 0.87."""


def drawn(number, score, steepness, rng):
    """The teacher fails on half of the student's errors, and its others lean to the hard rows too."""
    cases = []
    for _ in range(number):
        rank = rng.random()
        wrong = rng.random() < (1 - score) * steepness * math.exp(-steepness * rank) / -math.expm1(-steepness)
        others = (0.13 - (1 - score) / 2) / score * (1.5 - rank)
        teacher = rng.random() >= (0.5 if wrong else others)
        cases.append(Observed(0.3 + 0.69 * rank, float(not wrong), float(teacher), 1.0))
    return cases


def promoted(differences, aim):
    pairs = [Pair("", float(d < 0), float(d > 0)) for d in differences]
    return promotion.decide(pairs, Rule(PAIRS, LEVEL, aim, margin=MARGIN)) == "promoted"


def played(route, aim, student, rng):
    """Whether it is confirmed, the share that it answers, and its lead, in each of several trials."""
    found = []
    for _ in range(TRIALS):
        cases = drawn(PAIRS, *student, rng)
        local = [route.stands(one.probability) for one in cases]
        leads = [(one.student - one.teacher) * ours for one, ours in zip(cases, local, strict=True)]
        found.append((bool(aim) and promoted(leads, aim), fmean(local), fmean(leads)))
    return found


def describe(trials, repeats):
    won = [(share, lead) for confirmed, share, lead in trials if confirmed]
    share = f"{fmean(share for share, _ in won):.0%}" if won else "-"
    return f"{len(won) / (repeats * TRIALS):.0%} | {share}"


def main(repeats=100):
    rng, repeats = random.Random(0), int(repeats)
    room = routing.Room(Design([[Case(str(n))] for n in range(PAIRS)], LEVEL, []), PAIRS, MARGIN)
    aims = []
    print("| Student | Widest: confirmed | Local | Sized: confirmed | Local | Trials held | Forecast | Won |")
    for name, student in STUDENTS.items():
        widest, sized, opened = [], [], []
        for _ in range(repeats):
            seen = drawn(HELD_OUT, *student, rng)
            if not (routes := routing.level_routes("", seen, MARGIN)):
                continue
            route, forecast = routing.sized(routes, seen, room)
            widest += played(routes[0], Aim(PAIRS), student, rng)
            if forecast.chance >= power.WORTH_A_LOOK:
                sized += played(route, forecast.aim, student, rng)
                opened.append(forecast.chance)
                aims.append(forecast.aim)
        held = f"{len(opened) / repeats:.0%} | {fmean(opened):.0%} | {fmean(t[0] for t in sized):.0%}"
        print(f"| {name} | {describe(widest, repeats)} | {describe(sized, repeats)} | {held} |", flush=True)
    for won in (0.0, 0.01, 0.05):
        shares = won, won + MARGIN, 1 - 2 * won - MARGIN
        tried = [
            promoted(rng.choices([1, -1, 0], shares, k=PAIRS), aim)
            for aim in aims
            for _ in range(NULL_TRIALS)
        ]
        print(
            f"Wins {won:.0%}, loses {won + MARGIN:.0%}: promoted {fmean(tried):.2%} of {len(tried):,} times"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
