"""Images and PDFs: what is uploaded, in which form, at what cost, and what never is."""

import base64
import io
import json
import shutil
from pathlib import Path

import pytest
from anthropic.types import MessageParam
from attaching import COLOURS, colour_of, data_url, pdf, picture, pictures
from loopback import Raw, Say
from openai.types.chat import ChatCompletionContentPartParam
from PIL import Image
from pydantic import TypeAdapter
from support import database, write_csv

import autoctx
from autoctx.core import attachments
from autoctx.core.attachments import File
from autoctx.core.model import Attached, Request, Route
from autoctx.core.workspace import Workspace
from autoctx.providers import prices
from autoctx.store import cases

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def seeing(model):
    model.roles["agent"] = lambda seen: Say(colour_of(seen.files[0]))
    return model


def use(monkeypatch, provider):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", provider)
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "local")


@pytest.mark.parametrize("provider", ["openai-compatible", "openai", "anthropic"])
def test_images_and_pdfs_are_sent_in_the_form_that_the_sdk_declares(seeing, monkeypatch, provider):
    use(monkeypatch, provider)
    rows = [row | {"form": data_url(pdf(1), "application/pdf"), "q": "Which?"} for row in pictures(4, "set")]
    assert autoctx.evaluate(write_csv(rows, "set/data.csv"), input=["image", "form", "q"]).score == 1
    for seen in seeing.seen:
        parts = seen.body["messages"][-1]["content"]
        if provider == "anthropic":
            TypeAdapter(MessageParam).validate_python(seen.body["messages"][-1])
            assert [part["type"] for part in parts] == ["text", "image", "text", "document", "text"]
            assert parts[3]["source"]["media_type"] == "application/pdf"
        else:
            assert TypeAdapter(list[ChatCompletionContentPartParam]).validate_python(parts) == parts
            assert parts[3]["file"]["file_data"].startswith("data:application/pdf;base64,JVBER")
        assert seen.text.endswith("Which?") and "img0" not in json.dumps(seen.body)


def test_ollama_gets_images_beside_the_text(model, monkeypatch):
    use(monkeypatch, "ollama")
    model.script = [Raw(200, {"version": "1"})]
    model.roles["agent"] = lambda seen: Raw(200, {"message": {"content": colour_of(seen.files[0])}})
    assert autoctx.evaluate(pictures(4)).score == 1
    assert {seen.path for seen in model.seen} == {"/api/chat"}


def test_a_file_is_sent_as_what_it_is_whatever_its_name(seeing):
    rows = pictures(3)
    for row, form in zip(rows, ("JPEG", "BMP", "WEBP"), strict=True):
        Path(row["image"]).write_bytes(picture(COLOURS.index(row["label"]), form))
    assert autoctx.evaluate(rows).score == 1
    urls = [seen.body["messages"][-1]["content"][0]["image_url"]["url"] for seen in seeing.seen]
    assert sorted(url.partition(";")[0][11:] for url in urls) == ["jpeg", "png", "webp"]


def parts_with(content):
    bare = base64.b64encode(content).decode()
    return [
        {"type": "image_url", "image_url": {"url": data_url(content)}},
        {"type": "input_image", "image_url": data_url(content)},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": bare}},
    ]


def talks():
    parts = [[{"type": "text", "text": "Look:"}, parts_with(picture(n))[n % 3]] for n in range(12)]
    return [{"chat": [{"role": "user", "content": p}], "label": COLOURS[n % 2]} for n, p in enumerate(parts)]


def test_any_vendors_parts_reach_the_model_and_come_back_unchanged_to_a_function(seeing):
    assert autoctx.evaluate(talks()).score == 1
    got = []
    autoctx.evaluate(talks(), agent=lambda messages: got.append(messages) or "red")
    assert sorted(map(str, got)) == sorted(str(row["chat"]) for row in talks())


@pytest.mark.parametrize(
    ("provider", "content", "message"),
    [("vllm", pdf(1), "vllm takes none as the competitor"), ("codex", picture(1), "codex takes only text")],
)
def test_a_provider_that_cannot_take_a_file_refuses_first(model, monkeypatch, provider, content, message):
    use(monkeypatch, provider)
    with pytest.raises(autoctx.InputError, match=message):
        autoctx.evaluate([{"file": data_url(content), "label": "a"}])
    assert not model.seen


