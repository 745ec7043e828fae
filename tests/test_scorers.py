"""The built-in scorers give what a careful person would. The examples are model-written."""
# ruff: noqa: E501, RUF001

import json
import unicodedata
from fractions import Fraction

import pytest
from answer_styles import styles_for
from hypothesis import given, settings
from hypothesis import strategies as st

import autoctx
from autoctx.core.case import Case
from autoctx.scenarios.data import scorers
from autoctx.scenarios.data.scorers import BUILT_IN
from autoctx_runtime.errors import InputError

TEAMS = ("billing", "sales", "card arrival", "card", "technical")
WORKED = "He has 3 boxes of 4, so 3*4 = <<3*4=12>>12.\n#### 12"
NESTED = '{"who": {"name": "Ann", "age": 30}, "where": {"city": "Oslo", "zip": "0150"}}'
LINES = '{"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}'

# For each scorer and expected answer: replies that score 1, and replies that score 0.
REPLIES = {
    ("exact", "billing"): (
        ["Billing.", "**billing**", "`billing`", '"Billing"', "**Billing.**", "\ufeffbilling\u200b", "- billing",
         "<think>sales?</think>billing", "sales?</think>\nbilling", '```json\n{"answer":"billing"}\n```',
         '{"reasoning": "not sales", "team": "billing"}', "Team: billing", "The team is billing.",
         "Category: billing\nReason: it is no sales matter", "It is not sales, so the answer is billing.",
         "The answer is sales. Wait, no. It is billing.", "billing, because it names an invoice",
         "It names an invoice.\n\nbilling\n\nLet me know if you need more!", "答案是billing。"],
        ['The answer is not {"answer": "billing"}.', 'Either {"answer": "sales"} or {"answer": "billing"}.',
         "", "not billing", "billing or sales", "billing, sales", "sales\nbilling", "rebilling", "billing address",
         "<think>billing", "<think>billing</think>sales", "The answer is not billing.", "It cannot be billing or so",
         "The answer is billing or sales.", "Is it billing? No, it is sales.", "I doubt that it is billing.",
         "Answer: billing\nOn second thought, sales.", '["billing", "sales"]'],
    ),
    ("exact", "(B)"): (
        ["B", "b", "B.", "(B) Paris", "B) Paris", "Option B", "So the answer is (B).", "\\boxed{\\text{B}}"],
        ["A", "(A) or (B)", "(B) or (A)", "Berlin", "(B) fails. The answer is (C).", "B+"],
    ),
    ("exact", "15.0"): (["15.00", "15", "$15", "It comes to 15 dollars.", "१५"], ["150", "-15", "15.01", "1.5"]),
    ("exact", "réclamation"): ([unicodedata.normalize("NFD", "réclamation"), "« Réclamation »"], ["reclamation"]),
    ("exact", "card_arrival"): (["Card arrival", "card\\_arrival", "card-arrival"], ["card", "arrival"]),
    ("exact", "C++"): (["c++", "C++."], ["C", "C#"]),
    ("exact", "007"): (["007"], ["7"]),
    ("exact", "?"): (["?"], ["", "!"]),
    ("exact", "Paris"): (["The capital of France is Paris."], ["Paris, Texas", "Paris Hilton"]),
    ("exact", "St. Louis"): (["The answer is St. Louis."], ["St. Paul"]),
    ("exact", "İstanbul"): (["istanbul"], []),
    ("exact", "東京"): (["東京。", "「東京」", "答えは東京です。"], ["東京都庁", "北京"]),
    ("exact", "काम"): (["काम।", "उत्तर: काम"], ["कीमा", "कम"]),
    ("exact", '["NYC","New York"]'): (["NYC", "new york.", '["New York", "NYC"]'], ["York", "Boston"]),
    ("exact", "No"): (
        ["No, Ann lies.", "Ann lies, so no.", "Bo tells the truth: yes. Ann lies.\n\n**No**", "No. Ann lies."],
        ["Yes, there is no doubt.", "No idea", "Yes or no", "No, yes", "If the answer is no, he lies. So, yes."],
    ),
    ("exact", '{"a": 1, "b": 2}'): (['{"b":2,"a":1}'], ['{"a": 1, "b": 3}']),
    ("contains", "no"): (["No.", "I would say no, on balance"], ["Yes, as far as I know.", "I have no idea"]),
    ("contains", "valid"): (["It looks valid to me"], ["invalid", "It is not valid", "non-valid", "validate"]),
    ("contains", "8"): (["I count 8 of them", "8.0", "There are 8 items: 3 apples and 5 pears."], ["18", "8.5", "-8", "1,800", "3+5 = 8, and twice it is 16"]),
    ("contains", "1969"): (["It landed in 1969. It carried 3 men."], ["1969 was too early. Answer: 1972"]),
    ("contains", "False"): (
        ["not True is False, and False or False gives False", "True and False\nSo the answer is False."],
        ["not True is False, and not False gives True", "It is False at first. The answer is True.",
         "True or False", "True/False"],
    ),
    ("contains", "refund policy"): (
        ["See our Refund  Policy for more. I hope this answer is helpful.", "The refund-policy page says so"],
        ["We have no refund policy", "refund policyholder"],
    ),
    ("contains", "Paris"): (["Paris's mayor"], ["Paris is tempting. Final answer: Lyon", "Parisian"]),
    ("contains", "Straße"): (["in der STRASSE dort"], []),
    ("contains", "有效"): (["这个是有效的"], ["这个没有效"]),
    ("contains", "ดี"): (["อาหารดีมาก"], ["อาหารไม่ดี"]),
    ("contains", "काम"): (["यह काम अच्छा है"], ["यह कामी है"]),
    ("contains", "서울"): (["수도는 서울입니다"], ["수도는 부산입니다"]),
    ("number", "5"): (
        ["5.", "five", "５", "٥", "五", "The answer is 5, not 6.", "5 (that is 2 + 3)", "5 cm²", "x = 5", "- 5",
         "The answer is 5.\nCheck: 5 - 2 = 3", "5\n\nThere are 2 here and 3 there.", "She has 5 left after 2 days.",
         "It is 5. That was an easy one.", "1. Take 2\n2. Add 3 to get 5", "10/2", "Answer: 2 + 3 = 5",
         "**5** apples.\nShe had 2 and got 3.", "It is 5 out of 8."],
        ["-$5.00", "$-5", "1/5", "5/2", "−5", "negative five", "0.5", ".5", "3,5", "15", "5 million", "5k", "2^5",
         "5²", "\\sqrt{5}", "5π", "4 or 5", "5 or 4", "4-5", "between 4 and 5", "2 + 5", "10:05", "2024-01-05",
         "not 5", "B5", "twenty-five", "5½", "\\frac{1}{5}", "\\boxed{4} or \\boxed{5}", "5/0", "",
         "<think>5</think>", "It could be 5. Final answer: I cannot tell.", "The answer is 4 or 5.",
         "The answer is 5. Wait, that's wrong: it is 6.", "The answer is 6, since 11 - 6 = 5."],
    ),
    ("number", "-5"): (["-$5.00", "答案是-5", "−5", "$-5$", "minus 5", "\\boxed{-5}", "**-5**"], ["5", "10 -5"]),
    ("number", "1234"): (
        ["\\boxed{1{,}234}", "1,234", "1\u202f234", "1'234", "1.234,00", "1.234e3", "1.234 \\times 10^{3}",
         "one thousand two hundred and thirty-four", "一千二百三十四", "\\boxed{\\$1,\\!234}"],
        ["1.234", "234", "12,34"],
    ),
    ("number", "0.5"): (["1/2", "½", "\\frac{1}{2}", "\\dfrac12", "50%", "0,5", ".5", "1/2 or 0.5"], ["2", "50"]),
    ("number", "-0.5"): (["-\\frac{1}{2}", "\\boxed{-\\frac{1}{2}}", "\\frac{-1}{2}", "-1/2"], ["1/2"]),
    ("number", "1.5"): (["1 1/2", "1½", "1\\frac{1}{2}"], ["11/2"]),
    ("number", "1/3"): (["0.333", "2/6"], ["0.3", "0.334"]),
    ("number", "0.3"): (["0.30000000000000004"], ["0.3001", "1/3"]),
    ("number", "0"): (["zero", "-0.0"], ["1e-12", "none"]),
    ("number", "60"): (["60%"], ["0.6"]),
    ("number", "1"): (["one", "So there is one apple."], ["100%"]),
    ("number", "150000"): (["1,50,000", "15万", "1.5 lakh", "150k"], ["15"]),
    ("number", "5 kg"): (["5", "5kg"], ["5 g"]),
    ("number", "4006381333931"): (["4006381333931", "4,006,381,333,931.0"], ["4006381333932"]),
    ("number", WORKED): (["12", WORKED], ["4", "3"]),
    ("f1", "काम"): (["काम।"], ["कीमा"]),
    ("f1", "ไม่ดี"): (["ไม่ดี"], ["ไม้ดู"]),
    ("f1", "-5 degrees"): (["-5 Degrees."], ["5"]),
    ("f1", "red fox"): (["A blue cat, perhaps.\nAnswer: red fox"], ["A red fox, perhaps.\nAnswer: blue cat"]),
    ("json", '{"a":1}'): (
        ['Here it is:\n```json\n{"a": 1}\n```\nAnything else?', "{'a': 1,}", '{"answer": {"a": 1.0}}',
         'First {"a": 2}, but then {"a": 1} [1]', '{"reasoning": "a } b", "a": 1}', '<think>{"a": 2}</think>{"a": 1}'],
        ['{"a": true}', '{"a": "1"}', '{"a": 1', 'First {"a": 1}, but then {"a": 2}', '[{"a": 1}]', "a is 1"],
    ),
    ("json", '["bug","ui"]'): (['["ui","bug"]', 'Tags: ["UI", "bug"] [1]'], ['["bug"]', '["bug","ui","ui"]']),
    ("json", '{"at": [1, 2]}'): (['{"at": [1.0, 2]}'], ['{"at": [2, 1]}']),
    ("json", '{"steps": ["mix", "bake"]}'): (['{"steps": ["Mix", "bake"]}'], ['{"steps": ["bake", "mix"]}']),
    ("json", '{"output":"x"}'): (['{"output": "x"}'], ['{"output": "y"}']),
    ("json", '{"id": 4006381333931000001}'): ([], ['{"id": 4006381333931000002}']),
    ("json", LINES): (['{"lines": [{"sku": "b", "n": 2}, {"n": 1, "sku": "a"}]}'], ['{"lines": []}']),
}  # fmt: skip


