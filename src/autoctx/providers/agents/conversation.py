"""A chat request as the one message that an agent's command takes."""

import json
import re

from autoctx.core.route import Request

PLAIN_SYSTEM = "Do as the user's message asks."
"""With none, the agent would use its own, which is about code."""
EARLIER = "Earlier turns of this conversation follow. Reply to the last turn only, without any tags."


def flatten(request: Request, takes_schema: bool) -> tuple[str, str]:
    """The system prompt, and the message."""
    system = [turn["content"] for turn in request.messages if turn["role"] == "system"]
    turns = [turn for turn in request.messages if turn["role"] != "system"]
    if request.schema and not takes_schema:
        schema = json.dumps(request.schema, ensure_ascii=False)
        system.append(f"Reply with one JSON object and nothing else. It must fit this schema: {schema}")
    if len(turns) == 1:
        message = turns[0]["content"]
    else:
        message = "\n\n".join([EARLIER, *(f"<{t['role']}>\n{t['content']}\n</{t['role']}>" for t in turns)])
    return "\n\n".join(system) or PLAIN_SYSTEM, message


def unfenced(reply: str) -> str:
    """A model that is only asked for JSON, and not held to it, often puts it in a code block."""
    fenced = re.fullmatch(r"\s*```(?:json)?\s*(\{.*\})\s*```\s*", reply, re.DOTALL)
    return fenced[1] if fenced else reply
