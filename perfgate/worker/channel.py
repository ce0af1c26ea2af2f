"""JSON messages, one a line, over a socket."""

from __future__ import annotations

import json
import select
import socket
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.descriptors: list[int] = []
        self._pending = bytearray()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: Message, descriptors: tuple[int, ...] = ()) -> None:
        data = json.dumps(message).encode() + b"\n"
        sent = socket.send_fds(self.connection, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.connection.sendall(data[sent:])

    def receive(self, timeout: float | None = None) -> Message:
        """The next message. Raises EOFError when the other end has gone, and TimeoutError after silence."""
        while (end := self._pending.find(b"\n")) < 0:
            if timeout is not None and not self._poll.poll(timeout * 1000):
                raise TimeoutError
            try:
                data, descriptors, _, _ = socket.recv_fds(self.connection, 1 << 16, 4)
            except ConnectionError:
                raise EOFError from None
            if not data:
                raise EOFError
            self._pending += data
            self.descriptors += descriptors
        message: Message = json.loads(self._pending[:end])
        del self._pending[: end + 1]
        return message

    def close(self) -> None:
        self.connection.close()
