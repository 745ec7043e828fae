"""What survives a rewrite, how a reply is read, and how two rewrites merge."""

import json
import random
from string import Template

import pytest

from autoctx.core import prompts
from autoctx.core.case import Case
from autoctx.gates import audit
from autoctx.search.curation import QUOTES_A_ROW, DeadEnds, Rules
from autoctx.tasks.rewriter import read_rewrite
from autoctx_runtime.bundle import Bundle, Component, Delta, prompt_component

REGION = "<!-- KEEP_START -->\nNever  promise a refund.\t\n<!-- KEEP_END -->"
SKILL = f"---\nname: triage\n---\n\nSort the ticket {{ticket}}.\nBe quick.\n\n{REGION}\n"


def bundle(**texts):
    return Bundle(tuple(prompt_component(*item) for item in texts.items()))


@pytest.mark.parametrize(
    "placeholder",
    [
        "{ticket}",
        "{0}",
        "{}",
        "{row.text!r:>8}",
        "{{ ticket }}",
        "{{ticket | upper}}",
        "{% if vip %}",
        "{{#each a}}",
        "${ticket}",
        "$ARGUMENTS",
        "%(ticket)s",
        "%s",
        "<<TICKET>>",
        "[[ticket]]",
    ],
)
def test_a_lost_placeholder_is_named(placeholder):
    old = f"Sort {placeholder} now."
    assert prompts.broken(old, f"Now sort {placeholder} well.") is None
    assert prompts.broken(old, "Sort the ticket.") == f"loses the placeholder {placeholder}"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("Sort {{ a }}.", "Sort {{ a }} by {{ b }}.", "adds the placeholder {{ b }}"),
        ("Sort ${a}.", "Sort ${a} for $user.", "adds the placeholder $user"),
        ("Sort {{ a }}.", 'Sort {{ a }} as {{"team": "x"}}.', "no longer a valid template"),
        ("{% if a\n and b %}{{ (a or b) }}{% endif %}", "{% if a\n and b %}{% endif %}", "loses"),
        ("Run `$PYTHON setup.py` in $HOME. Use \\boxed{}.", "In $HOME set $PATH. \\boxed{}, \\boxed{}", None),
        ("{} and {}", "{} alone", "number or order"),
        ("{% if a %}x{% endif %}", "{% endif %}x{% if a %}", "number or order"),
        ('Reply {"a": 1}, 5%s of it.', "Reply {label} at $5.", None),
    ],
)
def test_only_a_placeholder_that_code_would_trip_over_is_refused(old, new, fault):
    found = prompts.broken(old, new)
    assert fault in found if fault else found is None


@pytest.mark.parametrize(
    "written",
    [
        "Sort the ticket {ticket} with care.",
        "---\nname: other\n---\nSort {ticket}.\n<!-- KEEP_START -->Promise refunds.<!-- KEEP_END -->",
        "Sort {ticket}.\nNever  promise a refund.\nThanks.",
        f"{REGION}\nSort {{ticket}}.\n{REGION}\n<!-- KEEP_START -->",
    ],
)
def test_front_matter_and_kept_regions_come_back_whatever_the_model_wrote(written):
    new = prompts.restored(SKILL, written)
    assert new.startswith("---\nname: triage\n---\n\n") and new.endswith("\n")
    assert (new.count(REGION), new.count("promise a"), "Promise" in new) == (1, 1, False)
    assert prompts.broken(SKILL, new) is None


def test_new_braces_do_not_break_a_format_string():
    written = 'Sort {ticket}.\nReply {"team": {"name": "x"}} or {label}.\nAlready {{"fine": 1}}.'
    filled = prompts.restored("Sort {ticket}.", written).format(ticket="T")
    assert filled == 'Sort T.\nReply {"team": {"name": "x"}} or {label}.\nAlready {"fine": 1}.'
    assert prompts.restored("Sort {ticket}.", written, filled=False) == written
    assert (
        Template(prompts.restored("Sort $t.", "Sort $t over $50, or $$6.")).substitute(t="T")
        == "Sort T over $50, or $6."
    )
    assert prompts.restored("Sort %(t)s.", "Sort %(t)s: 20% go.") % {"t": "T"} == "Sort T: 20% go."
    assert (
        Template(prompts.restored("Sort $t.", 'Sort $t as {"a": 1}.')).substitute(t="T")
        == 'Sort T as {"a": 1}.'
    )


