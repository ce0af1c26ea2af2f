"""The protocol's records over a socket, as lines of JSON."""

from __future__ import annotations

import json
import select
import socket
from dataclasses import is_dataclass
from typing import Any

from perfgate.wire import cases, examination, launches, neighbours, protocol, samples

_TAG = "\0record"  # no key of a user's holds this
_RECORDS = {
    name: kind
    for module in (cases, examination, launches, neighbours, samples, protocol)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and is_dataclass(kind)
}


def _tagged(record: object) -> dict[str, Any]:
    return {_TAG: type(record).__name__, **vars(record)}


def _record(fields: dict[str, Any]) -> object:
    return _RECORDS[fields.pop(_TAG)](**fields) if _TAG in fields else fields


_encode = json.JSONEncoder(default=_tagged).encode
_decode = json.JSONDecoder(object_hook=_record).decode


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.descriptors: list[int] = []
        self._pending = bytearray()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: object, descriptors: tuple[int, ...] = ()) -> None:
        data = _encode(message).encode() + b"\n"
        sent = socket.send_fds(self.connection, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.connection.sendall(data[sent:])

    def receive(self, timeout: float | None = None) -> object:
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
        message: object = _decode(self._pending[:end].decode())
        del self._pending[: end + 1]
        return message

    def close(self) -> None:
        self.connection.close()