def test_the_judge_sees_the_file_and_not_its_path(seeing):
    seeing.roles["judge"] = lambda seen: Say(json.dumps({"score": int(colour_of(seen.files[0]) == "red")}))
    rows = [{"image": row["image"]} for row in pictures(4)]
    assert autoctx.evaluate(rows, rubric="It names the colour.").score == 0.5
    assert not any("img0" in seen.text for seen in seeing.seen)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "Row 7 of data.csv, in 'image': 'img/img005.png' is not in"),
        (lambda path: path.write_text("KEY=secret"), "Row 7 .* is damaged, or is no PNG"),
        (lambda path: path.write_bytes(picture(5)[:50]), "Row 7 .* is damaged"),
        (lambda path: path.write_bytes(pdf(5)[:200]), "Row 7 .* is a PDF that is damaged"),
        (lambda path: shutil.rmtree(path.parent), "Row 2 of data.csv has 'img/img000.png' in 'image'"),
        (lambda path: path.write_bytes(picture(0)), "Rows 2 and 7 .* duplicates with different labels"),
    ],
)
def test_a_bad_file_is_named_with_its_row_before_any_call(seeing, damage, message):
    write_csv(pictures())
    damage(Path("img/img005.png"))
    with pytest.raises(autoctx.InputError, match=message):
        autoctx.improve("data.csv")
    assert not seeing.seen


@pytest.mark.long
def test_a_changed_file_is_asked_about_again_and_the_others_are_not(seeing):
    autoctx.improve(write_csv(pictures()), gens=1)
    first = autoctx.evaluate("data")
    path, asked = attachments.REFERENCE.fullmatch(first.table()[0]["input"])[2], len(seeing.seen)
    Path(path).write_bytes(changed := picture(101 + int(path[-7:-4])))
    autoctx.evaluate("data.csv", name="other")
    again = [seen.files[0] for seen in seeing.seen[asked:]]
    assert changed in again and not {seen.files[0] for seen in seeing.seen[:asked]} & set(again)


def test_a_file_that_changes_during_a_run_is_not_scored_as_the_old_one():
    rows = pictures()

    def agent(path):
        for row in rows:
            Path(row["image"]).write_bytes(picture(200))
        return "red"

    with pytest.raises(autoctx.InputError, match="has changed since its row was read"):
        autoctx.evaluate(rows, agent=agent)


def test_copies_count_once_and_files_with_like_names_do_not(seeing):
    rows = [row | {"q": "What is the colour of the square in this picture?"} for row in pictures()]
    shutil.copy("img/img000.png", "copy.png")
    rows += [
        rows[0] | {"image": "copy.png"},
        rows[0] | {"image": data_url(picture(0)), "q": rows[0]["q"] + "!"},
    ]
    autoctx.improve(rows, input=["image", "q"], gens=1)
    stored = cases.every(database())
    assert (len(stored), len({case.unit for case in stored})) == (13, 12)


def test_a_path_that_a_customer_typed_uploads_nothing(model):
    model.roles["agent"] = Say("a")
    typed = pictures(1)[0]["image"]
    rows = [{"text": f"ticket {n}", "remark": "", "label": "a"} for n in range(5)]
    autoctx.evaluate([*rows, {"text": typed, "remark": typed, "label": "a"}], input=["text", "remark"])
    assert any(typed in seen.text for seen in model.seen) and not any(seen.files for seen in model.seen)


def test_a_message_cannot_name_a_file_outside_the_workspace(model, tmp_path_factory):
    (private := tmp_path_factory.mktemp("home") / "passport.png").write_bytes(picture(1))
    part = {"type": "image_url", "image_url": {"url": str(private)}}
    with pytest.raises(autoctx.InputError, match=r"Row 13 .* is not in"):
        autoctx.evaluate([*talks(), {"chat": [{"role": "user", "content": [part]}], "label": "red"}])
    assert not model.seen


