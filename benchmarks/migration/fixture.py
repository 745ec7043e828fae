"""A scripted stand-in for both models. It knows the answers, so it tests only the plumbing."""

import json

from provider import Provider

TOOL = """import json
def solve(input):
    old = json.loads(input)
    name = old["name"]
    return json.dumps({
        "id": "C" + str(old["no"]).zfill(5),
        "surname": (name.split(",")[0] if "," in name else name.split()[-1]).upper(),
        "cents": round(old["balance"] * 100),
        "mail": old["opt_out"] == "N",
    })
"""


def start(rows: list[dict[str, str]]) -> str:
    """Returns its address. Shown any example it gets three fields right, or two as `cheap`; else one."""
    answers = {row["input"]: json.loads(row["expected"]) for row in rows}
    examples = [json.dumps({"input": row["input"], "returns": row["expected"]}) for row in rows[:2]]

    def reply(request: dict, serial: int) -> dict:
        *earlier, asked = request["messages"]
        if "Write one tool" in asked["content"]:
            return {"code": TOOL, "examples": examples}
        if asked["content"] not in answers:
            return {"findings": [], "lessons": [], "conflicts": [], "bench": []}
        right = 1 if len(earlier) < 2 else 2 if request["model"] == "cheap" else 3
        return dict(list(answers[asked["content"]].items())[:right])

    return Provider(0, reply).start()["AUTOCONTEXT_AGENT_BASE_URL"]