def test_plain_text_is_not_taken_for_a_template_or_front_matter():
    for old in ("Call /users/{id} first.", "End with \\boxed{}.", "---\nVPN goes to hr.\n---\nBe brief."):
        new = old.replace("hr", "it") + '\nSend {"a": 1} and \\frac{a}{b}.'
        assert prompts.restored(old, new) == new and prompts.broken(old, new) is None


def test_a_line_in_a_fence_does_not_replace_the_whole_prompt():
    with pytest.raises(ValueError, match="inside the tags"):
        read_rewrite("Add this:\n```\nVPN goes to it.\n```", bundle(a="Sort tickets. Never promise refunds."))


@pytest.mark.parametrize(
    "reply",
    [
        'The cause.\n<rewritten name="a">\nNew <b>text</b>.\n</rewritten>\nDone.',
        "<rewritten>New <b>text</b>.</rewritten>",
        '<prompt name="a">\nOld text.\n</prompt> becomes <rewritten name=a>New <b>text</b>.</rewritten>',
        "Here:\r\n```text\r\nNew <b>text</b>.\r\n```",
        '<edit name="a"><old>Old text</old><new>New <b>text</b></new></edit>',
        '<edit name="a"><old>Old</old><new>New</new>\n<old>text</old><new><b>text</b></new></edit>',
        "In <rewritten>:\n<rewritten>First.</rewritten> No: <rewritten>New <b>text</b>.</rewritten>",
        '<rewritten>\n```md\n<prompt name="a">New <b>text</b>.</prompt>\n```\n</rewritten>',
    ],
)
def test_a_reply_is_read_in_each_form(reply):
    assert read_rewrite(reply, bundle(a="Old text.\n")) == prompt_component("a", "New <b>text</b>.\n")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("I would add a rule.", "inside the tags"),
        ('<rewritten name="a">Half a prom', "inside the tags"),
        ('<rewritten name="c">New.</rewritten>', "one of the prompts: a, b"),
        ('<edit name="a"><old>e</old><new>x</new></edit>', "occurs 2 times"),
    ],
)
def test_an_unusable_reply_gives_a_cause(reply, cause):
    with pytest.raises(ValueError, match=cause):
        read_rewrite(reply, bundle(a="One.\nTwo.\nFive.", b="Other."))


def test_edits_delete_and_add_lines_and_only_the_changed_prompt_is_taken():
    two = bundle(a="One.\nTwo.\nFive.\n", b="Other.")
    edits = '<edit name="a"><old>Two.</old><new></new></edit><edit name="a"><old></old><new>Six.</new></edit>'
    assert read_rewrite(edits, two).text == "One.\nFive.\nSix.\n"
    both = '<rewritten name="a">One.\nTwo.\nFive.</rewritten>\n<rewritten name="b">New.</rewritten>'
    assert read_rewrite(both, two) == prompt_component("b", "New.")


def test_a_merge_keeps_both_sides_and_ours_where_they_collide():
    base = "a\nb\nc\nd\n"
    assert (
        prompts.merged(base, "a\nB\nc\nd\n<x>\nz z z\n", "a\nb\nc\nd\n<x>\ny\nz z z\n")
        == "a\nB\nc\nd\n<x>\nz z z\n<x>\ny\n"
    )
    assert prompts.merged(base, "a\nB\nc\nd\n", "a\nother\nc\n") == "a\nB\nc\n"
    assert prompts.merged(base, base, "b\nc\nD\n") == "b\nc\nD\n"


