"""Whose memory an array lies in. The gate writes only to what belongs to this process alone."""

from __future__ import annotations

import enum
from typing import Any

from perfgate.worker.backends import arrays
from perfgate.worker.process.mappings import regions


class Backing(enum.Enum):
    PRIVATE = enum.auto()
    READ_ONLY = enum.auto()
    SHARED = enum.auto()  # a write would reach a file or another process


def backing_of(array: Any) -> Backing:
    """Of a plain array. Memory that its library did not allocate is looked up in the process's mappings."""
    if not arrays.size(array):
        return Backing.PRIVATE
    if not arrays.is_tensor(array):
        return Backing.PRIVATE if _was_allocated_by_numpy(array) else _backing_at(array.ctypes.data)
    if array.is_cuda:  # no mapping tells whether another process has lent it
        return Backing.PRIVATE if array.untyped_storage().resizable() else Backing.SHARED
    if array.untyped_storage().resizable() and not array.is_shared():
        return Backing.PRIVATE
    return _backing_at(array.data_ptr())


def _was_allocated_by_numpy(array: Any) -> bool:
    while arrays.is_numpy(array.base):
        array = array.base
    return bool(array.flags.owndata)


def _backing_at(address: int) -> Backing:
    permissions = next((region.permissions for region in regions() if region.start <= address < region.end), "")
    if "w" not in permissions:
        return Backing.READ_ONLY
    return Backing.SHARED if "s" in permissions else Backing.PRIVATE
