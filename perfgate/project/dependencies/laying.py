"""From the packages that a side needs to the overlay that has them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.host.overlays import Overlay
from perfgate.project.dependencies.installed import Installed
from perfgate.project.dependencies.pins import Pin
from perfgate.project.dependencies.store import Store
from perfgate.project.dependencies.uv import Request, Uv, local_path
from perfgate.project.surroundings import digest_of


@dataclass(frozen=True)
class Layer:
    uv: Uv
    store: Store  # which outlasts the check, if it may
    for_this_check: Store
    facts: object  # all else that an installation depends on

    def overlay(self, request: Request) -> Overlay:
        """Raises Unavailable."""
        is_exact = all(pin.is_exact for pin in request.pins)
        plan = "" if is_exact else self.uv.plan(request, self.store.for_resolving())
        wheels = {pin.name: path for pin in request.pins if (path := _wheel_of(pin, request.root))}
        contents = [digest_of(path.read_bytes()) for path in wheels.values()]
        may_move = any(pin.may_move and pin.name not in wheels for pin in request.pins)
        store = self.for_this_check if may_move else self.store
        install = functools.partial(self.uv.install, request)
        # An installation also serves a later request for packages that it has brought along.
        pins = sorted((str(pin), pin.hashes) for pin in [*request.pins, *request.constraints])
        key = [self.facts, pins, request.indexes, plan, contents]
        site = store.installed(key, install)
        now = Installed([site, *self.uv.shared.folders])
        if not all(now.satisfies(pin) for pin in request.pins if not pin.url):  # no constraint has a URL
            site = store.installed([*key, request.pins], install)
        return self._described(site, request.pins)

    def _described(self, site: Path, pins: Sequence[Pin]) -> Overlay:
        laid, shared = Installed([site]), self.uv.shared
        if not laid.versions:
            return Overlay()
        addresses = {pin.name: str(replace(pin, extras=())) for pin in pins if pin.url}
        return Overlay(
            folders=(str(site), *_named_by_path_files(site)),
            versions=laid.versions,
            requirements={name: addresses.get(name, f"{name}=={version}") for name, version in laid.versions.items()},
            modules=frozenset(module for name in laid.versions for module in laid.modules(name)),
            replaced=tuple(file for name in laid.versions for file in shared.entrances(name)),
        )


def _wheel_of(pin: Pin, root: Path) -> Path | None:
    path = local_path(pin.url, root) if pin.url else None
    return path if path and path.is_file() else None


def _named_by_path_files(site: Path) -> list[str]:
    """Python reads `.pth` files only in its own site-packages."""
    lines = (line for file in sorted(site.glob("*.pth")) for line in file.read_text(errors="replace").splitlines())
    return [
        str(site / line) for line in lines if line and not line.startswith(("#", "import")) and (site / line).is_dir()
    ]