@pytest.mark.parametrize(("scorer", "expected"), REPLIES)
def test_right_replies_score_1_and_wrong_ones_0(scorer, expected):
    right, wrong = REPLIES[scorer, expected]
    scorers.check_answers(scorer, [Case("q", expected)])
    grades = {reply: BUILT_IN[scorer](reply, expected) for reply in (*right, *wrong)}
    assert [reply for reply, grade in grades.items() if grade.score != (reply in right)] == []
    assert all(grades[reply].feedback for reply in wrong)


@pytest.mark.parametrize("scorer", ["exact", "contains", "f1"])
@pytest.mark.parametrize("reply", ["<think>sales, or…</think>billing", '```json\n{"answer":"billing"}\n```'])
def test_thinking_and_wrapping_are_no_part_of_an_answer(scorer, reply):
    assert (BUILT_IN[scorer](reply, "billing").score, BUILT_IN[scorer](reply, "sales").score) == (1, 0)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("It looks like sales at first, but billing fits it better", "billing"),
        ("Send it to billing, not to sales", "billing"),
        ("This concerns card arrival only", "card arrival"),
        ("Billing. The customer also wrote to sales last week.", "billing"),
        (", ".join(TEAMS), None),
        ("Either billing or sales should take it", None),
    ],
)
def test_contains_takes_one_label_at_most(reply, label):
    assert [t for t in TEAMS if scorers.contains(reply, t, choices=TEAMS).score] == [label] * bool(label)


