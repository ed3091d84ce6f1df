"""Speaks just enough D-Bus to ask a daemon for what hotline itself never would."""

import os
import socket
import struct

FIXED = {"u": "I", "b": "I", "h": "I", "t": "Q"}
METHOD_RETURN, ERROR = 2, 3


class Message(bytearray):
    def align(self, size):
        self.extend(bytes(-len(self) % size))

    def put(self, kind, value):
        if kind in FIXED:
            self.align(struct.calcsize(FIXED[kind]))
            self.extend(struct.pack("<" + FIXED[kind], value))
        elif kind in ("s", "o"):
            self.put("u", len(value.encode()))
            self.extend(value.encode() + b"\0")
        elif kind == "y":
            self.append(value)
        elif kind == "g":
            self.extend(bytes([len(value)]) + value.encode() + b"\0")
        elif kind == "v":
            self.put("g", value[0])
            self.put(*value)
        elif kind[0] == "{":
            self.align(8)
            self.put(kind[1], value[0])
            self.put(kind[2], value[1])
        else:
            self.put("u", 0)
            length_at = len(self) - 4
            self.align(8 if kind[1] == "{" else 4)
            start = len(self)
            for item in value:
                self.put(kind[1:], item)
            struct.pack_into("<I", self, length_at, len(self) - start)


def method_call(method, *arguments, descriptors=0):
    """Each argument is a D-Bus type and a value."""
    body = Message()
    for argument in arguments:
        body.put(*argument)

    fields = {
        1: ("o", "/org/hotline/Control1"),
        2: ("s", "org.hotline.Control1"),
        3: ("s", method),
        8: ("g", "".join(kind for kind, _ in arguments)),
        9: ("u", descriptors),
    }
    head = Message(b"l\1\0\1" + struct.pack("<II", len(body), 1))
    head.put("a{yv}", fields.items())
    head.align(8)
    return bytes(head + body)


class RawClient(socket.socket):
    def __init__(self, path, uid, groups=(), authenticate=True):
        super().__init__(socket.AF_UNIX)
        own_groups = os.getgroups()
        try:
            os.setgroups(groups)
            os.setegid(uid)
            os.seteuid(uid)
            self.connect(str(path))
        finally:
            os.seteuid(0)
            os.setegid(0)
            os.setgroups(own_groups)

        self.settimeout(60)
        if authenticate:
            name = str(uid).encode().hex().encode()
            self.sendall(b"\0AUTH EXTERNAL " + name + b"\r\nNEGOTIATE_UNIX_FD\r\nBEGIN\r\n")
            answer = b""
            while not answer.endswith(b"AGREE_UNIX_FD\r\n"):
                answer += self._read(1)

    def _read(self, size):
        data = b""
        while len(data) < size:
            part = self.recv(size - len(data))
            assert part, "the daemon hung up"
            data += part
        return data

    def call(self, method, *arguments, fds=()):
        """Returns the text of the error, or None if the call succeeded."""
        socket.send_fds(self, [method_call(method, *arguments, descriptors=len(fds))], fds)
        while True:
            kind, body_size, fields_size = struct.unpack("<xBxxI4xI", self._read(16))
            self._read(fields_size + -fields_size % 8)
            body = self._read(body_size)
            if kind in (METHOD_RETURN, ERROR):
                return body[4:-1].decode() if kind == ERROR else None

    def start(self, mode, fds=(), **fields):
        fields = {"mode": ("s", mode), "target_fds": ("ah", range(len(fds))), **fields}
        return self.call("Start", ("a{sv}", fields.items()), fds=fds)
