"""What a query is shown: tiers, routes, scopes and precedents."""

import json
from dataclasses import replace

import loading as benchmark
import pytest
from support import rows

from autoctx.core.case import Case
from autoctx.core.examples import Viewer
from autoctx.search import playbook
from autoctx.search.proposers import Policy, indexing
from autoctx_runtime import ranking
from autoctx_runtime.bundle import RANKINGS, Bundle, Component, Delta, Loading, loading_component
from autoctx_runtime.errors import InputError
from autoctx_runtime.served import context_of
from autoctx_runtime.text import tokens
from autoctx_runtime.view import Query, view

STEPS = "\n".join(f"## Step {i}\nDo thing {i} first. " + "Then go on with care. " * 60 for i in range(20))
SKILL = Component("skill", f"# Release\nHow to publish a release.\n{STEPS}", topic="Shipping")
NOTES = Component("skill", f"# Notes\nHow to word the notes of a release.\n{STEPS}", topic="shipping")
SQL = Component("lesson", "Never drop a column.", files=("migrations/*.sql",))
HOOK = Component("tool", "`make lint` checks the style.", events=("pre-commit",))
REFUND = Component("lesson", "Refunds above 50 euros need approval.", topic="money")
FEES = Component("lesson", "Quote fees with tax.", topic="money")
MODEL = "Xenova/all-MiniLM-L6-v2"


def indexed(*entries, **loading):
    return Bundle((loading_component(Loading(3000, indexed=True, **loading)), *entries))


def shown(bundle, text="", **routing):
    return [c for c in view(bundle, Query.read(text, **routing)).components if c.kind != "index"]


STORE = indexed(SKILL, NOTES, SQL, HOOK, REFUND, FEES)


def test_the_index_is_always_served_and_a_topic_brings_its_other_entries():
    assert (
        str(context_of(STORE, Query.read("zebra")))
        == "## Topics on record\n- general (2), money (2), shipping (2)\n"
    )
    assert shown(STORE, "a refund request") == [REFUND, FEES]


def test_the_best_match_is_an_overview_the_next_an_abstract_and_the_full_text_is_on_demand():
    best, second = shown(STORE, "publish the release")
    assert tokens(second.text) <= ranking.ABSTRACT < tokens(best.text) <= ranking.OVERVIEW < SKILL.tokens
    assert "Do thing 19 first." in best.text and best.text.endswith(f"[more in entry {SKILL.id}]")
    assert context_of(STORE, Query(), entry=SKILL.id).shown.components == (SKILL,)
    assert len(context_of(STORE, Query(), topic="SHIPPING").shown.components) == 2
    with pytest.raises(InputError, match="Its topics are: general, money, shipping"):
        context_of(STORE, Query(), topic="cooking")


@pytest.mark.parametrize(
    ("text", "routing", "entry"),
    [
        ("", {"files": ["db\\migrations\\7.sql"]}, SQL),
        ("Please edit app/migrations/0007_users.sql.", {}, SQL),
        ("", {"event": "Pre-Commit"}, HOOK),
        (json.dumps({"task": "tidy", "Event": "pre-commit"}), {}, HOOK),
    ],
)
def test_files_and_events_load_what_no_word_would(text, routing, entry):
    assert shown(STORE, text, **routing) == [entry]


def test_thousands_of_topics_stay_within_the_index_and_the_budget():
    many = [Component("lesson", f"Mind the gap {i}.", topic=f"platform {i}") for i in range(3000)]
    wide = Bundle((loading_component(Loading(20_000, indexed=True)), *many))
    (index,) = view(wide, Query()).components
    assert tokens(index.text) <= ranking.INDEX and index.text.endswith("smaller topics")
    assert 2000 < view(indexed(*many), Query.read("gap")).learned_tokens <= 3000


@pytest.mark.parametrize("make", [indexed, lambda *entries: Bundle(entries)])
def test_the_narrower_scope_wins(make):
    texts = [
        f"When a reply is due, write it in {language}."
        for language in ("English", "German", "French", "Dutch")
    ]
    reach = [{"scope": "global"}, {"scope": "project"}, {}, {"subtask": "Belgium"}]
    entries = [Component("lesson", text, **values) for text, values in zip(texts, reach, strict=True)]
    assert shown(make(*entries[:2]), "a reply") == [entries[1]]
    assert shown(make(*entries), "a reply") == [entries[2]]
    assert shown(make(*entries), "a reply", subtask="belgium") == [entries[3]]