def test_the_question_and_the_choices_settle_what_the_reply_alone_cannot():
    assert scorers.number("He needs 5 hours to earn $100.", "5", "How long until he has $100?").score == 1
    assert scorers.exact("3.1", "3.10", choices=["3.1", "3.10"]).score == 0
    assert scorers.json_fields('["b", "a"]', '["a", "b"]', "Sort these words: b a").score == 0


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "score"),
    [
        ("json", NESTED.replace("Oslo", "Rome"), NESTED, 0.75),
        ("json", '{"lines": [{"sku": "b", "n": 9}, {"sku": "a", "n": 1}]}', LINES, 0.75),
        ("json", LINES.replace("]", ', {"sku": "c", "n": 3}]'), LINES, 4 / 6),
        ("f1", "日本の首都は東京です", "東京は日本の首都です", 1),
        ("f1", "中国的首都是北京", "北京是中国的首都", 5 / 7),
        ("f1", "New York City", '["NYC", "New York"]', 0.8),
    ],
)
def test_partial_credit(scorer, output, expected, score):
    assert BUILT_IN[scorer](output, expected).score == pytest.approx(score)


@pytest.mark.parametrize("scorer", ["json", "exact"])
def test_each_field_has_a_result_under_its_path(scorer):
    grade = BUILT_IN[scorer](NESTED.replace("Oslo", "Rome"), NESTED)
    assert grade.dimensions == {"who.name": 1, "who.age": 1, "where.city": 0, "where.zip": 1}
    assert grade.feedback == 'where.city should be "Oslo"'
    assert BUILT_IN[scorer]("I cannot", NESTED).dimensions == dict.fromkeys(
        scorers.expected_fields(NESTED), 0
    )
    assert scorers.expected_fields(NESTED)["where.city"] == '"oslo"' and scorers.expected_fields("a") == {}


