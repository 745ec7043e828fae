"""The loopback model as coding agents need it: streamed, in three protocols, and able to call a tool."""

import json
import time
from dataclasses import dataclass

from loopback import TOKENS_IN, TOKENS_OUT, Handler, Hang, Loopback, Raw, Say, Seen


@dataclass
class Use:
    """A reply that calls one of the agent's tools."""

    tool: str
    arguments: dict


class Streaming(Loopback):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = StreamingHandler


class StreamingHandler(Handler):
    def do_GET(self):
        self.send(Raw(404))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        if path not in PROTOCOLS:
            return self.send(Raw(404))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.reply_to(Seen(path, headers, as_chat(body), time.monotonic()))
        if isinstance(reply, Hang):
            return time.sleep(reply.seconds)
        if isinstance(reply, Say | Use):
            events = PROTOCOLS[path](reply, body["model"])
            reply = Raw(200, "".join(map(_event, events)), {"content-type": "text/event-stream"})
        self.send(reply)


def as_chat(body):
    """Any protocol's request as plain turns, with the original under `sent`."""
    turns = [
        {"role": turn.get("role", "tool"), "content": _text(turn.get("content") or turn.get("output"))}
        for turn in body.get("messages") or body["input"]
    ]
    system = [_text(body.get("system") or body.get("instructions"))]
    system += [turn["content"] for turn in turns if turn["role"] in ("system", "developer")]
    spoken = [turn for turn in turns if turn["role"] not in ("system", "developer")]
    return {"system": "\n".join(system).strip(), "messages": spoken, "sent": body}


def _text(content):
    if isinstance(content, list):
        return "\n".join(_text(block.get("text") or block.get("content")) for block in content)
    return content or ""


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


def _chat(reply, model):
    if isinstance(reply, Use):
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        delta, finish = {"tool_calls": [call]}, "tool_calls"
    else:
        delta, finish = {"content": reply.text}, "length" if reply.cut_off else "stop"
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": model}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    yield chunk | {"choices": [], "usage": usage | {"total_tokens": TOKENS_IN + TOKENS_OUT}}
    yield "[DONE]"


def _messages(reply, model):
    if isinstance(reply, Use):
        block = {"type": "tool_use", "id": "toolu_1", "name": reply.tool, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
        stop = "max_tokens" if reply.cut_off else "end_turn"
    message = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant", "model": model}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": 1}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": TOKENS_OUT}}
    yield {"type": "message_stop"}


def _responses(reply, model):
    if isinstance(reply, Use):
        item = {"type": "function_call", "call_id": "call_1", "name": reply.tool}
        item["arguments"] = json.dumps(reply.arguments)
    else:
        item = {"type": "message", "id": "msg_1", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply.text}]
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    response = {"id": "resp_1", "model": model, "usage": usage}
    yield {"type": "response.created", "response": {"id": "resp_1"}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    if isinstance(reply, Say) and reply.cut_off:
        reason = {"incomplete_details": {"reason": "max_output_tokens"}}
        yield {"type": "response.incomplete", "response": response | reason}
    else:
        yield {"type": "response.completed", "response": response}


PROTOCOLS = {"/v1/chat/completions": _chat, "/v1/messages": _messages, "/v1/responses": _responses}
