"""The TypeScript runtime shows what Python's does, byte for byte.

`SEEDS=2000 pytest tests/test_typescript_text.py -k random_bundles` compares more of them.
"""

import json
import os
import random
import struct
import sys
import unicodedata
from contextlib import chdir
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import regex
from npm_package import install, needs_npm, node
from random_bundles import SCRIPTS, SENTENCES, VALUES, random_case, stored

from autoctx_runtime import Client, InputError
from autoctx_runtime.bundle import RANKINGS, Bundle, Component, Loading, loading_component
from autoctx_runtime.text import digest, normalise, stem, words_of

pytestmark = [needs_npm, pytest.mark.slow, pytest.mark.usefixtures("installed")]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with chdir(install(tmp_path_factory.mktemp("node"))):
        Path("served").mkdir()
        yield


def in_python(client, scenario, reply, **options):
    try:
        context = client.load_context(scenario, **options)
    except InputError:
        return "refused"
    same = ("bundle", "messages", "prompts", "model", "schema", "strategy")
    return {name: getattr(context, name) for name in same} | {
        "text": str(context),
        "provedWith": list(context.proved_with),
        "stableTurns": context.stable_turns,
        "chosen": context.chosen(reply),
    }


def in_both(cases):
    """Each call with what Python and TypeScript show it. `cases` has a served file and its calls by name."""
    calls = []
    for name, (served, own) in cases.items():
        Path(f"served/{name}.json").write_text(json.dumps(served, ensure_ascii=False), encoding="utf-8")
        calls += [{"scenario": name, "reply": ""} | call for call in own]
    with Client("served") as client:
        ours = [in_python(client, **call) for call in calls]
    return list(zip(calls, ours, node("show.mjs", given=calls), strict=True))


@pytest.mark.parametrize("ranking", RANKINGS)
def test_precedents_and_lessons_are_chosen_alike_in_each_script(ranking):
    parts = [loading_component(Loading(1200, 2, ranking, indexed=True))]
    for script, words in SCRIPTS.items():
        parts += [Component("lesson", SENTENCES[script], topic=script)]
        parts += [Component("precedent", " ".join(words[start:]), script) for start in range(3)]
    calls = [{"query": " ".join(words[1:4]).upper()} for words in SCRIPTS.values()]
    results = in_both({ranking: (stored(Bundle(tuple(parts))), calls)})
    for script, (_, ours, theirs) in zip(SCRIPTS, results, strict=True):
        assert theirs == ours
        assert f"- {SENTENCES[script]}\n" in theirs["text"] and theirs["text"].endswith(f"-> {script}\n")


def test_random_bundles_give_the_same_contexts():
    seeds = range(int(os.environ.get("SEEDS", 120)))
    results = in_both({f"seed{seed}": random_case(seed, 12) for seed in seeds})
    differing = [(call, ours, theirs) for call, ours, theirs in results if ours != theirs]
    assert [call["scenario"] for call, *_ in differing] == [], differing[0]
    texts = [ours if ours == "refused" else ours["text"] for _, ours, _ in results]
    for mark in ("refused", " [...] ", "[more in entry", "smaller topics", "(subtask) ", "## Examples"):
        assert 5 < sum(mark in text for text in texts) < len(texts), mark


def test_embeddings_and_what_a_later_release_wrote_are_refused_and_never_shown_another_way():
    lesson, call = Component("lesson", "Refunds go to billing."), {"query": "refunds", "reply": ""}
    loadings = {
        "embeddings": Loading(500, indexed=True, embeddings="model#00").to_json(),
        "ranking": '{"tokens": 500, "ranking": "newer"}',
        "field": '{"tokens": 500, "newer": 1}',
    }
    files = {name: stored(Bundle((lesson, Component("loading", text)))) for name, text in loadings.items()}
    files["format"] = stored(Bundle((lesson,))) | {"format_version": 5}
    files["edited"] = stored(Bundle((lesson,))) | {"digest": "0" * 32}
    for name, served in files.items():
        Path(f"served/{name}.json").write_text(json.dumps(served))
    assert node("show.mjs", given=[call | {"scenario": name} for name in files]) == ["refused"] * len(files)


def differences(function, given, expected):
    found = node("basics.mjs", function, given=given)
    return [
        (one, ours, theirs)
        for one, ours, theirs in zip(given, expected, found, strict=True)
        if ours != theirs
    ]


def test_every_character_is_folded_spaced_and_split_alike():
    letters = [
        one for one in map(chr, range(sys.maxunicode)) if unicodedata.category(one) not in ("Cn", "Co")
    ]
    alike = ("CJK UNIFIED", "HANGUL SYLLABLE", "TANGUT")
    letters = [
        one for n, one in enumerate(letters) if n % 50 == 0 or not unicodedata.name(one, "").startswith(alike)
    ]
    texts = [f"{one}a{one}" for one in letters]
    expected = [[t.casefold(), t.strip(), normalise(t), words_of(t), stem(f"{t}s")] for t in texts]
    assert differences("letters", texts, expected) == []


def test_scripts_without_spaces_have_the_same_syllables():
    maker, plane = random.Random(0), "".join(map(chr, range(0xD800)))
    texts = []
    for script, joiners in (("Thai", "เำ"), ("Lao", "ເຳ"), ("Khmer", "\u17d2"), ("Myanmar", "\u1039\u103a")):
        letters = [
            one for one in regex.findall(rf"\p{{{script}}}", plane) if unicodedata.category(one) != "Cn"
        ]
        letters += [*joiners * 15, "\u200d", "漢", "ー", "a"]
        texts += ["".join(maker.choices(letters, k=10)) for _ in range(2000)]
    assert differences("words", texts, list(map(words_of, texts))) == []


def test_json_is_read_written_and_hashed_alike():
    def in_python(text):
        try:
            fields = dict(json.loads(text).items())
        except (ValueError, AttributeError):
            fields = {}
        return [json.dumps(fields, sort_keys=True, ensure_ascii=False), list(fields), digest(text)]

    maker = random.Random(0)
    values = [*VALUES, "1e400", "-Infinity", "-0", "01", "1.", "+1", "1E5", "9" * 4301, '"\t"', "[1,]", "tru"]
    values += [repr(struct.unpack("d", maker.randbytes(8))[0]) for _ in range(1000)]
    values += [f"{maker.randint(-999, 999) / 100}e{maker.randint(-9, 23)}" for _ in range(1000)]
    texts = [
        f'{{"\uffe6": 0, "😀": {value}, "2": "\x7f\\u001f", "1": [], "\uffe6": {{}}}} ' for value in values
    ]
    texts += [text[:cut] + text[cut + 1 :] for text in texts[:20] for cut in range(len(text))]
    texts += ["\ufeff{}", '\u00a0{"a": 1}', '{"a": 1} x', "[]", '"a"']
    assert differences("json", texts, list(map(in_python, texts))) == []


def test_file_patterns_match_alike():
    maker = random.Random(0)
    cases = [
        [
            "".join(maker.choices("**??[[]]!-ac😀\\^", k=maker.randint(1, 6))),
            "".join(maker.choices("abc😀-]![\\", k=n)),
        ]
        for n in (1, 2, 3) * 8000
    ]
    expected = [fnmatchcase(path, pattern) for pattern, path in cases]
    assert differences("glob", cases, expected) == [] and sum(expected) > 500
