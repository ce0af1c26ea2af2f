"""Linux's perf events, outside the kernel: samples of where code is running, and a count of what it executes."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import mmap
import os
import platform
import struct
from collections.abc import Iterator
from typing import NamedTuple

# These numbers and layouts are those of <linux/perf_event.h>.
_SYSTEM_CALL = {"x86_64": 298, "aarch64": 241}
_ATTRIBUTES = struct.Struct("=IIQQQQQ16x")  # type, size, config, period, sample type, read format, flags
_DISABLED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1, 1 << 5, 1 << 6
_INHERIT, _RECORD_MAPPINGS, _ENABLE_ON_EXEC = 1 << 1, 1 << 8, 1 << 12
_SAMPLE_ADDRESS_AND_PROCESS = 3
_READ_TIMES = 3
_CLOSE_ON_EXEC = 8
_ENABLE, _DISABLE = 0x2400, 0x2401
_HEAD_OFFSET = 1024
_HEADER = struct.Struct("=IHH")  # of a record: type, flags, size
_MAPPING, _SAMPLE = 1, 9
_MAPPING_FIELDS, _SAMPLE_FIELDS = struct.Struct("=I4xQQQ"), struct.Struct("=QI")
_BUFFER_BYTES = 256 << 10  # 10,900 samples


class Refused(Exception):
    """By the kernel or the processor. An OSError could be taken for one of the code under test."""

    def __init__(self, number: int) -> None:
        super().__init__(f"the kernel refuses perf events ({os.strerror(number)})")


class Kind(NamedTuple):
    type: int
    config: int


INSTRUCTIONS = Kind(0, 1)
CPU_CLOCK = Kind(1, 0)  # a timer, which needs no counters in the processor


class Sample(NamedTuple):
    address: int
    process: int


class Mapped(NamedTuple):
    """Code that a process has loaded."""

    process: int
    start: int
    end: int
    offset: int
    file: str


class Event:
    """It is off until switched on. Making one may raise Refused."""

    def __init__(self, kind: Kind, thread: int, period: int = 0, core: int | None = None) -> None:
        """With a `period`, it takes a sample each time that it has counted that many, until its buffer is full.

        With a `core`, it is for the programs that the thread starts, while they are on that core, and is on for those.
        """
        if platform.machine() not in _SYSTEM_CALL:
            raise Refused(errno.ENOSYS)
        flags = _DISABLED | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
        if core is not None:
            flags |= _INHERIT | _RECORD_MAPPINGS | _ENABLE_ON_EXEC
        attributes = _ATTRIBUTES.pack(
            kind.type, _ATTRIBUTES.size, kind.config, period, _SAMPLE_ADDRESS_AND_PROCESS, _READ_TIMES, flags
        )
        call = ctypes.CDLL(None, use_errno=True).syscall
        call.argtypes = ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4
        where = thread, -1 if core is None else core
        self._descriptor: int = call(_SYSTEM_CALL[platform.machine()], attributes, *where, -1, _CLOSE_ON_EXEC)
        if self._descriptor < 0:
            raise Refused(ctypes.get_errno())
        self._buffer: mmap.mmap | None = None
        try:
            self._buffer = mmap.mmap(self._descriptor, mmap.PAGESIZE + _BUFFER_BYTES) if period else None
        except OSError as error:
            self.close()
            raise Refused(error.errno or errno.EPERM) from None

    def switch(self, on: bool) -> None:
        fcntl.ioctl(self._descriptor, _ENABLE if on else _DISABLE, 0)

    def count(self) -> int | None:
        """None if it was not counting throughout, as on a core of another kind."""
        value, enabled, running = struct.unpack("=3Q", os.read(self._descriptor, 24))
        return int(value) if running == enabled else None

    def records(self) -> Iterator[Sample | Mapped]:
        assert self._buffer
        (head,) = struct.unpack_from("=Q", self._buffer, _HEAD_OFFSET)
        place = mmap.PAGESIZE
        while place < mmap.PAGESIZE + head:
            kind, _, size = _HEADER.unpack_from(self._buffer, place)
            body = self._buffer[place + _HEADER.size : place + size]
            if kind == _SAMPLE:
                yield Sample(*_SAMPLE_FIELDS.unpack_from(body))
            elif kind == _MAPPING:
                process, start, length, offset = _MAPPING_FIELDS.unpack_from(body)
                file = os.fsdecode(body[_MAPPING_FIELDS.size :].partition(b"\0")[0])
                yield Mapped(process, start, start + length, offset, file)
            place += size

    def close(self) -> None:
        if self._buffer:
            self._buffer.close()
        os.close(self._descriptor)
