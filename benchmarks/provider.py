"""A loopback model for the benchmarks of plumbing. It counts what it is sent, and learns only by copying."""

import asyncio
import json
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

TOKENS_IN, TOKENS_OUT = 100, 10


def rows(count, start=0, topics=40):
    """Each names a topic, whose label only an example reveals."""
    return "text,label\n" + "".join(
        f"note {i} is about topic{i % topics}x,team{i % topics % 8}\n" for i in range(start, start + count)
    )


def copier(request, serial):
    *earlier, asked = (turn["content"] for turn in request["messages"])
    topic = re.fullmatch(r"note \d+ is about (topic\d+x)", asked)
    if topic:
        shown = (answer for text, answer in pairwise(earlier) if topic[1] in text)
        content = json.loads(next(shown, '{"answer": "team0"}'))
    else:
        content = {"findings": [], "lessons": [], "conflicts": [], "bench": []}
    return content | {"serial": serial}


@dataclass
class Provider:
    latency: float
    reply: Callable[[dict, int], dict] = copier
    requests: list[bytes] = field(default_factory=list)
    """A reply's `serial` is the place of its request here."""
    listener: socket.socket = field(default_factory=lambda: socket.create_server(("127.0.0.1", 0)))

    def start(self):
        """Returns the settings that route every role here."""
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()
        return {
            "AUTOCONTEXT_AGENT_PROVIDER": "openai-compatible",
            "AUTOCONTEXT_AGENT_BASE_URL": f"http://127.0.0.1:{self.listener.getsockname()[1]}/v1",
            "AUTOCONTEXT_AGENT_DEFAULT_MODEL": "copier",
            "no_proxy": "127.0.0.1",
        }

    async def _serve(self):
        await (await asyncio.start_server(self._talk, sock=self.listener, backlog=1024)).serve_forever()

    async def _talk(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                reply = _completion(self.reply(json.loads(body), len(self.requests)))
                self.requests.append(body)
                await asyncio.sleep(self.latency)
                head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
                writer.write(head % len(reply) + reply)
        writer.close()


def _completion(content):
    message = {"role": "assistant", "content": json.dumps(content)}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    return json.dumps({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}).encode()
