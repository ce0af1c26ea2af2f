"""The criterion, divan, bencher and libtest programs of Cargo packages."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from perfgate.model import words
from perfgate.model.config import Command
from perfgate.project.discovery.crates import Crates, Target, inside
from perfgate.project.discovery.programs import Programs

# Cargo goes by files' times, so in a target folder that the sides shared, one could get the other's code.
_SETTINGS = [
    "# Each side has its own target folder, and keeps its symbols.",
    'export CARGO_TARGET_DIR="$PERFGATE_ROOT/target"',
    "export CARGO_PROFILE_RELEASE_STRIP=false CARGO_PROFILE_BENCH_STRIP=false MATURIN_STRIP=false",
]
_TIDYING = 'rm -rf "$CARGO_TARGET_DIR"/release/{build,deps}  # or every run would get a copy'
_BUILD_FUNCTION = [
    "bench() {  # takes the program's name, its package's folder, and Cargo's options",
    '  built=$(cd "$2" && cargo bench --no-run --message-format=json-render-diagnostics "${@:3}" |',
    r"""    sed -n 's/.*"kind":\["bench"\].*"executable":"\([^"]*\)".*/\1/p')""",
    '  install -D "$built" "$PERFGATE_SITE/bin/$1"',
    "}",
]


class _Harness(NamedTuple):
    sign: str  # a pattern, in the target's source
    options: str = ""  # for a short run
    run_variables: str = ""
    build_variables: str = ""


_LIBTEST = _Harness(r"#\[bench\]|extern crate test\b|feature\([^)]*\btest\b", build_variables="RUSTC_BOOTSTRAP=1")
_CRITERION = _Harness(
    r"\bcriterion_main!|\bCriterion::default\b",
    "--noplot --sample-size 10 --nresamples 1001",
    run_variables='CRITERION_HOME="$(mktemp -d)"',  # where it saves baselines
)
_OTHERS = [
    _CRITERION,
    _Harness(r"divan(_compat)?::main\b|\bDivan::", "--min-time 0.02 --max-time 0.1"),
    _Harness(r"\bbenchmark_main!"),
]
_CRITERION_TIMES = {"warm_up_time": "0.02", "measurement_time": "0.05"}
_IN_WHOLE_SECONDS = re.compile(r"[\^~= ]*0\.[0-3]\b")  # the versions of criterion whose options take no fractions
_DEFAULTS = re.compile(r"Criterion::default[^;}]*")  # which the command line overrides, unlike a group's settings


def find_programs(root: Path, files: Sequence[str], taken: Sequence[str] = ()) -> Programs:
    """`taken` are the names of other commands."""
    crates = Crates(root, files)
    found, packages = Programs(problems=crates.problems), crates.packages()
    known: list[tuple[str, Target, _Harness]] = []
    unknown, undeclared, lengthy = [], [], []
    for folder in packages:
        for target in crates.benchmarks(folder):
            file = inside(folder, target.path)
            source = _source(root / file)
            if harness := _harness_of(source, [_LIBTEST] if target.harness else _OTHERS):
                if harness is _CRITERION:
                    harness, is_long = _criterion(source, crates.version_wanted(folder, "criterion"))
                    lengthy += [file] * is_long
                known.append((folder, target, harness))
            elif not target.harness:
                unknown.append(file)
            elif _harness_of(source, _OTHERS):
                undeclared.append(file)
    several = len({folder for folder, _, _ in known}) > 1
    for folder, target, harness in known:
        manifest = crates.manifests[folder]
        assert manifest.package
        names = [*taken, *(command.name for command in found.commands)]
        name = _free_name(f"{manifest.package.name}-{target.name}" if several else target.name, names)
        options = ["--bench", target.name]
        if manifest.workspace and manifest.workspace.default_members:
            options += ["--package", manifest.package.name]
        if target.required_features:
            options += ["--features", ",".join(target.required_features)]
        found.build.append(f"{harness.build_variables} {shlex.join(['bench', name, folder, *options])}".lstrip())
        found.commands.append(Command(name=name, run=_run(name, folder, harness)))
    if found.build:
        found.build = [*_BUILD_FUNCTION, *found.build]

    sources = tuple(inside(folder, "src") + "/" for folder in packages)
    inline = [f for f in files if f.startswith(sources) and f.endswith(".rs") and "#[bench]" in _source(root / f)]
    targets = {inside(folder, target.path) for folder, target, _ in known}
    problems = {
        "These Cargo benchmarks use no harness that the gate knows; list any under `commands`": unknown,
        "Cargo runs these only with `harness = false` in a [[bench]]": undeclared,
        "These have benchmarks inside a library; move them to benches/, or list them under `commands`": [
            file for file in inline if file not in targets
        ],
        "A check makes dozens of runs, and no option can make these short; set criterion's times in them": lengthy,
    }
    found.problems += [f"{problem}: {words.listed(paths)}" for problem, paths in problems.items() if paths]
    return found


def with_settings(build: Sequence[str]) -> list[str]:
    """Of a build that runs Cargo, itself or through maturin."""
    return [*_SETTINGS, *build, _TIDYING]


def _source(path: Path) -> str:
    return re.sub(r"//.*", "", path.read_text(errors="replace")) if path.is_file() else ""


def _harness_of(source: str, harnesses: Sequence[_Harness]) -> _Harness | None:
    return next((harness for harness in harnesses if re.search(harness.sign, source)), None)


def _criterion(source: str, version: str) -> tuple[_Harness, bool]:
    """With the options for the shortest run, and whether that may still be long."""
    times, defaults = _CRITERION_TIMES, "".join(_DEFAULTS.findall(source))
    if _IN_WHOLE_SECONDS.match(version):
        times = {setting: "1" for setting in times if setting not in defaults}
    options = [f"--{setting.replace('_', '-')} {seconds}" for setting, seconds in times.items()]
    set_by_groups = any(f".{setting}(" in _DEFAULTS.sub("", source) for setting in _CRITERION_TIMES)
    harness = _CRITERION._replace(options=" ".join([_CRITERION.options, *options]))
    return harness, set_by_groups or "1" in times.values()


def _free_name(wanted: str, taken: Sequence[str]) -> str:
    name = stem = re.sub(r"[^\w-]", "_", wanted, flags=re.ASCII).lstrip("_-")[:90] or "bench"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _run(name: str, folder: str, harness: _Harness) -> str:
    """In the package's folder, and with the variable that benchmarks find their data by, as under Cargo."""
    parts = [
        f"cd {shlex.quote(folder)} &&" if folder != "." else "",
        'CARGO_MANIFEST_DIR="$PWD"',
        harness.run_variables,
        f'"$PERFGATE_SITE/bin/{name}" --bench',
        harness.options,
        '"$@"',
    ]
    return " ".join(filter(None, parts))
