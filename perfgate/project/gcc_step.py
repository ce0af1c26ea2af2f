"""gcc's step from C or C++ to assembly, with a cache. It runs as a script, and imports only the standard library.

Its arguments are the `Places`, and then the command of `cc1` or `cc1plus`. The key is the compiler, its options and the
preprocessed source. The preprocessor, the assembler and the linker always run, so what they read is never stale.
If the script fails, the command is run as usual. So it fails on all that is not known to depend on the key alone.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import subprocess
import sys
import zlib
from typing import NamedTuple

_MESSAGES = 3  # the descriptor of the compiler's standard error

# Options that read and write no further file. The first kind acts only through the preprocessor, which always runs.
_OF_THE_PREPROCESSOR = re.compile(r"-I.*|-i(system|quote|dirafter|nclude|macros)|-M(M?D|[FTQP])")
_KNOWN = re.compile(
    r"-[DUOWm].*|-std=.*|--param(=.*)?|-(quiet|w|ansi|pedantic(-errors)?|nostdinc(\+\+)?|pthread)"
    r"|-i(multiarch|multilib|prefix|sysroot)|-dump(dir|base(-ext)?)|-auxbase(-strip)?"
    r"|-g(gdb)?[012]?|-gdwarf(-\d)?|-gz(=.*)?|-fno-.*"
    r"|-f(PI[CE]|pi[ce]|wrapv|common|exceptions|rtti|permissive|openmp(-simd)?|(un)?signed-char|builtin|plt|inline.*"
    r"|visibility.*|stack-(protector.*|clash-protection)|cf-protection.*|(asynchronous-)?unwind-tables"
    r"|omit-frame-pointer|(function|data)-sections|strict-(aliasing|overflow)|semantic-interposition|merge-.*"
    r"|fast-math|(unsafe-math|expensive)-optimizations|(associative|reciprocal|trapping|rounding)-math|finite-math-only"
    r"|math-errno|fp-contract=.*|excess-precision=.*|tree-(loop-|slp-)?vectorize|vect-cost-model=.*|unroll-(all-)?loops"
    r"|align(ed-new|-).*|sized-deallocation|tls-model=.*|abi-version=.*|(template|constexpr)-.*"
    r"|(debug|file|macro)-prefix-map=.*|diagnostics-(color.*|show-option)|message-length=.*|max-errors=.*)"
)
_WITH_A_VALUE = re.compile(
    r"-[oDUI]|--param|-M(M?D|[FTQ])|-dump(dir|base(-ext)?)|-auxbase(-strip)?"
    r"|-i(system|quote|dirafter|nclude|macros|multiarch|multilib|prefix|sysroot)"
)
_NAMES_OF_OUTPUT = ("-dumpdir", "-dumpbase", "-auxbase", "-auxbase-strip")  # of files that no known option writes
_VARIABLES = ("GCC_", "LANG", "LC_", "LD_", "SOURCE_DATE_EPOCH")

_LINE_MARKER = re.compile(rb'\n# (\d+) "(.*)"')
_PLAIN_PATH = re.compile(rb"/[\w /.+@=,~-]*")  # spelt alike in C and in assembly
_DEBUG_INFORMATION = re.compile(rb"\n(?:\t\.file|\.LASF\d+:\n\t\.string)[ \t].*")
_QUOTED = re.compile(rb'"([^"]*)"')
# With these, the code holds a place in the source, or comes from a precompiled header.
_NOT_IN_THE_TEXT = (b"__builtin_FILE", b"__builtin_COLUMN", b"__builtin_source_location", b"pch_preprocess")
# These define macros in a real compile, and before gcc 14 not under `-E`. gcc's own headers undo them.
_SETS_MACROS = re.compile(rb"#pragma GCC (?:target|optimize)")


class Places(NamedTuple):
    tree: str  # the folder of the side that is being built
    entries: str  # where to file what is compiled
    earlier: str  # the other side's entries, if they may be used
    mark: str  # a file to create once one of them has been


class Declined(Exception):
    """The command's output may depend on more than the key."""


class _Command(NamedTuple):
    arguments: list[str]  # all but `-o`
    keyed: list[str]  # the options that belong in the key
    output: str