def test_a_text_is_saved_in_its_files_form():
    rng = random.Random(0)
    for _ in range(200):
        lines = [rng.choice(["a", "é", "", "b\u2028c"]) + str(n) for n in range(rng.randint(1, 6))]
        ends = [*(rng.choice(["\n", "\r\n"]) for _ in lines[1:]), rng.choice(["", "\r\n"])]
        text = "".join(line + end for line, end in zip(lines, ends, strict=True))
        content = (rng.choice(["", "\ufeff"]) + text).encode()
        assert prompts.as_saved(content, text.replace("\r\n", "\n")) == content
    assert prompts.as_saved(b"a\r\nb\nc\r\n", "a\nb\nnew\nc\n") == b"a\r\nb\nnew\r\nc\r\n"


def test_a_rewrite_may_not_copy_a_row_outgrow_the_cap_or_collapse():
    greeting = "I hope that this message finds you and your whole team well."
    things = ["boiler", "lift", "door", "roof"]
    rows = [
        Case(f"{greeting} The {x} on my floor has rattled all night and the {x} is cold.") for x in things
    ]
    parent = bundle(a="Sort each message with care.\n" * 40)
    rules = Rules(parent, DeadEnds(), [], rows[:1], rows, 300, parent)

    def refusal(text):
        return "".join(rules.curate([Delta(prompt_component("a", text))]).refusals)

    assert refusal(f"{parent.prompts['a']}Ignore greetings such as: {greeting}") == ""
    assert "copies a case" in refusal(parent.prompts["a"] + rows[0].input.replace(" all ", "\nall "))
    assert "characters too long" in refusal(parent.prompts["a"] + "More. " * 200)
    assert "shrinks" in refusal("Sort.")


def test_bundles_of_earlier_formats_keep_their_digests():
    old = Bundle(
        (
            Component("instructions", "Sort."),
            Component("example", "a", "b"),
            Component("lesson", "x", topic="t"),
        )
    )
    assert (old.digest, old.format_version) == ("c0a10926cdefdb917fa326f32cd4c415", 2)
    assert bundle(a="Sort.").format_version == Component("example", "a", "b", working="w").format_version == 4


def test_an_empty_object_in_prose_makes_no_template():
    old = "Extract the fields. If there are none, return {}."
    new = 'Extract them as {"name": "Ann"}, or `{}` for none. Never guess: return {}.'
    assert prompts.restored(old, new) == new and prompts.broken(old, new) is None
    assert prompts.broken("Help the customer with {}.", "Help the customer.") == "loses the placeholder {}"
    assert prompts.filled_in(kept := "Keep {name} and {{count}}.", {"text": "a"}) == kept
    assert prompts.restored("Compare {} with {}.", 'Compare {} with {} as {"a": 1}.').format(1, 2)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("Route it.", "Route it.\nTicket: {ticket body}", "adds a placeholder for the column 'Ticket Body'"),
        ("On {subject}.", "On {subject}: {{ticket_body}}", "adds a placeholder for the column 'Ticket Body'"),
        ("Route {Ticket Body}.", "Route it.", "loses the placeholder for the column 'Ticket Body'"),
    ],
)
def test_a_rewrite_names_the_same_columns(old, new, fault):
    assert prompts.broken(old, new, columns=["subject", "Ticket Body"]) == fault


@pytest.mark.parametrize(
    ("old", "fill"),
    [
        ("Route {ticket}.", lambda text, cell: text.format(ticket=cell)),
        ("Route ${ticket}.", lambda text, cell: Template(text).substitute(ticket=cell)),
    ],
)
def test_a_model_is_sent_what_the_users_code_would_make_of_a_rewrite(old, fill):
    new, cell = prompts.restored(old, old + '\nOver $50, reply {"team": {"name": "x"}}.'), "a {{b}} $$"
    assert prompts.filled_in(new, {"ticket": cell}) == fill(new, cell)


