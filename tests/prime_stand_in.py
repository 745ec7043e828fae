"""A loopback stand-in for Prime Intellect, written from the SDK's source. A sandbox is a folder.

It ignores idempotency keys, so every creation that reaches it makes a sandbox, and is counted.
"""

import email
import json
import os
import struct
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from prime_sandboxes._proto.command_session.command_session_pb2 import StartRequest, StartResponse


def now():
    return datetime.now(UTC).isoformat()


class Prime(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.creations, self.sandboxes, self.commands = [], {}, []
        self.faults = {}
        """By step, such as "before create" or "after delete": a function that is called once. It may
        return a status to answer with, or "drop"."""
        self.arrives_as, self.listing = {}, True
        self.gpu_says("NVIDIA H100 80GB HBM3, 71.5 W")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def gpu_says(self, line):
        (self.folder / "nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'\n")
        (self.folder / "nvidia-smi").chmod(0o755)

    @property
    def alive(self):
        return [name for name, sandbox in self.sandboxes.items() if sandbox["status"] == "RUNNING"]

    def create(self, asked):
        name = f"box{len(self.creations)}"
        self.creations.append(asked)
        self.sandboxes[name] = {
            **{"id": name, "name": asked["name"], "labels": asked["labels"], "status": "RUNNING"},
            **{"dockerImage": asked["docker_image"], "timeoutMinutes": asked["timeout_minutes"]},
            **{
                "gpuCount": asked["gpu_count"],
                "gpuType": asked.get("gpu_type"),
                "region": asked.get("region"),
            },
            **{"cpuCores": 1, "memoryGB": 1, "diskSizeGB": 1, "diskMountPath": "/"},
            **{"createdAt": now(), "updatedAt": now(), "networkAllowlist": asked.get("network_allowlist")},
            **self.arrives_as,
        }
        (self.folder / name).mkdir()
        return self.sandboxes[name]

    def inside(self, name, text):
        return text.replace("/tmp/autoctx", f"{self.folder / name}/autoctx")

    def run(self, name, command):
        self.commands.append(command)
        environ = {"PATH": f"{self.folder}:{os.environ['PATH']}", "HOME": str(self.folder / name)}
        argv = ["bash", "-c", self.inside(name, command)]
        done = subprocess.run(argv, capture_output=True, cwd=self.folder / name, env=environ)
        events = [{"data": {"stdout": done.stdout}}, {"data": {"stderr": done.stderr}}]
        events.append({"end": {"exit_code": done.returncode, "exited": True}})
        frames = [*((0, StartResponse(event=event).SerializeToString()) for event in events), (2, b"{}")]
        return b"".join(struct.pack(">BI", flag, len(data)) + data for flag, data in frames)


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        url = urlsplit(self.path)
        self.query, self.body = parse_qs(url.query), self.read_body()
        _, name, *rest = [*url.path.removeprefix("/api/v1").strip("/").split("/"), ""]
        usual = {"POST": "create", "GET": "get" if name else "list", "DELETE": "delete"}[self.command]
        step = rest[0].partition(".")[0].replace("-", "_") if rest and rest[0] else usual
        fault = self.server.faults.pop(f"before {step}", lambda: None)()
        reply = fault or getattr(self, step)(name)
        self.send(fault or self.server.faults.pop(f"after {step}", lambda: None)() or reply)

    do_GET = do_POST = do_DELETE = handle_any

    def read_body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def send(self, reply):
        if reply == "drop":
            return
        status, reply = (reply, {"detail": "as the test asked"}) if isinstance(reply, int) else (200, reply)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with suppress(ConnectionError):  # the caller was killed
            self.send_response(status)
            self.send_header("content-type", f"application/{'connect+proto' if data is reply else 'json'}")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def create(self, _):
        return self.server.create(json.loads(self.body))

    def list(self, _):
        found = [s for s in self.server.sandboxes.values() if self.query["labels"][0] in s["labels"]]
        return {"sandboxes": found if self.server.listing else [], "page": 1, "perPage": 50, "hasNext": False}

    def get(self, name):
        return self.server.sandboxes[name]

    error_context = get

    def delete(self, name):
        self.server.sandboxes[name] |= {"status": "TERMINATED", "terminatedAt": now()}
        return {}

    def egress_policy(self, name):
        policy = {"allowlist": self.server.sandboxes[name]["networkAllowlist"]}
        return {"policy": policy, "generation": 1, "applied_generation": 1, "applied": True}

    def auth(self, name):
        token = {"token": "t", "expires_at": "2100-01-01T00:00:00+00:00"}
        return token | {"gateway_url": self.server.url, "user_ns": "gateway", "job_id": name}

    def upload(self, name):
        if name not in self.server.alive:
            return 404
        form = email.message_from_bytes(
            f"content-type: {self.headers['content-type']}\n\n".encode() + self.body
        )
        text, path = form.get_payload(0).get_payload(decode=True).decode(), self.query["path"][0]
        Path(self.server.inside(name, path)).write_text(self.server.inside(name, text))
        return {"success": True, "path": path, "size": len(text), "timestamp": now()}

    def command_session(self, name):
        return self.server.run(name, StartRequest.FromString(self.body[5:]).command.args[1])

    def log_message(self, *_):
        pass
