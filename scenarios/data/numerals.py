"""Reads numbers as people and models write them, and picks the one that a reply gives as its result.

Values are exact fractions, so that two long numbers never pass for each other.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction

from autoctx.scenarios.data import answers

LONGEST = 400
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"k": 10**3, "bn": 10**9, "lakh": 10**5, "crore": 10**7}
WORDS = dict(
    zip(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "  # noqa: SIM905
        "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety".split(),
        [*range(20), *range(20, 100, 10)],
        strict=True,
    )
)
CURRENCY = "[$£¥\u20a0-\u20bf฿]"
_WORD = "|".join([*WORDS, *(scale for scale in SCALES if len(scale) > 2)])
_HAN_SCALE = "十百千万萬亿億"
NUMBER = re.compile(
    rf"""(?P<sign> (?<![A-Za-z\d)%-])-(?:{CURRENCY}[ ]?)? | {CURRENCY}[ ]?-
               | \b(?i:negative|minus)[ ]{CURRENCY}? | [负負] )?
      (?: (?<![\d]) (?:(?P<whole>\d{{1,9}})[ ]{{1,2}})?
          (?P<above>\d++(?:\.\d++)?) [ ]?/[ ]? (?P<below>\d++(?:\.\d++)?)
        | (?P<han> (?:\d++(?:\.\d++)?[{_HAN_SCALE}]++)++\d*+ )
        | (?P<digits>
            (?: \d{{1,3}} (?:(?:,\d\d)*,\d{{3}})++ (?!\d) (?:\.\d++)?
              | \d{{1,3}} (?:[ ']\d{{3}}(?!\d))++ (?:[.,]\d++)?
              | \d{{1,3}} (?:\.\d{{3}}){{2,}}+ (?!\d) (?:,\d++)? | \d{{1,3}} \.\d{{3}} ,\d++
              | \d++ (?:[.,]\d++)?
              | (?<![\w.]) \.\d++ ) )
          (?: (?:[eE] | [ ]?[x*\u00d7][ ]?10\^) (?P<power>[-+]?\d{{1,3}}) (?!\d) )?
          (?P<tail> (?:[.,:/]\d++)++ )?
          (?: (?:[ ](?=\w\w))? (?P<scale>(?i:{"|".join(SCALES)}))\b )?
        | \b(?P<words> (?i: (?:{_WORD})\b (?:(?:[ -]|(?<=[dn])[ ]and[ ])(?:{_WORD})\b){{0,15}} ) )
        | (?P<han_words> [零〇一二两三四五六七八九十][零〇一二两三四五六七八九{_HAN_SCALE}]{{0,20}} )
      )
      (?P<percent> [ ]?(?:%|(?i:per[ ]?cent)\b) )?""",
    re.VERBOSE,
)
UNIT = re.compile(rf" ?({CURRENCY}|(?:[mck]?m|[mk]?g|lbs?|oz|m?[lL]|mi|ft|m?s|min|h|[KMGT]B|°[CF])\b)")
_OPERATOR = r"(?:[+*/\u00d7\u00f7-]|\b(?:x|to|or|plus|minus|times)\b|或者?|または)"
OPERATOR_BEFORE = re.compile(
    rf"(?:[\d)%]\$? ?{_OPERATOR} ?\(?{CURRENCY}?|(?:√|sqrt)[{{(]?|frac\{{|\}}\{{|"
    rf"between {CURRENCY}?[\d.,]+ and {CURRENCY}?)$"
)
OPERATOR_AFTER = re.compile(rf"\$?\)? ?{_OPERATOR} ?\(?-?{CURRENCY}?\d|\^\(?-?\d| ?(?:π|\\pi|\\sqrt|√)")
OFFERED = re.compile(rf"(?: ?[^\W\d]+)?\$?,? (?:or|and/or) (?:maybe |perhaps |possibly )?{CURRENCY}?")
NO_QUANTITY = re.compile(
    r"(?:[A-Za-z]{2}(?<!USD|EUR|GBP|INR)(?<!Rs)|[A-Z]|[A-Z]-|[\^_]\{?|\b(?i:step|no\.) |"
    r"(?:\b(?i:not|never|rather than|instead of)|n't(?: be)?|不是) ?" + CURRENCY + "?)$"
)
CIRCUMSTANCE = re.compile(
    r"\b(?:in|after|for|over|per|on|at|within|from|during|across|among|each|every|all|the|these|those|his|her|"
    rf"their|out of) {CURRENCY}?$",
    re.IGNORECASE,
)
DURATION = re.compile(
    r"\b(?:after|in|over) (?P<length>\d{1,4}) (?P<unit>minute|hour|day|week|month|year)", re.I
)
ASKS_FOR_TIME = re.compile(r"\b(?:how (?:long|soon|much time)|when (?:will|does|did))\b", re.IGNORECASE)
REMARK = re.compile(
    r"\([^()]{0,200}\)|(?<=[\w,*]) (?:because|since|which is|as there|given that)\b.*|"
    r": \d+ [a-z]+(?:,| and) \d[^=]*$"
)
BOLD = re.compile(r"\*\*([^*\n]{1,120})\*\*(?!:)(?<!:\*\*)")
LIST_NUMBER = re.compile(r"^[ #*]*+\d{1,2}[.)] +(?=\S)", re.MULTILINE)


@dataclass(frozen=True)
class Number:
    value: Fraction | None
    """None for digits that are no single number, such as a time, a range or one side of a sum."""
    start: int = 0
    end: int = 0
    places: int = 0
    """The digits after its point."""
    percent: bool = False
    unit: str = ""
    spelled: bool = False
    times: int = 1
    """What the letter in $5M stands for. It may also be a unit, so the number alone matches too."""

    def equals(self, wanted: "Number") -> bool:
        got, right = self.value, wanted.value
        if got is None or right is None or (self.unit and wanted.unit and self.unit != wanted.unit):
            return False
        if self.times != wanted.times and got * self.times == right * wanted.times:
            return True
        if 1 < self.times != wanted.times > 1:
            return False
        if self.percent and not wanted.percent and right.denominator > 1 and got / 100 == right:
            return True
        if wanted.percent and not self.percent and got.denominator > 1 and got == right / 100:
            return True
        return got == right or self._stands_for(right) or wanted._stands_for(got)

    def _stands_for(self, other: Fraction) -> bool:
        """Return whether this number is another, rounded.

        A decimal that never ends may be rounded to three digits, and a float may be off in its last.
        """
        assert self.value is not None
        digits = abs(self.value) * 10**self.places
        if self.places >= 9 and digits >= 10**14 and abs(self.value - other) <= abs(other) / 10**12:
            return True
        endless = pow(10, other.denominator.bit_length(), other.denominator) != 0
        return endless and self.places >= 2 and digits >= 100 and round(other, self.places) == self.value


def numbers_in(text: str) -> list[Number]:
    """Find the numbers in a `plain` text.

    Digits in a name, such as H2O, and a number that is denied are left out.
    """
    found: list[Number] = []
    for match in NUMBER.finditer(text):
        before, after = text[max(match.start() - 30, 0) : match.start()], text[match.end() : match.end() + 30]
        if NO_QUANTITY.search(before):
            continue
        number = _number(match, before, after)
        if found and OFFERED.fullmatch(text, found[-1].end, number.start):
            if not (number.equals(found[-1]) or found[-1].equals(number)):
                found[-1:] = [replace(found[-1], value=None), replace(number, value=None)]
        elif OPERATOR_BEFORE.search(before) or (OPERATOR_AFTER.match(after) and not OFFERED.match(after)):
            found.append(replace(number, value=None))
        else:
            found.append(number)
    return found


def _number(match: re.Match[str], before: str, after: str) -> Number:
    value, places = (None, 0) if match["tail"] or len(match[0]) > LONGEST else _value(match)
    sign = match["sign"] or ""
    if sign and re.search(r"\d $", before):  # a subtraction
        value = None
    currency, unit = re.search(f"{CURRENCY}(?=-?$)", before + sign), UNIT.match(after)
    letter = re.match(r"(?:MM|M|B|mn|m)\b" if currency else r"(?:MM|M|B)\b", after)
    unit = None if letter else unit
    return Number(
        -value if sign and value else value,
        *match.span(),
        places,
        percent=bool(match["percent"]),
        # A dollar sign on both sides is LaTeX's.
        unit=""
        if after.startswith("$")
        else unit[1].lower().removesuffix("bs")
        if unit
        else currency[0]
        if currency
        else "",
        spelled=bool(match["words"] or match["han_words"]),
        times=SCALES["billion" if letter[0] == "B" else "million"] if letter else 1,
    )


def _value(match: re.Match[str]) -> tuple[Fraction | None, int]:
    if match["above"]:
        above, below = Fraction(match["above"]), Fraction(match["below"])
        return (int(match["whole"] or 0) + above / below if below else None), 0
    if match["words"]:
        words = [word for word in re.split("[ -]", match["words"].lower()) if word != "and"]
        return _added_up([(Fraction((WORDS | SCALES)[word]), word in SCALES) for word in words]), 0
    if han := match["han"] or match["han_words"]:
        parts = re.findall(r"[\d.]+|.", han.replace("两", "二"))
        values = [Fraction(part if len(part) > 1 else unicodedata.numeric(part)) for part in parts]
        return _added_up([(value, part in _HAN_SCALE) for value, part in zip(values, parts, strict=True)]), 0
    digits = re.sub("[ ']", "", match["digits"])
    if re.fullmatch(r"(?!0)\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?", match["digits"]):
        digits = digits.replace(",", "")
    elif "," in digits or digits.count(".") > 1:
        digits = digits.replace(".", "").replace(",", ".")
    if digits.count(".") > 1:
        return None, 0
    scale = SCALES.get((match["scale"] or "").lower(), 1) * Fraction(10) ** int(match["power"] or 0)
    return Fraction(digits) * scale, len(digits.partition(".")[2]) if scale == 1 else 0


def _added_up(parts: list[tuple[Fraction, bool]]) -> Fraction | None:
    """Add up number words. A scale, such as "thousand", multiplies all the smaller terms before it."""
    terms: list[Fraction] = []
    for value, is_scale in parts:
        if is_scale:
            smaller = sum(term for term in terms if term < value)
            terms = [*(term for term in terms if term >= value), (smaller or 1) * value]
        elif terms and terms[-1] and terms[-1] < 20 and terms[-1] != 10:  # counting, as in "one two"
            return None
        else:
            terms.append(value)
    return sum(terms, Fraction(0))


def alone(text: str) -> Number | None:
    """Return the number that a `plain` text consists of, apart from markup and a currency."""
    found = numbers_in(text.replace("*", " ").strip()) if len(text) <= 2 * LONGEST else []
    rest = re.sub(rf"{CURRENCY}|[\s*_`\"'()\[\].。!+]", "", NUMBER.sub("", text)) if len(found) == 1 else text
    return found[0] if len(found) == 1 and not rest and found[0].value is not None else None


def result(text: str, question: str = "") -> Number | None:
    """Return the number that a `readable` reply arrives at. The question's own and durations count least."""
    given = {number.value for number in numbers_in(answers.plain(question[: answers.TAIL]))}
    if question and not ASKS_FOR_TIME.search(question):
        spans = (
            span for span in DURATION.finditer(text) if span["unit"].lower() not in question.lower()[-80:]
        )
        given |= {Fraction(span["length"]) for span in spans}
    if marked := answers.conclusion(text):
        heads_working = not marked.closed and re.search(r"=|^\W*(?i:first|let|step|to)\b", marked.text)
        if not heads_working and (number := _in_sentence(marked.text, given, leading=True)):
            return number
        text = marked.rest
    return _unmarked(text, given)


def _unmarked(text: str, given: set[Fraction | None]) -> Number | None:
    said = answers.sentences(LIST_NUMBER.sub("", text))
    last = None
    for sentence in reversed(said):
        number = _in_sentence(sentence, given)
        if number and (answers.LEAD_IN.match(sentence) or alone(sentence)) and not _incidental(number):
            last = last or number
            if last is number:
                return number
        if number and (last is None or last.spelled) and not (last and number.spelled):
            last, worked = number, "=" in sentence
        if last and not last.spelled:
            break
    if last is None:
        return None
    if opening := alone(said[0]):
        return opening
    bold = [number for part in BOLD.findall(text) for number in numbers_in(part)]
    stressed = len({number.value for number in bold}) == 1 and BOLD.search(said[0]) and not worked
    return bold[0] if stressed else last


def _incidental(number: Number) -> bool:
    """Return whether it is "one", which is seldom a count, and whose character is part of many words."""
    return number.spelled and number.value == 1


def _in_sentence(sentence: str, given: set[Fraction | None], *, leading: bool = False) -> Number | None:
    """Return a sentence's result. With `leading`, that is a number at its start, whatever follows it."""
    stressed = [part for part in BOLD.findall(sentence) if re.search(r"\d", part)]
    for part in (*(stressed if len(stressed) == 1 else []), REMARK.sub("", sentence), sentence):
        part = part.replace("**", "").replace("`", "")
        found = numbers_in(part)
        if found and leading and found[0].value is not None and not part[: found[0].start].strip(" $_\"'"):
            return found[0]
        if found := [number for number in found if not number.spelled] or found:
            return _likeliest(part, found, given)
    return None


def _likeliest(sentence: str, found: list[Number], given: set[Fraction | None]) -> Number:
    equals = max(sentence.rfind(sign) for sign in "=≈")

    def likelihood(number: Number) -> tuple[bool, int, int]:
        before, after = sentence[max(number.start - 12, 0) : number.start], sentence[number.end :][:2]
        circumstance = bool(CIRCUMSTANCE.search(before) or re.match("-[a-z]", after))
        follows_equals = bool(re.search(r"(?:[=≈]|\b(?:it is|gives|makes|leaves))[ $]*$", before))
        merit = 2 * follows_equals - circumstance - (number.value is not None and number.value in given)
        return number.start > equals, merit, number.start

    return max(found, key=likelihood)
