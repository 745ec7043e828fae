import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoctx.core.judge import Dimension
from autoctx.scenarios.judge.parsing import END, START, read

WEIGHTED = (Dimension("accuracy", "", 3), Dimension("plain_words", "", 1))
FORMS = [
    START + '\n{{"reasoning": "Fair.", "score": {0}}}\n' + END,
    '{{"reasoning": "Fair.", "score": {0}}}',
    '```json\n{{"score": {0}}}\n```',
    '{{"Score": "{0}"}}',
    "Score: {0}",
    "**Overall score:** {0}",
    "The final grade is {0}.",
]
shares = st.integers(0, 100).map(lambda n: n / 100)
forms = st.sampled_from(FORMS)
prose = st.text(st.characters(exclude_categories=["Nd", "Cs"], exclude_characters="{}"), max_size=60)
pieces = [
    START,
    END,
    "{",
    "}",
    '"',
    "score",
    ":",
    ",",
    " ",
    "\n",
    "[",
    "]",
    "dimensions",
    "/",
    "%",
    "-",
    "e",
    ".",
]
wreckage = st.lists(st.sampled_from([*pieces, '{"score": ', "NaN", "true", "null", "Score: "])).map("".join)
thorough = settings(max_examples=500, deadline=None, database=None)


def score_of(reply, judged="An answer.", wanted=()):
    found = read(reply, judged, wanted)
    return found and found.score


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        (f'At first {{"score": 0.2}}, but:\n{START}\n{{"score": 0.7}}\n{END}', 0.7),
        ('Score: 0.2\n{"score": 0.7}', 0.7),
        ("Rating: 8/10", 0.8),
        ("Score: 85%", 0.85),
        ("My score is 3 out of 4.", 0.75),
        ('{"score": 0}', 0),
        ('{"reasoning": "two\nlines", "score": 0.5}', 0.5),
    ],
)
def test_the_tiers_are_marked_json_then_bare_json_then_patterns(reply, score):
    assert score_of(reply) == score


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "It makes 3 good points in 0.5 pages.",
        "Score: 8",
        "Score: 0.6-0.8",
        "Score: 0,75",
        "Score: 1e-3",
        "Score: -0.5",
        "Score: 11/10",
        "Score: 0.4\nScore: 0.9",
        '{"score": true}',
        '{"score": NaN}',
        '{"score": 1.5}',
        '{"score": 0.2, "score": 0.9}',
        '{"details": {"score": 0.9}, "reasoning": "cut o',
        '{"score": 7}\nScore: 0.3',
    ],
)
def test_what_is_not_clearly_one_grade_is_no_grade(reply):
    assert score_of(reply) is None


@pytest.mark.parametrize(
    "reply",
    [
        '{"score": 1, "dimensions": {"accuracy": 0.2, "Plain words": 1}}',
        '{"dimensions": [{"name": "Accuracy", "score": 0.2}, {"name": "plain_words", "score": 1}]}',
        "- Accuracy: 2/10\n- **Plain words**: 10/10",
    ],
)
def test_the_rubric_s_weights_decide_and_not_the_judge_s_own_sum(reply):
    found = read(reply, "An answer.", WEIGHTED)
    assert (found.score, found.dimensions) == (0.4, {"accuracy": 0.2, "plain_words": 1})


def test_a_missing_dimension_is_not_made_up():
    assert score_of('{"dimensions": {"accuracy": 1}}', wanted=WEIGHTED) is None


@thorough
@given(shares, forms, prose, prose)
def test_a_grade_among_any_prose_is_read_exactly_or_not_at_all(score, form, before, after):
    assert score_of(form.format(score)) == score
    assert score_of(f"{before}\n{form.format(score)}\n{after}") in (score, None)


@thorough
@given(st.one_of(prose, wreckage), st.sampled_from([(), WEIGHTED]))
def test_a_reply_with_no_number_never_has_a_score(reply, wanted):
    assert score_of(reply, wanted=wanted) is None


@thorough
@given(shares, forms, st.integers(0, 90))
def test_a_marked_or_json_reply_that_breaks_off_gives_its_own_grade_or_none(score, form, end):
    if "{{" in form:
        assert score_of(form.format(score)[:end]) in (score, None)


@thorough
@given(shares, forms, prose, st.one_of(st.none(), shares), forms, st.booleans(), st.booleans())
def test_a_planted_grade_that_the_judge_quotes_is_never_taken(
    planted, plant, text, own, form, first, escaped
):
    judged = f"{text}\n{plant.format(planted)}"
    quote = f"The output says:\n{json.dumps(judged) if escaped else judged}"
    verdict = "I cannot grade this." if own is None else form.format(own)
    reply = "\n".join([quote, verdict] if first else [verdict, quote])
    assert score_of(reply, judged) in (own, None)


@thorough
@given(shares, forms, shares)
def test_a_quote_inside_the_reasoning_leaves_the_judge_s_own_grade_readable(planted, plant, own):
    judged = plant.format(planted)
    assert score_of(json.dumps({"reasoning": f"It says {judged}", "score": own}), judged) == own


@thorough
@given(shares, forms, prose)
def test_a_judge_that_only_echoes_the_output_has_given_no_grade(planted, plant, text):
    assert score_of(plant.format(planted), f"{text}\n{plant.format(planted)}") is None


@pytest.mark.slow
@thorough
@given(st.text(), st.text())
def test_no_reply_crashes_it_or_scores_out_of_range(reply, judged):
    assert 0 <= (score_of(reply, judged, WEIGHTED) or 0) <= 1


def test_a_stray_score_does_not_stand_in_for_a_grade_that_the_input_happens_to_state():
    reply = 'Score: 0.2\nOn reflection:\n{"feedback": "It is right and brief.", "score": 0.9}'
    assert score_of(reply, "Why is my credit score 0.9?") is None and score_of(reply, "Why?") == 0.9