@pytest.mark.long
def test_no_role_or_file_gets_base64_or_an_example_without_its_picture(model):
    model.roles["agent"] = Say("red")
    autoctx.improve([{"image": data_url(picture(n)), "label": COLOURS[n % 2]} for n in range(40)], gens=3)
    assert model.of("coach") and not any("iVBOR" in seen.text for seen in model.seen)
    assert all(len(seen.files) == 1 and len(seen.body["messages"]) == 2 for seen in model.of("agent"))
    assert not any(b"iVBOR" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_a_stored_file_is_erased_with_its_last_row():
    settings, (one, other) = Workspace().settings, (picture(1), picture(2))
    for content in (one, other):
        attachments.keep(settings, content)
    texts = [f"[image {attachments.hash_of(content)}]" for content in (one, other)]
    attachments.erase(settings, texts, texts[1:])
    assert [path.read_bytes() for path in attachments.store_of(settings).glob("[0-9a-f]*")] == [other]


def test_a_reservation_follows_pixels_and_pages_and_not_bytes():
    route = Route("competitor", "openai", "m", "", False, "fast", False, 0, (1e6, 0))

    def tokens(content):
        turns = [{"role": "user", "content": ""}]
        return prices.most(route, Request(turns, attached=(Attached(0, 0, File.of(content)),)))

    assert 1600 < tokens(picture(1) + bytes(3_000_000)) < 10_000
    assert tokens(picture(1, size=(4000, 3000))) > 4000 * 3000 / 32**2
    assert 30 * 3000 < tokens(pdf(1, pages=30)) < 30 * 10_000


def test_a_dollar_cap_holds_when_pictures_are_most_of_the_cost(model):
    model.roles["agent"] = Say("red", usage={"prompt_tokens": 5000})
    result = autoctx.improve(pictures(60), price=["small=10/0"], max_usd=0.5, concurrency=16)
    assert result.stop_reason == "max_usd" and 0.2 < result.spend.usd <= 0.5


def test_a_users_agent_and_scorer_get_a_path_that_they_can_open(model):
    name = write_csv(pictures(4, "set"), "set/data.csv")

    def look(path):
        return colour_of(Path(path).read_bytes())

    def scorer(output, input):
        return output == look(input)

    assert autoctx.evaluate(name, agent=look, scorer=scorer).score == 1

    def served(seen):
        data = seen.body["files"][seen.body["input"]].partition(",")[2]
        return Raw(200, {"output": colour_of(base64.b64decode(data))})

    model.reply_to = served
    assert autoctx.evaluate(name, agent=model.url).score == 1


def test_names_of_files_that_only_the_users_agent_can_find_stay_text():
    rows = [{"key": f"bucket/{n}.png", "label": f"bucket/{n}.png"} for n in range(4)]
    assert autoctx.evaluate(rows, agent=lambda key: key, input=["key"]).score == 1


def test_deep_grey_keeps_its_picture_and_a_jpeg_that_is_cut_off_is_refused():
    (deep := Image.new("I;16", (2, 1), 2000)).putpixel((1, 0), 60000)
    deep.save(saved := io.BytesIO(), "TIFF")
    assert Image.open(io.BytesIO(File.of(saved.getvalue()).content)).getextrema() == (0, 255)
    Image.effect_noise((200, 200), 50).save(saved := io.BytesIO(), "JPEG")
    with pytest.raises(ValueError, match="is damaged"):
        File.of(saved.getvalue()[:5000])


def test_missing_files_with_spaces_in_their_names_are_not_sent_as_text(seeing):
    rows = [{"image": f"shots/Screenshot {n} at 10.png", "label": COLOURS[n % 2]} for n in range(6)]
    with pytest.raises(autoctx.InputError, match="which is not in"):
        autoctx.evaluate(rows)


def test_other_rows_for_a_saved_scenario_are_sent_with_their_files(seeing):
    rows = pictures(24)
    autoctx.improve(write_csv(rows[:16]), gens=0)
    found = autoctx.evaluate("data", data=write_csv(rows[16:], "new.csv"))
    assert (found.score, found.cases) == (1, 8)


def test_a_row_with_a_file_is_forgotten_once_it_is_missing(seeing):
    rows = pictures(16)
    autoctx.improve(write_csv(rows), gens=0)
    write_csv(rows[1:])
    assert autoctx.forget("data", missing=True).rows == 1
