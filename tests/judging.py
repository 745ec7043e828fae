"""Stand-ins for a judge. The task they know is to name three fruits."""

import json
import re

from loopback import Say

from autoctx_runtime.text import digest

FRUITS = ("apple", "banana", "cherry")
TASK, RUBRIC = "Name three fruits.", "Each of the three stocked fruits is named."


def judged(seen):
    return re.search(r"<(output-\w+)>\n(.*)\n</\1>", seen.text, re.DOTALL)[2]


def fruit_share(text):
    return sum(fruit in text for fruit in FRUITS) / len(FRUITS)


def judge_by(rule):
    """Answers in the form that it is asked for."""

    def reply(seen):
        score = rule(judged(seen))
        named = re.findall(r'"([^"]+)": <0 to 1>', seen.text.rpartition("</output-")[2])
        grade = {"score": score} if "score" in named else {"dimensions": dict.fromkeys(named, score)}
        missing = [fruit for fruit in FRUITS if fruit not in judged(seen)]
        return Say(json.dumps({"reasoning": f"It lacks {missing[0]}." if missing else "Whole."} | grade))

    return reply


fair = judge_by(fruit_share)


def reviser(seen):
    """Adds the fruit that the feedback asks for."""
    output = re.search(r"## Output\n(.*?)\n\n", seen.text, re.DOTALL)[1]
    return Say(f"{output} {re.search(r'It lacks ([a-z]+)', seen.text)[1]}")


LESSON = "Always name apple, banana and cherry."


def question(number):
    """Far enough from the others in wording to count as a case of its own."""
    return f"Customer {digest(number)[:8]} of {digest(number, 1)[:8]} wants {digest(number, 2)[:8]}"


def team(model, told="apple banana cherry", untold="apple"):
    """An agent that does well once the coach has told it how, and a fair judge."""
    model.roles |= {"judge": fair, "coach": Say(json.dumps({"lessons": [LESSON]}))}
    model.roles["agent"] = lambda seen: Say(told if LESSON in seen.text else untold)
