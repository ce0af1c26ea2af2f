"""Which benchmarks and accuracy tests a change touches, by the configuration's `affected` rules."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from perfgate.common.file_kinds import is_document, is_test_file, suite_folder
from perfgate.host.trees import Tree, differing_files
from perfgate.model import baseline, case_id, warnings
from perfgate.model.config import CONFIG_FILE, Affects
from perfgate.model.warnings import RunWarning
from perfgate.project.configuration import benchmark_paths
from perfgate.project.discovery.suite import imported_by_another

_HARMLESS = re.compile(r"(.*/)?(.*\.(md|rst)|LICEN[CS]E[^/]*)|docs?/.*")
_WILDCARDS = re.compile(r"\*\*/|\*\*|\*|\?|\{\w+\}")


@dataclass
class Affected:
    benchmarks: list[str] = field(default_factory=list)
    accuracy: list[str] = field(default_factory=list)
    everything: warnings.EverythingRan | None = None  # why all the rest must run too, if it must

    def explain(self, after: Tree) -> RunWarning:
        if self.everything:
            return self.everything
        paths = benchmark_paths(after)
        modules = {case_id.module_of(selector) for selector in self.benchmarks}
        files = [file for file in after.files if is_test_file(os.path.basename(file)) and case_id.selected(paths, file)]
        others = [
            name for name in [*files, *(c.name for c in after.config.commands)] if not case_id.selected(modules, name)
        ]
        return warnings.SelectedByRules(
            ran=[*self.benchmarks, *self.accuracy],
            files_left_out=sorted(others),
            cases_left_out=any("::" in selector for selector in self.benchmarks),
            accuracy_left_out=bool(set(after.config.accuracy) - set(self.accuracy)),
        )


def find_affected(before: Tree, after: Tree) -> Affected | None:
    """None if everything simply runs, as for identical trees, which someone compares only to see that."""
    changed = differing_files(before, after)
    if not changed:
        return None
    if not after.config.rules:
        return Affected() if all(_are_documents(changed, tree) for tree in (before, after)) else None
    found, uncovered = Affected(), []
    for file in changed:
        # The rules themselves may be what changed.
        rules = [] if file == CONFIG_FILE else _rules_for(file, before, after)
        found.benchmarks += [selector for rule in rules for selector in rule.benchmarks]
        found.accuracy += [selector for rule in rules for selector in rule.accuracy]
        if not rules:
            uncovered.append(file)
    found.benchmarks, found.accuracy = sorted(set(found.benchmarks)), sorted(set(found.accuracy))
    found.everything = warnings.EverythingRan("no rule", uncovered) if uncovered else None
    return found


def _rules_for(file: str, before: Tree, after: Tree) -> list[Affects]:
    """With their names filled in. A rule counts only if all that it names exists."""

    def exists(selector: str) -> bool:
        name = case_id.module_of(selector)
        return any((t.root / name).exists() or name in (c.name for c in t.config.commands) for t in (before, after))

    rules = []
    for rule in after.config.rules:
        for match in filter(None, (re.fullmatch(_expression(pattern), file) for pattern in rule.sources)):
            filled = Affects([file], _filled(rule.benchmarks, match), _filled(rule.accuracy, match))
            if all(map(exists, [*filled.benchmarks, *filled.accuracy])):
                if filled.benchmarks and not filled.accuracy:  # it says that code changed, and not which tests check it
                    filled.accuracy = after.config.accuracy
                rules.append(filled)
    if own := _as_test(file, after):
        rules.append(own)
    matched = any(re.fullmatch(_expression(pattern), file) for rule in after.config.rules for pattern in rule.sources)
    return rules or [Affects([file])] * bool(not matched and _is_harmless(file, after))


def _is_harmless(file: str, after: Tree) -> bool:
    tests = [*benchmark_paths(after), *after.config.accuracy]
    if baseline.is_the_gates(PurePosixPath(file), after.config.baselines):
        return True
    return bool(_HARMLESS.fullmatch(file)) and not (file.endswith(".py") and case_id.selected(tests, file))


def _are_documents(files: Sequence[str], tree: Tree) -> bool:
    """Outside the packages and the tests, and not named by a test or a command as its input."""
    if not all(map(is_document, files)):
        return False
    config = tree.config
    paths = [case_id.module_of(path) for path in [*benchmark_paths(tree), *config.accuracy]]
    packages = [os.path.relpath(f"{p}/{name}", tree.root) for name, parents in tree.packages().items() for p in parents]
    suites = [*paths, *filter(None, map(suite_folder, paths))]
    if any(case_id.selected([path for path in [*packages, *suites] if path != "."], file) for file in files):
        return False
    tests = [tree.root / name for name in tree.files if name.endswith(".py") and case_id.selected(suites, name)]
    texts = [*(test.read_bytes() for test in tests if test.is_file()), *(c.run.encode() for c in config.commands)]
    names = {os.fsencode(os.path.basename(file)) for file in files}
    names |= {os.fsencode(f"*{os.path.splitext(file)[1]}") for file in files if "." in file}
    return not any(name in text for text in texts for name in names)


def _as_test(file: str, after: Tree) -> Affects | None:
    """A test file affects itself, unless it is another's helper."""
    if not os.path.basename(file).startswith("test_") or not file.endswith(".py"):
        return None
    tests = {name for name in after.files if is_test_file(os.path.basename(name))}
    rule = Affects([file])
    rule.benchmarks = [file] * case_id.selected(benchmark_paths(after), file)
    rule.accuracy = [file] * (case_id.selected(after.config.accuracy, file) and file in after.files)
    return rule if (rule.benchmarks or rule.accuracy) and not imported_by_another(file, tests, after) else None


def _expression(pattern: str) -> str:
    """A folder covers what is in it."""
    named: set[str] = set()

    def translated(wildcard: str) -> str:
        if not wildcard.startswith("{"):
            return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}[wildcard]
        name = f"n{wildcard[1:-1]}"
        expression = f"(?P={name})" if name in named else f"(?P<{name}>[^/]+)"
        named.add(name)
        return expression

    literals, wildcards = _WILDCARDS.split(pattern), [*map(translated, _WILDCARDS.findall(pattern)), ""]
    return "".join(re.escape(text) + wild for text, wild in zip(literals, wildcards, strict=True)) + "(?:/.*)?" * (
        not wildcards[0]
    )


def _filled(selectors: Sequence[str], match: re.Match[str]) -> list[str]:
    names = match.groupdict()
    return [re.sub(r"\{(\w+)\}", lambda name: names.get(f"n{name[1]}", name[0]), text) for text in selectors]