def test_answers_that_are_the_same_have_one_normal_form():
    groups = [["Billing.", "billing"], ["12", "12.00", WORKED], ["1.20", "1.2"], ["012"]]
    groups += [['{"a": 1, "b": ["x", "y"]}', '{"b":["y","x"],"a":1.0}'], ['{"a": true, "b": ["x", "y"]}']]
    forms = [set(map(scorers.normal_form, group)) for group in groups]
    assert [len(form) for form in forms] == [1] * len(groups) and len(set().union(*forms)) == len(groups)


def test_the_default_scorer_follows_the_expected_answers():
    def suited(*expected):
        return scorers.suited_to([Case("q", answer) for answer in expected])

    assert [suited(NESTED, LINES), suited(WORKED), suited("1", "2"), suited("a", NESTED)] == [
        "json", "number", "exact", "exact",
    ]  # fmt: skip
    assert (suited("Rome", '["NYC", "New York"]'), suited("[]", '["bug", "ui"]')) == ("exact", "json")
    with pytest.raises(InputError, match=r"--scorer exact if any one .* --scorer json if"):
        suited('["Rome"]', '["NYC", "New York"]')


seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None)
NUMBERS = st.integers(-(10**15), 10**15).map(str) | st.decimals(-(10**6), 10**6, places=2).map(str)
ALPHABETS = ["bcdfgéüß", "бвгдж", "कखगमाीु", "東京都日本", "กขคดีู่", "بتثجح", "가나다라"]
LABELS = st.sampled_from(ALPHABETS).flatmap(
    lambda letters: st.builds(
        str.__add__, st.sampled_from(letters[:3]), st.text(letters, min_size=2, max_size=5)
    )
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('ab "{]\\é', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab.", max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.sampled_from("xyz"), VALUES, min_size=3).map(json.dumps)


def check_styles(names, own, other, choices=()):
    """Each style mentions one answer on the way, and concludes with the other."""
    for name in names:
        for style, write in styles_for(own).items():
            assert BUILT_IN[name](write(own, other), own, choices=choices).score == 1, (name, style)
            assert BUILT_IN[name](write(other, own), own, choices=choices).score < 1, (name, style)


@pytest.mark.slow
@seeded
@given(st.lists(NUMBERS, min_size=2, max_size=2, unique_by=Fraction))
def test_a_number_scores_1_in_every_style_and_another_never_does(pair):
    check_styles(["number", "exact", "contains"], *pair)


@pytest.mark.slow
@seeded
@given(st.lists(LABELS, min_size=2, max_size=2, unique_by=scorers.normal_form), st.booleans())
def test_a_label_in_any_script_scores_1_in_every_style_and_another_never_does(pair, closed):
    check_styles(["exact", "contains"] if closed else ["exact"], *pair, choices=pair if closed else ())


@seeded
@given(st.lists(OBJECTS, min_size=2, max_size=2, unique_by=scorers.normal_form))
def test_an_object_scores_1_in_every_style_and_another_never_does(pair):
    check_styles(["json", "exact"], *pair)


PIECES = [
    "\\boxed{",
    "}",
    "{",
    '"',
    "#### ",
    "answer: ",
    "<think>",
    "</think>",
    "\n",
    " ",
    "**",
    "-",
    "/",
    ".",
    ",",
]
TEXTS = st.lists(st.sampled_from([*PIECES, "1", "0", "万", "e9", "no", "[", "]"]) | st.text(max_size=3)).map(
    "".join
)


@pytest.mark.slow
@settings(seeded, max_examples=300)
@given(TEXTS, TEXTS.map(str.strip).filter(bool))
def test_any_reply_gets_a_score_and_an_expected_answer_passes_as_it_stands(reply, expected):
    scorers.normal_form(expected)
    for name, score in BUILT_IN.items():
        try:
            scorers.check_answers(name, [Case("q", expected)])
        except InputError:
            continue
        assert 0 <= score(reply, expected).score <= 1
        assert score(expected, expected).score == 1, name


@pytest.mark.parametrize(
    ("scorer", "reply", "right", "wrong"),
    [
        ("exact", "Label: 1\nReason: it has 2 links.", "1", "2"),
        ("exact", "**Rating:** 4/5\nThe reviewer lists 2 flaws.", "4", "2"),
        ("exact", "The card was declined.\n\ncheckout", "checkout", "billing"),
        ("exact", "They ask what is left.\ncheck balance", "check_balance", "billing"),
        ("exact", 'Answer: billing\nThey write "I made a mistake" at checkout.', "billing", "checkout"),
        ("number", "She had 200 and spent 80.\nChecking balance: 120", "120", "80"),
        ("number", "It is worth $5 million.", "$5M", "$5B"),
        ("number", "USD 5M", "$5M", "$5B"),
        ("exact", "Priority: 4\nThat was as filed, but this is an outage.\n1", "1", "4"),
        ("exact", "Result: 4 - 2 = 2", "2", "4"),
        ("exact", "Rating: 4\nVerdict: good despite 2 flaws", "4", "2"),
        ("exact", "They ask about the `<think>` tag. Answer: billing", "billing", "checkout"),
    ],
)
def test_an_explanation_does_not_take_the_answers_place(scorer, reply, right, wrong):
    choices = ("1", "2", "4") if right.isdigit() else ("checkout", "billing", "check_balance")
    assert [BUILT_IN[scorer](reply, one, choices=choices).score for one in (right, wrong)] == [1, 0]


def test_a_customer_who_asks_to_arrange_something_asks_for_no_order():
    assert (
        BUILT_IN["json"]('{"tags": ["b", "a"]}', '{"tags": ["a", "b"]}', "Please arrange a call.").score == 1
    )


@pytest.mark.parametrize(
    ("prompt", "score"),
    [
        ("List the teams, most likely first.", 0),
        ("Sort the tickets by team.", 1),
        ("List any teams, with no repeats, ordered by size.", 0),
        ("List the items ordered by Ann. They need not be alphabetical.", 1),
    ],
)
def test_an_order_that_only_the_prompt_asks_for_counts(here, prompt, score):
    data = [{"input": f"ticket {word}", "expected": '{"teams": ["a", "b"]}'} for word in "vwxyz"]
    (here / "prompt.md").write_text(prompt)
    found = autoctx.evaluate(
        data, agent=lambda text: '{"teams": ["b", "a"]}', prompt="prompt.md", scorer="json"
    )
    assert found.score == score


@pytest.mark.parametrize(
    ("expected", "alone", "dressed", "wrong"),
    [
        ("billing", ["billing", " Billing\n"], ["Team: billing", "**billing**", "billing."], "sales"),
        ("$22.80", ["$22.80", "22.8"], ["2 x 11.40\n22.80", "22.80 dollars"], "22"),
        ("50%", ["50%"], ["50"], "5%"),
        ("caf\u00e9", ["cafe\u0301"], ["`caf\u00e9`"], "tea"),
        ('{"a": true}', ['{"a":true}'], ['{"a": True}'], '{"a": false}'),
        ('["NYC", "New York"]', ["new york"], ["Answer: NYC"], "Boston"),
        ('{"a": 1, "b": "x"}', ['{"b":"x","a":1}'], ['```json\n{"a": 1, "b": "x"}\n```', '{"answer": {"a": 1, "b": "x"}}'], '{"a": 2, "b": "x"}'),
    ],
)  # fmt: skip
def test_strict_passes_only_the_answer_alone_and_says_when_the_form_is_at_fault(
    expected, alone, dressed, wrong
):
    strict = BUILT_IN["strict"]
    assert [strict(reply, expected).score for reply in alone] == [1] * len(alone)
    for grade in (strict(reply, expected) for reply in dressed):
        assert grade.score == 0 and "wrong form. Expected just " in grade.feedback
    assert strict(wrong, expected) == BUILT_IN["exact"](wrong, expected) and not strict(wrong, expected).score


def test_strict_keeps_a_label_that_is_a_number_as_it_is_and_refuses_worked_solutions():
    assert [BUILT_IN["strict"](reply, "4", choices=("3", "4")).score for reply in ("4", "4.0")] == [1, 0]
    with pytest.raises(InputError, match="holds more than the answer"):
        scorers.check_answers("strict", [Case("How many?", WORKED)])
