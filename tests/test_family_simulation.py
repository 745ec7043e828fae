import re

import pytest
from episodes import built_in, score, scripted, source, spec_from, table

from autoctx.scenarios.episodes import scenario
from autoctx.scenarios.episodes.world import play
from autoctx.scenarios.spec import to_yaml
from autoctx_runtime.errors import InputError

SPEC = built_in("simulation")
NAIVE = ["open_traffic", "start_app when app=down", "start_database when database=down"]
NAIVE += ["drain when app=down and traffic=live"]
GOOD = table(*NAIVE, "roll_back when release=bad", "free_disk when disk=full")
KILN = """
family: simulation
start: {door: open, heat: cold, pot: raw}
goal: {pot: fired}
actions:
  - {name: close, text: Close the door., sets: {door: shut}}
  - {name: light, text: Light the kiln., needs: {door: shut}, sets: {heat: hot}}
  - {name: fire, text: Fire the pot., needs: {heat: hot, pot: raw}, sets: {pot: fired}}
  - {name: quench, text: Pour water on it., sets: {pot: cracked}}
faults:
  - {text: A gust blew the flame out., chance: 1, when: {heat: hot}, sets: {heat: cold}}
"""


def kiln(*replies, text=KILN):
    spec = spec_from(text)
    return play(spec, spec.cases(0)[0], scripted(*replies))


def test_a_policy_that_recovers_beats_one_that_knows_only_the_usual_way():
    assert score(SPEC, GOOD) > 0.9
    assert score(SPEC, table(*NAIVE)) < 0.4


@pytest.mark.long
def test_mindless_policies_earn_little_and_the_search_does_better():
    assert max(scenario.mindless(SPEC, SPEC.cases(7)[:100]).values()) < 0.3
    assert scenario.fault(SPEC) is None


def test_a_fault_strikes_once_and_recovering_from_it_earns_full_marks():
    outcome = kiln("close", "light", "light", "fire")
    assert outcome.score == 1
    assert outcome.trace.count("A gust blew the flame out.") == 1


def test_an_action_without_its_precondition_is_refused_and_costs():
    outcome = kiln("light", "close", "light", "light", "fire")
    assert outcome.score == pytest.approx(0.2 + 0.8 * 4 / 5)
    assert "`light` was refused: it needs door=shut first." in outcome.feedback
    assert outcome.dimensions["preconditions"] == pytest.approx(4 / 5)


def test_recovery_counts_even_short_of_the_goal_and_the_slowest_arrival_counts_more():
    ignored, mended = kiln("close", "light", "fire"), kiln("close", "light", "light")
    assert (ignored.dimensions["recovery"], mended.dimensions["recovery"]) == (0, 1)
    assert "You did not recover from this fault: A gust" in ignored.feedback
    assert ignored.score < mended.score < kiln(*["close"] * 17, "light", "light", "fire").score


def test_a_dead_end_earns_nothing_and_is_named():
    outcome = kiln("close", "quench", "light", "light", "fire")
    assert outcome.score == 0
    assert "`quench` put the goal out of reach" in outcome.feedback


def test_one_fault_can_set_off_another_that_is_listed_before_it():
    draught = "faults:\n  - {text: It blew open., chance: 1, when: {door: ajar}, sets: {door: open}}\n"
    text = KILN.replace("faults:\n", draught).replace("sets: {heat: cold}", "sets: {heat: cold, door: ajar}")
    outcome = kiln("close", "light", "close", "light", "fire", text=text)
    assert outcome.score == 1
    assert "It blew open." in outcome.trace


def test_the_rules_keep_back_the_faults_and_the_spec_can_be_written_out():
    assert not any(fault.text in SPEC.rules() for fault in SPEC.faults)
    assert spec_from(to_yaml(SPEC)) == SPEC


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("name: reboot", "name: drain", "actions[3].name: drain is given twice"),
        ("needs: {disk: ok}", "needs: {disc: ok}", "actions[6].needs: disc is not in start"),
        ("needs: {disk: ok}", "needs: {disk: new}", "actions[6].needs: nothing sets disk to new"),
        ("when: {app: up}", "when: {app: busy}", "faults[5].when: nothing sets app to busy"),
        (
            "sets: {disk: ok}",
            "sets: {app: down}",
            "no order of actions reaches it in an episode with faults[1]",
        ),
        ("goal: {database: up, app: up, ", "goal: {", "goal: it holds from the start"),
        ("max_steps: 20", "max_steps: 6", "max_steps must be at least 14"),
    ],
)
def test_a_bad_spec_is_refused_with_the_field_and_the_cause(old, new, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        spec_from(source("simulation").replace(old, new))


def test_a_spec_with_too_many_states_is_refused_and_does_not_hang():
    names = [f"v{i}" for i in range(20)]
    start, goal = (", ".join(f"{name}: {value}" for name in names) for value in "ab")
    actions = ", ".join(f"{{name: set_{name}, text: Set it., sets: {{{name}: b}}}}" for name in names)
    with pytest.raises(InputError, match="over 20,000 states"):
        spec_from(f"family: simulation\nstart: {{{start}}}\ngoal: {{{goal}}}\nactions: [{actions}]")
