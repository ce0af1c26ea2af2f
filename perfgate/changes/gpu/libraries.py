"""The CUDA C++ kernels in a shared library or a program, each with a digest of all that can alter its behaviour."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.changes.gpu.cubin_unit import read_cubin
from perfgate.changes.gpu.fatbins import CUBIN, PTX, Image, fatbins_in
from perfgate.changes.gpu.ptx_unit import read_ptx
from perfgate.changes.gpu.units import Unit, digest, plain_name

__all__ = ["Build", "Unreadable", "kernel_builds", "kernel_digests", "plain_name"]

_LINKED, _RELOCATABLE = ".nv_fatbin", "__nv_relfatbin"  # sections; the second comes with -rdc


class Build(NamedTuple):
    """A kernel's code for one target."""

    target: str  # as sm_90, or compute_90 for PTX
    digest: str
    symbol: str  # its name in the image
    cubin: Image | None


def kernel_digests(path: str) -> dict[str, str]:
    """By `plain_name`. Kernels of one name in several translation units share a digest. Raises Unreadable."""
    return {name: digest(*(build[:2] for build in builds)) for name, builds in kernel_builds(path).items()}


def kernel_builds(path: str) -> dict[str, list[Build]]:
    """By `plain_name`, and in the file's order. Raises Unreadable."""
    library = Library(path)
    found: dict[str, list[Build]] = {}
    try:
        for target, unit, cubin in _units(library):
            for symbol, its_digest in unit.digests().items():
                found.setdefault(plain_name(symbol), []).append(Build(target, its_digest, symbol, cubin))
    except (ValueError, LookupError, struct.error) as error:
        raise Unreadable(f"the GPU code of {library.name} is damaged, or in an unknown form: {error}") from None
    return found


def _units(library: Library) -> Iterator[tuple[str, Unit, Image | None]]:
    sections = {section.name: section for section in library.sections}
    if _RELOCATABLE in sections and _LINKED not in sections:
        raise Unreadable(f"the GPU code of {library.name} has not been linked")

    def images(name: str) -> Iterator[Image]:
        """Without the intermediate code that lies beside its own machine code."""
        section = sections.get(name)
        for fatbin in fatbins_in(library.bytes_between(section.start, section.end) if section else b""):
            compiled = {image.architecture for image in fatbin if image.kind == CUBIN}
            yield from (image for image in fatbin if image.kind == CUBIN or image.architecture not in compiled)

    for image in images(_LINKED):
        if image.kind == CUBIN:
            yield f"sm_{image.architecture}", read_cubin(image.content()), image
        elif image.kind == PTX:
            yield f"compute_{image.architecture}", read_ptx([image.content()]), None
        else:
            raise ValueError("an image is neither machine code nor PTX")
    unlinked: dict[str, list[Image]] = {}
    for image in images(_RELOCATABLE):
        if image.kind == PTX:
            unlinked.setdefault(image.architecture, []).append(image)
    for architecture, together in unlinked.items():
        yield f"compute_{architecture}", read_ptx(image.content() for image in together), None
