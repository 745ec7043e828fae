"""Which entries a playbook can do without, judged by their wording and their dates."""

from collections import Counter
from collections.abc import Collection, Mapping

from autoctx.core import wording
from autoctx.core.bundle import ENTRIES, Bundle, Component
from autoctx.core.memory import Retirement


def prunable(
    bundle: Bundle, credit: Mapping[str, int], today: str, protected: Collection[str] = ()
) -> list[Retirement]:
    """Of two that say the same or the opposite, the one with more `credit` stays.

    With equal credit the first wording stays, but a later contradiction corrects an earlier entry.
    """
    entries = bundle.of(*ENTRIES)
    found = {e: Retirement(e.id, e.text, f"it held until {e.until}") for e in entries if "" < e.until < today}
    always = bundle.loading.always if bundle.loading else ()
    holders = Counter(word for entry in entries for word in wording.key_words(entry.text))
    earlier: dict[str, list[Component]] = {}
    for entry in (entry for entry in entries if entry not in found):
        words = sorted(wording.key_words(entry.text), key=lambda word: (holders[word], word))
        # Two that clash share most of their words, and so at least one of the rarest third.
        near = dict.fromkeys(old for word in words[: len(words) // 3 + 2] for old in earlier.get(word, ()))
        for old in near:
            if old in found or _reach(old) != _reach(entry) or not wording.clash(old.text, entry.text):
                continue
            same = wording.repeats(old.text, entry.text)
            order = (old, entry) if same else (entry, old)
            stays, goes = sorted(order, key=lambda e: (-credit.get(e.id, 0), same and e.id not in always))
            if goes.id not in protected:
                reason = f"it {'repeats' if same else 'contradicts'} {stays.id}"
                found[goes] = Retirement(goes.id, goes.text, reason, stays.id)
            if entry in found:
                break
        for word in words:
            earlier.setdefault(word, []).append(entry)
    return list(found.values())


def _reach(entry: Component) -> tuple[object, ...]:
    """Entries that apply to different queries are not in each other's way."""
    return entry.scope, entry.subtask, entry.files, entry.events
