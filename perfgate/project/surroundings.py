"""All that a build or a trace may depend on outside its tree. Everything counts, but what is known to be harmless.

A fact is a digest, filed under the words that name it in a message.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import hashlib
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from perfgate.common.file_kinds import is_compiled_source, is_library
from perfgate.host.trees import Tree
from perfgate.model import words
from perfgate.model.config import Config
from perfgate.model.redaction import MASK

Facts = dict[str, str]

# These describe the job, and count only where `build` or `env` names them.
_OF_THE_JOB = re.compile(r"(GITHUB|RUNNER|ACTIONS)_\w+")
# These describe the login, the terminal or the gate's own run.
_HARMLESS = re.compile(
    r"_|(OLD)?PWD|SHLVL|HOSTNAME|TMPDIR|PS[0-4]|PROMPT_COMMAND|(VIRTUAL_ENV|CONDA)_PROMPT\w*|COLUMNS|LINES|WINDOWID"
    r"|TERM(_PROGRAM\w*|_SESSION_ID)?|TMUX(_PANE)?|STY|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PYTEST_CURRENT_TEST"
    r"|(SSH|XDG|DBUS|VSCODE|GIT_CONFIG|PERFGATE_INPUT|PYTEST_XDIST)_\w+|PERFGATE_(HOME|LOCKS)|\S+[_-]TOKEN"
)
# A weak password can be guessed from its digest, so only its presence counts. `OPT_PASS=unroll` is no password.
_OF_A_PASSWORD = re.compile(
    r"PASSW(OR)?D|PASSPHRASE|SECRET|CREDENTIALS?$|_(PWD|AUTH)$|(DB|SQL|PG|REDIS|SMTP|PROXY|USER|ADMIN)_?PASS$",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"\d?|on|off|yes|no|true|false", re.IGNORECASE)
_PASSWORD_INSIDE = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=password=)[^\s;&]+", re.IGNORECASE)
_PATH = re.compile(rb"/[\w.+-]+(?:/[\w.+@-]+)+")
_NO_FILES = ("/proc/", "/sys/", "/dev/")
_OF_A_PREFIX = ("bin", "lib", "lib64")
_PACKAGE_LISTS = ("/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/lib/apk/db/installed", "/etc/ld.so.cache")
_SMALL = 16 << 10  # bytes: such a file is known by its contents, since each new environment writes its scripts again


class Surroundings:
    def __init__(self, repository: Path, config: Config, python: str, others: Mapping[str, object]) -> None:
        """`others` are further things that count, by their names."""
        self._repository, self._config, self._python, self._others = repository, config, python, others
        self._began = time.time()

    def facts(self, tree: Tree) -> Facts:
        commands = self._commands(tree)
        variables = _variables(commands)
        facts = {f"the variable {name}": digest_of(value) for name, value in variables.items()}
        facts["`env`"] = digest_of(sorted(self._env_of(tree).items()))
        facts["the side's own packages"] = digest_of(tree.overlay.identity)
        for path in self._named(f"{commands} {' '.join(variables.values())}"):
            if os.path.isdir(path):
                facts[f"the code in {path}"] = digest_of([_stamp(file) for file in _code_under(path)])
            elif _is_code(path):
                facts[path] = _stamp(path)
        return facts | self._common_facts

    def files_named_by(self, tree: Tree, contents: Iterable[bytes]) -> Facts:
        """By path, further files that finished work may have read. `contents` are those of its own files.

        Build tools write down the compilers, headers and libraries that they find. A file that this check has
        written to, as a log, is no input.
        """
        commands = self._commands(tree)
        named = [
            path for path in self._named(f"{commands} {' '.join(_variables(commands).values())}") if _is_file(path)
        ]
        wrappers = [Path(path).read_bytes() for path in named if _is_code(path) and os.path.getsize(path) <= _SMALL]
        inside = {path for texts in (contents, wrappers) for text in texts for path in _PATH.findall(text)}
        files = [path for path in named if os.path.getmtime(path) < self._began]
        files += (path for path in map(os.fsdecode, inside) if self._is_outside(path) and _is_code(path))
        return {path: _stamp(path) for path in files}

    @functools.cached_property
    def _common_facts(self) -> Facts:
        facts = {name: digest_of(value) for name, value in self._others.items()}
        facts["the month"] = f"{datetime.date.today():%Y-%m}"
        facts["the system's packages"] = digest_of(
            b"".join(Path(file).read_bytes() for file in _PACKAGE_LISTS if _is_file(file))
        )
        for folder in {os.path.dirname(self._python), *os.get_exec_path()}:
            facts[f"the programs in {folder}"] = digest_of([(file, _stamp(file)) for file in _files_in(folder)])
        data = [self._repository / path for path in self._config.data]
        files = (file for path in data for file in [path, *sorted(path.rglob("*"))] if file.is_file())
        facts["`data`"] = digest_of([(file.relative_to(self._repository), _size_and_time(file)) for file in files])
        return facts

    def _env_of(self, tree: Tree) -> dict[str, str]:
        return {**(tree.config if tree.own_env else self._config).env, **tree.wishes.variables}

    def _commands(self, tree: Tree) -> str:
        return " ".join([*tree.config.steps.values(), *self._env_of(tree).values()])

    def _named(self, text: str) -> list[str]:
        """A side has its own copy of the working tree, and the user's home holds much else."""
        paths = set(map(os.fsdecode, _PATH.findall(os.fsencode(text)))) - {str(Path.home()), tempfile.gettempdir()}
        return sorted(filter(self._is_outside, paths - set(os.get_exec_path())))

    def _is_outside(self, path: str) -> bool:
        scratch = os.path.join(os.path.realpath(tempfile.gettempdir()), "perfgate-")
        return not f"{path}/".startswith((*_NO_FILES, f"{self._repository}/", scratch))