def test_what_was_always_shown_still_is_once_the_playbook_outgrows_its_cap():
    french = Component("lesson", "Answer in French.")
    deltas = [Delta(add=Component("lesson", f"Product {i} ships from depot {i % 7}.")) for i in range(400)]
    grown = Bundle((french,)).apply([*indexing(Bundle((french,)), deltas, Policy(3000)), *deltas])
    assert shown(grown, "zebra") == [french]
    assert indexing(Bundle((french,)), deltas[:5], Policy(3000)) == []


def test_routing_survives_an_edit_of_the_playbook():
    written = "\n".join(playbook.render(STORE, {}))
    edited = STORE.apply(playbook.read_edit(STORE, written, written.replace("drop a column", "drop a table")))
    assert edited.changes_from(STORE) == ([replace(SQL, text="Never drop a table.")], [SQL])


def with_precedents(pairs, **loading):
    held = (Component("precedent", text, answer) for text, answer in pairs)
    return Bundle((loading_component(Loading(3000, **{"precedents": 4} | loading)), *held))


@pytest.mark.parametrize("ranking", RANKINGS)
def test_a_scored_case_is_not_shown_its_own_answer_or_its_groups(ranking):
    cases = [Case(row["text"], row["label"], group=str(i // 3)) for i, row in enumerate(rows(60))]
    bundle = with_precedents([(case.input, case.expected) for case in cases], ranking=ranking)
    for case in cases:
        texts = {precedent.text for precedent in Viewer(cases)(bundle, case).components}
        assert len(texts) == 4
        assert not texts & {other.input for other in cases if other.group == case.group}


def test_a_hidden_precedent_has_no_vote_either():
    pairs = [(row["text"], row["label"]) for row in rows(60)]
    case = Case(pairs[0][0])
    views = [
        Viewer([case])(with_precedents([(case.input, label), *pairs[1:]]), case) for label in ("red", "blue")
    ]
    assert views[0] == views[1]


def test_nor_has_a_precedent_that_is_shown_as_an_example():
    pairs = [(row["text"], row["label"]) for row in rows(60)]
    examples = [Delta(add=Component("example", *pair)) for pair in pairs[:20]]
    bundles = [
        with_precedents([(text, label) for text, _ in pairs[:20]] + pairs[20:]).apply(examples)
        for label in ("red", "blue")
    ]
    cases = [Case(text, group=str(i // 2)) for i, (text, _) in enumerate(pairs)]
    for case in cases[20:]:
        assert Viewer(cases)(bundles[0], case) == Viewer(cases)(bundles[1], case)


def test_the_choice_of_precedents_is_part_of_the_stored_format():
    """A served bundle was tested with this choice, so another ranking needs a new name in `Loading`."""
    pairs = [(row["text"], row["label"]) for row in rows(60)]
    chosen = {
        r: [
            int(c.text.split()[1])
            for c in shown(with_precedents(pairs, ranking=r), "note 21 on topic5x or topic6x")
        ]
        for r in RANKINGS
    }
    assert chosen == {"agreeing": [53, 37, 5, 21], "contrasting": [6, 5, 38, 21], "nearest": [6, 5, 38, 21]}


@pytest.mark.long
def test_2000_lessons_load_in_a_sixth_of_the_tokens_and_nine_times_in_ten_with_the_needed_one(here):
    figures = benchmark.measure(here, 200)["any shared word"]
    assert figures["tokens saved"] >= 0.83
    assert figures["found"] >= 0.9


def test_embeddings_find_what_shares_no_word_and_other_weights_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *_: tmp_path)
    try:
        name = ranking.pinned(MODEL)
    except InputError as error:
        pytest.skip(f"the model cannot be downloaded here: {error}")
    entries, query = (SQL, HOOK, REFUND), "the customer wants her money back"
    entries = [replace(entry, topic="") for entry in entries]
    assert shown(indexed(*entries), query) == []
    assert shown(indexed(*entries, embeddings=name), query)[0] == entries[2]
    pairs = [
        ("my card was stolen", "theft"),
        ("what does a transfer cost", "fees"),
        ("I forgot my PIN", "pin"),
    ]
    assert shown(with_precedents(pairs, embeddings=name), "somebody robbed me")[-1].answer == "theft"
    with pytest.raises(InputError, match="not those that this bundle was tested with"):
        shown(indexed(*entries, embeddings=f"{MODEL}#0000"), query)
