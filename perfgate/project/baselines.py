"""The baselines that apply to a machine, and the commit that each one measured."""

from __future__ import annotations

from pathlib import PurePosixPath

from perfgate.errors import PerfgateError
from perfgate.model import baseline
from perfgate.model.baseline import Baselines, Entry
from perfgate.model.config import read_config
from perfgate.model.files import decode_text
from perfgate.project.configuration import config_at
from perfgate.project.git import Repository


def baselines_at(repository: Repository, commit: str) -> Baselines:
    current = read_config(repository.root)
    folder = (config_at(repository, commit, current, []) or current).baselines
    names = map(PurePosixPath, repository.names("ls-tree", "-r", "--name-only", commit, "--", folder))
    files = {p: repository.run("cat-file", "blob", f"{commit}:{p}") for p in names if baseline.is_in_place(p, folder)}
    texts = ((path, decode_text(files[path], str(path))) for path in baseline.without_the_projects_own(files))
    return baseline.parse_baselines(texts, f" at {commit[:7]}")


class MachineBaselines:
    """A machine with no baselines borrows the other machines' commits and acceptances, never their numbers."""

    def __init__(self, repository: Repository, baselines: Baselines, machine: str) -> None:
        self.own = baselines.get(machine, {})
        self._repository = repository
        self._baselines = {machine: self.own} if self.own else baselines
        self._commits: dict[tuple[str, str], str | None] = {}

    def cases(self) -> set[str]:
        return {case for entries in self._baselines.values() for case in entries}

    def _entries(self, case: str) -> list[tuple[str, Entry]]:
        """Newest first, each with its machine."""
        found = [(machine, entries[case]) for machine, entries in self._baselines.items() if case in entries]
        return sorted(found, key=lambda pair: pair[1].measured.at, reverse=True)

    def changed_since(self, earlier: Baselines, case: str) -> list[Entry]:
        """The case's entries that are not among the earlier baselines."""
        known = [entries.get(case) for entries in earlier.values()]
        return [entry for _, entry in self._entries(case) if entry not in known]

    def commit_of(self, case: str) -> str | None:
        """The code that the case's entry measured, or None while that entry is not committed."""
        machine, entry = self._entries(case)[0]
        key = (machine, entry.measured.at)
        if key not in self._commits:
            self._commits[key] = self._find_commit(machine, entry)
        return self._commits[key]

    def _find_commit(self, machine: str, entry: Entry) -> str | None:
        repository, measured = self._repository, entry.measured
        if measured.clean and repository.is_ancestor(measured.commit):
            return measured.commit
        commit = repository.first_commit_with(measured.at, f"{read_config(repository.root).baselines}/{machine}")
        if commit and repository.parents(commit) and not repository.find_commit(f"{commit}^"):
            raise PerfgateError(
                f"this clone is too shallow to show which commit the baseline of {entry.id} measured; "
                "run `git fetch --unshallow`, or compare with --base or --stored"
            )
        return commit
