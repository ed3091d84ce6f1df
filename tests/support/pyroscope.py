"""Stands in for Pyroscope on loopback, and holds requests to the rules of its /ingest."""

import gzip
import json
import re
import ssl
import subprocess
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from .exports import pprof_top

NAME = r"([\w./-]+)\{((?:[A-Za-z_]\w*=[^,}]+,?)*)\}"
MOST_STACKS, MOST_FRAMES, BURST_BYTES = 16000, 1000, 2 << 20


class Answer(NamedTuple):
    status: int = 200  # 0 closes the connection
    body: bytes = b""
    headers: dict = {}
    after: threading.Event = None


def failure(words):
    """How /ingest passes on whatever went wrong behind it."""
    message = f"pushing IngestInput-pprof failed {words}"
    return Answer(422, json.dumps({"code": "unknown", "message": message}).encode())


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def fields(data):
    """A protocol buffer's values by field number."""
    found, at = {}, 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at:][:value], at + value
        found.setdefault(key >> 3, []).append(value)
    return found


class Request:
    def __init__(self, handler):
        url = urlsplit(handler.path)
        self.path, self.query = url.path, dict(parse_qsl(url.query))
        self.headers, self.time = handler.headers, time.monotonic()
        self.body = handler.rfile.read(int(self.headers["Content-Length"]))
        self.plain = gzip.decompress(self.body)
        self.fields = fields(memoryview(self.plain))
        self.strings = [str(text, "utf-8") for text in self.fields[6]]
        self.time_ns, self.duration_ns = self.fields[9][0], self.fields[10][0]

    def pair(self, message):
        return tuple(self.strings[fields(message).get(number, [0])[0]] for number in (1, 2))

    def types(self):
        period = self.pair(self.fields[11][0])
        return [":".join(self.pair(message) + period) for message in self.fields[1]]

    def series(self):
        """Samples by labels, where those of the name win."""
        service, pairs = re.fullmatch(NAME, self.query["name"], re.A).groups()
        named = dict(pair.split("=", 1) for pair in pairs.split(",") if pair)
        counts = Counter()
        for sample in map(fields, self.fields[2]):
            labels = {**dict(map(self.pair, sample[3])), **named, "service_name": service}
            counts[frozenset(labels.items())] += varint(sample[2][0], 0)[0]
        return counts

    def check(self):
        assert self.path.endswith("/ingest") and self.query["format"] == "pprof"
        assert re.fullmatch(NAME, self.query["name"], re.A)
        assert "Content-Encoding" not in self.headers
        begin, end = (int(self.query[key]) * 10**9 for key in ("from", "until"))
        assert begin <= self.time_ns < self.time_ns + self.duration_ns <= end
        assert 0 < len(self.fields[2]) <= MOST_STACKS and len(self.plain) <= BURST_BYTES
        assert "-" not in "".join(self.types())

        # The last byte of each packed number is below 128.
        stacks = (fields(sample)[1][0] for sample in self.fields[2])
        assert all(sum(byte < 128 for byte in stack) <= MOST_FRAMES for stack in stacks)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver, request = self.server.receiver, Request(self)
        answer = receiver.script.pop(0) if receiver.script else receiver.policy(request)
        if answer.status == 200 and not answer.body:
            receiver.accepted.append(request)
        receiver.requests.append(request)

        if answer.after:
            answer.after.wait(120)
        if not answer.status:
            self.close_connection = True
            return
        self.send_response(answer.status)
        for header in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *arguments):
        pass


class Receiver:
    """Answers from `script` while that lasts, and then by `policy`. It has its port at once, but
    refuses connections until listen()."""

    def __init__(self):
        self.script, self.policy = [], lambda request: Answer()
        self.requests, self.accepted = [], []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.receiver = self
        self.server.server_bind()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.thread = None

    def listen(self, certificate=None):
        self.server.server_activate()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(f"{certificate}.pem", f"{certificate}.key")
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
            self.url = self.url.replace("http", "https")
        self.thread = threading.Thread(target=self.server.serve_forever, args=[0.02])
        self.thread.start()
        return self

    def close(self):
        if self.thread:
            self.server.shutdown()
        self.server.server_close()
        for request in self.requests:
            request.check()

    def series(self):
        return sum((request.series() for request in list(self.accepted)), Counter())

    def samples(self):
        return sum(self.series().values())

    def functions(self, *options, **measure):
        """Self cost by name, as Go's pprof reads everything that was accepted."""
        paths = [Path(f"accepted-{number}.pb.gz") for number in range(len(self.accepted))]
        for path, request in zip(paths, self.accepted):
            path.write_bytes(request.body)
        return pprof_top(paths[0], *options, *paths[1:], **measure)[0]


def make_certificate(name, authority=None, address="IP:127.0.0.1"):
    """NAME.pem and NAME.key: an authority, or a server's that one has signed."""
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-out", f"{name}.pem", "-keyout", f"{name}.key"]
    if authority:
        command += ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key"]
        command += ["-addext", f"subjectAltName={address}"]
    subprocess.run(command, check=True, capture_output=True)
    return name