def compile_or_reuse(places: Places, arguments: list[str]) -> None:
    command = _parse(arguments)
    text, paths = _without_folders(_run([*command.arguments, "-E", "-fpch-preprocess"]).stdout)
    key = _key(command, text, places.tree)
    if places.earlier and os.path.exists(entry := os.path.join(places.earlier, key)):
        with open(entry, "rb") as file:
            old_paths, assembly, messages = marshal.loads(zlib.decompress(file.read()))
        assembly = _with_paths(assembly, dict(zip(old_paths, paths, strict=True)))
        _write(places.mark, b"")
    else:
        done = _run([*command.arguments, "-o", "-"])
        assembly, messages = done.stdout, done.stderr
        entry = os.path.join(places.entries, key)
        _write(draft := f"{entry}.{os.getpid()}", zlib.compress(marshal.dumps((paths, assembly, messages)), 1))
        os.replace(draft, entry)
    _write(_MESSAGES, messages)
    _write(sys.stdout.fileno() if command.output == "-" else command.output, assembly)


def _parse(arguments: list[str]) -> _Command:
    kept, keyed, sources, outputs = arguments[:1], [], [], []
    rest = iter(arguments[1:])
    for word in rest:
        option = [word, next(rest)] if _WITH_A_VALUE.fullmatch(word) else [word]
        if word == "-o":
            outputs.append(option[1])
            continue
        kept += option
        if not word.startswith(("-", "@")):
            sources.append(word)
        elif _KNOWN.fullmatch(word):
            keyed += [] if word in _NAMES_OF_OUTPUT else option
        elif not _OF_THE_PREPROCESSOR.fullmatch(word):
            raise Declined(word)
    # A pipe cannot be read, nor written to, a second time.
    if len(sources) != 1 or len(outputs) != 1 or not os.path.isfile(sources[0]):
        raise Declined("it does not turn one file into another")
    if any(word == "-" or word.startswith(("/dev/", "/proc/")) for word in kept):
        raise Declined("it uses a stream")
    return _Command(kept, keyed, outputs[0])


def _without_folders(preprocessed: bytes) -> tuple[bytes, list[bytes]]:
    """The text with a number for each absolute path in its line markers, and those paths, the working folder first.

    They differ between the sides, and reach only the debug information. A path in the code, as from `__FILE__`, stays
    in the text: gcc may spell a string as numbers, so it could not be replaced afterwards.
    """
    if any(word in preprocessed for word in _NOT_IN_THE_TEXT):
        raise Declined("the code depends on more than its text")
    folder = os.environb.get(b"PWD", b"")  # gcc prefers it, if it is right
    folder = folder if os.path.isdir(folder) and os.path.samefile(folder, ".") else os.getcwdb()
    numbers, text = {folder: 0}, [b"" if _PLAIN_PATH.fullmatch(folder) else folder]
    start, *parts = _LINE_MARKER.split(b"\n" + preprocessed)
    for line, path, code in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if b"/lib/gcc/" not in path and _SETS_MACROS.search(code):
            raise Declined("a pragma changes the macros")
        if _PLAIN_PATH.fullmatch(path):
            path = b"%d:%s" % (numbers.setdefault(path, len(numbers)), os.path.basename(path))
        text.append(b'\n# %s "%s"%s' % (line, path, code))
    return b"".join([start, *text]), list(numbers)


def _key(command: _Command, text: bytes, tree: str) -> str:
    compiler = os.stat(command.arguments[0])
    variables = sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith(_VARIABLES))
    words = [word.replace(tree, "\0") for word in [command.arguments[0], *command.keyed, *variables]]
    return hashlib.sha256(ascii([compiler.st_size, compiler.st_mtime_ns, words]).encode() + text).hexdigest()


def _with_paths(assembly: bytes, new: dict[bytes, bytes]) -> bytes:
    """The assembly with this side's paths in its debug information, so that a profile names this side's sources."""

    def replace(directive: re.Match[bytes]) -> bytes:
        return _QUOTED.sub(lambda quoted: b'"%s"' % new.get(quoted[1], quoted[1]), directive[0])

    return _DEBUG_INFORMATION.sub(replace, b"\n" + assembly)[1:]


def _run(command: list[str]) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)


def _write(destination: str | int, data: bytes) -> None:
    with open(destination, "wb", closefd=isinstance(destination, str)) as file:
        file.write(data)


if __name__ == "__main__":
    count = len(Places._fields)
    compile_or_reuse(Places(*sys.argv[1 : 1 + count]), sys.argv[1 + count :])