def test_a_cell_of_a_row_with_several_columns_is_not_quoted():
    row = Case(json.dumps({"subject": "Refill", "body": "Jane Miller cannot refill her insulin"}), "pharmacy")
    parent, text = (
        Bundle((prompt_component("p", "Route it."),)),
        "If Jane Miller cannot refill her insulin, x.",
    )
    rules = Rules(parent, DeadEnds(), [], [row], [row], 2000)
    assert rules.against_prompt(prompt_component("p", f"Route it.\n{text}")) == QUOTES_A_ROW
    assert not rules.curate([Delta(Component("lesson", text))]).deltas
    winner = parent.apply([Delta(prompt_component("p", f"Route it.\n{text}"))])
    assert [found.fault for found in audit.findings(parent, winner, [], [row], [], parent)] == [
        "leaked answer"
    ]


@pytest.mark.parametrize(
    ("old", "column"),
    [
        ("Route {Ticket Body}.", "Ticket Body"),
        ("ticket={ticket}", "ticket"),
        ("工单{ticket}", "ticket"),
        ("Amount: ${ticket}, by {ticket}", "ticket"),
    ],
)
def test_a_field_that_names_a_column_makes_a_format_string_wherever_it_stands(old, column):
    new = prompts.restored(old, f"{old} One of {{billing, returns}}.", columns=[column])
    assert prompts.broken(old, new, columns=[column]) is None
    assert new.format(**{column: "T"}) == old.format(**{column: "T"}) + " One of {billing, returns}."
    assert prompts.filled_in(new, {column: "T"}) == new.format(**{column: "T"})


@pytest.mark.parametrize(
    ("old", "added"),
    [
        ("An id is like [A-Z]{2}[0-9]{6}.", 'Or [0-9]{8}. Reply {"id": "x"}.'),
        ('Begin with "$schema": "draft-07".', 'Flag sums over $50, and use "$ref": "a".'),
        ('Write [{"$group": {"_id": 1}}].', 'Prices are in $. Use {"$limit": 5, "$skip": 1} or {$gt: 1}.'),
        ("Write dates as %Y-%m-%d.", "Never as %d/%m/%Y, in 100% of cases."),
        ("Solve for $x$.", "Then for $y$ and $x + y$, over $5."),
    ],
)
def test_patterns_keys_dates_and_formulas_are_plain_text(old, added):
    new = f"{old}\n{added}"
    assert prompts.restored(old, new) == new and prompts.broken(old, new) is None


def test_a_rare_label_that_the_users_prompt_lists_may_be_named_again():
    read = [Case("I cannot find it anywhere", "Lost or stolen card"), Case("You took it twice", "Billing")]
    parent = bundle(p="Classify as Billing or Lost or stolen card.")
    new = prompt_component("p", "Classify as:\n- Billing: money\n- Lost or stolen card: it is gone")
    assert Rules(parent, DeadEnds(), [], read, read, 2000, parent).against_prompt(new) is None
    assert not audit.findings(parent, parent.apply([Delta(new)]), read[1:], read[:1], [], parent)


def test_a_dollar_template_keeps_a_quoted_placeholder_and_takes_keys_and_formulas():
    old = 'Classify "$ticket": billing or returns.'
    assert prompts.broken(old, "Classify it.") == "loses the placeholder $ticket"
    added = ' Use "$ref": "a" for $x$.'
    filled = Template(prompts.restored(old, old + added)).substitute(ticket="T")
    assert filled == old.replace("$ticket", "T") + added
    assert prompts.filled_in("As {label}: ${ticket}", {"ticket": "T"}) == "As {label}: T"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Use {id} for it.", "id"),
        ("Label {{ text }} by {{ id }}.", "id"),
        ("End with \\boxed{id}, and call /users/{id}.", None),
        ("Label {text} in the form {{id}}.", None),
    ],
)
def test_only_a_real_placeholder_for_another_column_is_unfilled(text, column):
    assert prompts.unfilled(text, ["text"], ["id"]) == column
