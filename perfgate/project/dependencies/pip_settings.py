"""The indexes that this machine's pip is set to use. uv does not look at those, and would ask PyPI instead."""

from __future__ import annotations

import configparser
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.model.files import read_text
from perfgate.project.dependencies.pins import Indexes

_YES = ("1", "y", "yes", "t", "true", "on")


def pips_indexes(env: Mapping[str, str], prefix: str) -> Indexes:
    """`prefix` is that of the Python's installation."""
    settings: dict[str, str] = {}
    for file in filter(os.path.isfile, _files(env, prefix)):
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(Path(file)), file)
        except configparser.Error as error:
            raise PerfgateError(f"cannot tell which indexes pip's settings name: {error}") from None
        for section in ("global", "install"):
            with contextlib.suppress(configparser.NoSectionError):
                settings |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    settings |= {name[4:].lower().replace("_", "-"): value for name, value in env.items() if name.startswith("PIP_")}
    flags = [f"--allow-insecure-host={host}" for host in settings.get("trusted-host", "").split()]
    flags += ["--no-index"] * (settings.get("no-index", "").lower() in _YES)
    flags += ["--prerelease=allow"] * (settings.get("pre", "").lower() in _YES)
    flags += [f"--cert={file}" for file in [settings.get("cert", "")] if os.path.isfile(file)]
    others, links = (settings.get(key, "").split() for key in ("extra-index-url", "find-links"))
    return Indexes(settings.get("index-url", ""), others, links, flags=flags, are_equal=True)


def _files(env: Mapping[str, str], prefix: str) -> list[str]:
    """The later override the earlier."""
    named, home = env.get("PIP_CONFIG_FILE", ""), os.path.expanduser("~")
    if named == os.devnull:
        return []
    shared = [f"{folder}/pip/pip.conf" for folder in env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)]
    own = [f"{home}/.pip/pip.conf", f"{env.get('XDG_CONFIG_HOME') or f'{home}/.config'}/pip/pip.conf"]
    return [*shared, "/etc/pip.conf", *([] if os.path.isfile(named) else own), f"{prefix}/pip.conf", named]