def changed_files(files: Facts) -> list[str]:
    return [path for path, stamp in files.items() if _stamp(path) != stamp]


def as_cause(changed: list[str]) -> str:
    return f"{words.listed(changed, 3)} changed"


def _variables(commands: str) -> dict[str, str]:
    return {
        name: _without_passwords(name, value)
        for name, value in os.environ.items()
        if not (_HARMLESS.fullmatch(name) or (_OF_THE_JOB.fullmatch(name) and name not in commands))
    }


def _without_passwords(name: str, value: str) -> str:
    if _OF_A_PASSWORD.search(name) and not _SWITCH.fullmatch(value):
        return MASK
    return _PASSWORD_INSIDE.sub(MASK, value)


def _code_under(folder: str) -> Iterator[str]:
    """The folder may be an installation's prefix, or hold headers."""
    headers = folder if os.path.basename(folder) == "include" else f"{folder}/include"
    folders = [folder, *(f"{folder}/{name}" for name in _OF_A_PREFIX), *sorted(path for path, _, _ in os.walk(headers))]
    return (file for inner in folders for file in _files_in(inner) if _is_code(file))


def _files_in(folder: str) -> list[str]:
    try:
        return sorted(entry.path for entry in os.scandir(folder) if not entry.is_dir())
    except OSError:
        return []


def _is_file(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _is_code(path: str) -> bool:
    by_name = is_compiled_source(path) or is_library(path) or path.endswith((".a", ".cmake", ".pc", ".py"))
    return (by_name or os.access(path, os.X_OK)) and _is_file(path)


def _stamp(path: str) -> str:
    """Empty if there is no such file."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _SMALL:
            return digest_of(Path(path).read_bytes())
        stamp = _size_and_time(Path(path))
        return _digest_of_large(path, stamp) if stat.S_ISREG(status.st_mode) and _is_of_this_job(path) else stamp
    return ""


def _is_of_this_job(path: str) -> bool:
    """A runner empties this folder for each job, so what is installed there never has the same date again."""
    folder = os.environ.get("RUNNER_TEMP", "")
    return bool(folder) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


@functools.cache
def _digest_of_large(path: str, _size_and_time: str) -> str:
    digest = hashlib.blake2b(digest_size=12)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _size_and_time(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def digest_of(value: object) -> str:
    return hashlib.blake2b(value if isinstance(value, bytes) else repr(value).encode(), digest_size=12).hexdigest()
