"""Every warning of a run: a record of its facts, and its sentence. A result stores only the sentences.

A field named `error`, `cause` or `failure` holds another part's message, which the sentence quotes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec

from perfgate.model.config import CONFIG_FILE
from perfgate.model.words import count, listed, printable
from perfgate.wire.cases import WHY_UNTIMED, Untimed

Difference = tuple[str, str, str]  # a name, its value before, and its value after
CacheEntry = Literal["build", "compiled"]
WhyEverything = Literal[
    "no rule",
    "no benchmark",
    "no cache",
    "surroundings",
    "no record",
    "old records",
    "doubt",
    "untraced",
    "all changed",
    "packages",
]

_MOST_NAMED = 20
_MOST_CHARACTERS = 300  # where an error can list many files
_WHY_EVERYTHING: dict[WhyEverything, str] = {
    "no rule": "no rule of `affected` covers {}",
    "no benchmark": "`affected` leads to {}, which holds no benchmark",
    "no cache": "`affected: auto` keeps its records in `build_cache`, which this check may not use",
    "surroundings": "{} since this runner's records were made",
    "no record": "this runner has no record yet of what the benchmarks run",
    "old records": "this runner's records are of an older base, and {}",
    "doubt": "{}",
    "untraced": "the benchmarks start other processes, whose code no trace sees",
    "all changed": "each benchmark may run changed code, or has no record",
    "packages": "the sides may differ in their dependencies",
}


class RunWarning(msgspec.Struct, frozen=True):
    """Something that the user should know, and that fails no run. `str` gives its sentence."""


def sentences(warnings: Iterable[RunWarning]) -> list[str]:
    """The warnings as users read them, each once."""
    return list(dict.fromkeys(printable(str(warning)) for warning in warnings))


def _arrows(differences: Iterable[Difference], separator: str) -> str:
    return separator.join(f"{name} {before} → {after}" for name, before, after in differences)


# What was compared, and under which limits


class ThresholdGiven(RunWarning, frozen=True):
    threshold: float

    def __str__(self) -> str:
        return f"Times were judged with --threshold {self.threshold * 100:g}%."


class BaseAhead(RunWarning, frozen=True):
    ref: str

    def __str__(self) -> str:
        return (
            f"{self.ref} has commits that this branch lacks, and their effect is counted against it; "
            "merge them, or give --base the name of a branch."
        )


class BaseMovedOn(RunWarning, frozen=True):
    ref: str
    commit: str

    def __str__(self) -> str:
        return f"{self.ref} has moved on, so the base is {self.commit[:7]}, where this branch left it."


class ConfigUnreadable(RunWarning, frozen=True):
    error: str

    def __str__(self) -> str:
        return f"{self.error}. That side runs by the current configuration, under the default limits."


class UnbuiltUnderOldEnv(RunWarning, frozen=True):
    failure: str

    def __str__(self) -> str:
        return f"Under the base's `env` the after side {self.failure}"


class SourceNotBuilt(RunWarning, frozen=True):
    file: str
    has_a_build: bool = False

    def __str__(self) -> str:
        remedy = "see that the benchmarks load what is built" if self.has_a_build else f"set `build` in {CONFIG_FILE}"
        return (
            f"{self.file} changed, and no side loaded a library of its own. If that file is part of the code "
            f"under test, its change was not measured: {remedy}."
        )


class LockFilesChanged(RunWarning, frozen=True):
    files: Sequence[str]

    def __str__(self) -> str:
        return (
            f"{listed(self.files, 3)} changed in ways that the sides' packages do not follow. "
            "To measure that, set `environment` to a command that installs a side's dependencies."
        )


class PinsUnreadable(RunWarning, frozen=True):
    file: str
    cause: str

    def __str__(self) -> str:
        return f"The pins in {self.file} are not followed, since it cannot be read: {self.cause}."


class UpgradeUnused(RunWarning, frozen=True):
    requirements: Sequence[str]

    def __str__(self) -> str:
        return f"No case loads what {listed(self.requirements)} installs, so this check says nothing of that."


class NothingUpgraded(RunWarning, frozen=True):
    requirements: Sequence[str]

    def __str__(self) -> str:
        return f"Both sides have the same packages, since {listed(self.requirements)} gives what is installed already."


class VersionsDiffer(RunWarning, frozen=True):
    differences: Sequence[Difference]

    def __str__(self) -> str:
        return f"The sides differ in more than their code: {_arrows(self.differences, '; ')}."


# What `affected` selected


class EverythingRan(RunWarning, frozen=True):
    why: WhyEverything
    details: Sequence[str] = ()

    @property
    def reason(self) -> str:
        return _WHY_EVERYTHING[self.why].format(listed(self.details, 3))

    def __str__(self) -> str:
        return f"Everything ran, because {self.reason}."


class SelectedByRules(RunWarning, frozen=True):
    ran: Sequence[str]
    files_left_out: Sequence[str]
    cases_left_out: bool
    accuracy_left_out: bool

    def __str__(self) -> str:
        files = self.files_left_out
        left_out = [f"{count(len(files), 'benchmark file')} ({listed(files, 3)})"] if files else []
        left_out += ["the other cases of those files"] * self.cases_left_out
        left_out += ["the other accuracy tests"] * self.accuracy_left_out
        ran = listed(self.ran)
        start = f"Only what this change affects ran: {ran}." if ran else "This change affects no test."
        return f"{start} Left out: {', '.join(left_out) or 'nothing'}; --all runs everything."


class SelectedByRecords(RunWarning, frozen=True):
    ran: Sequence[str] = ()
    left_out: int = 0

    def __str__(self) -> str:
        if not self.ran:
            return "This change affects no benchmark, by the records of what each runs; --all runs everything."
        return (
            f"{len(self.ran):,} of {count(len(self.ran) + self.left_out, 'benchmark')} ran: {listed(self.ran, 3)}. "
            "The others run the same code on both sides, by their records; --all runs everything."
        )


# What is not gated


class NotTimed(RunWarning, frozen=True):
    why: Untimed
    tests: Sequence[str]

    def __str__(self) -> str:
        remedy = f" A helper of your own goes under `helpers` in {CONFIG_FILE}." * (self.why == "no helper")
        return f"Not timed, because {WHY_UNTIMED[self.why]}: {listed(self.tests, _MOST_NAMED)}.{remedy}"


class UnlistedScripts(RunWarning, frozen=True):
    scripts: Sequence[str]

    def __str__(self) -> str:
        return f"Not run, because `scripts` in {CONFIG_FILE} does not list it: {listed(self.scripts, _MOST_NAMED)}."


class ScriptsNeedArguments(RunWarning, frozen=True):
    scripts: Mapping[str, Sequence[str]]  # what each needs

    def __str__(self) -> str:
        scripts = listed([f"{file} ({listed(needs)})" for file, needs in self.scripts.items()], _MOST_NAMED)
        return f"Not run until `scripts` in {CONFIG_FILE} gives it the arguments that it needs: {scripts}."


class UnlistedPrograms(RunWarning, frozen=True):
    programs: Sequence[str]

    def __str__(self) -> str:
        return f"Not run, because `commands` in {CONFIG_FILE} does not list it: CMake's {listed(self.programs)}."


class UnlistedAsvSuite(RunWarning, frozen=True):
    folder: str
    file: str

    def __str__(self) -> str:
        return f"The asv suite in {self.folder} was not run; set `asv: {self.file}` in {CONFIG_FILE}, or `asv: false`."


class AsvSuiteUnreadable(RunWarning, frozen=True):
    error: str

    def __str__(self) -> str:
        return f"Its asv suite was not run: {self.error}."


class LoneReferences(RunWarning, frozen=True):
    references: Sequence[str]

    def __str__(self) -> str:
        return f"Not gated, as a reference that stands beside no case: {listed(self.references, 3)}."


class HelpersNotLoaded(RunWarning, frozen=True):
    helpers: Sequence[str]

    def __str__(self) -> str:
        return f"No benchmark loaded {listed(self.helpers)}; check its spelling under `helpers`."


class NotRun(RunWarning, frozen=True):
    functions: Sequence[tuple[str, str]]  # that have changed, each as its file and `name()`

    def __str__(self) -> str:
        have = "has" if len(self.functions) == 1 else "have"
        names = [f"`{name.removesuffix('()')}` in {file}" for file, name in self.functions]
        return f"{listed(names, _MOST_NAMED)} {have} changed, and no case and no neighbour ran that code."


class NeighboursUnreached(RunWarning, frozen=True):
    cases: int

    def __str__(self) -> str:
        return f"The time budget ran out before {count(self.cases, 'case')} got neighbours; raise --budget."


# The runner, its checkout and its caches


class HostOverloaded(RunWarning, frozen=True):
    busy: float  # cores
    cores: int
    cases: int

    def __str__(self) -> str:
        return (
            f"The host was overloaded: other programs kept {self.busy:.1f} of {self.cores} cores busy, and held up "
            f"{count(self.cases, 'case')}. What they disturbed was timed again, corrected or discarded."
        )


class ScratchNotExecutable(RunWarning, frozen=True):
    folder: str

    def __str__(self) -> str:
        return f"{self.folder} is mounted noexec, so compiled code cannot run there; point TMPDIR at another folder."


class LfsPointers(RunWarning, frozen=True):
    files: Sequence[str]

    def __str__(self) -> str:
        return (
            f"The checkout has only LFS pointers for {listed(self.files, 3)}. If a benchmark needs the contents, "
            "give actions/checkout `lfs: true`, or run `git lfs pull`."
        )


class AccuracyInProcesses(RunWarning, frozen=True):
    def __str__(self) -> str:
        return (
            "The accuracy tests ran in several processes, each file in one. "
            "If they pass under plain pytest, set `accuracy_args: -n 0`."
        )


class CacheOpenToFork(RunWarning, frozen=True):
    folder: str

    def __str__(self) -> str:
        return (
            "Nothing is kept between checks, because a fork's code has run where it could write to the cache; "
            f"if you trust this runner, delete {self.folder}."
        )


class CacheEntryUnusable(RunWarning, frozen=True):
    entry: CacheEntry
    cause: str

    def __str__(self) -> str:
        redone = "was built" if self.entry == "build" else "compiled its kernels"
        return f"The base {redone} again, because {self.cause}."


class BuildNotKept(RunWarning, frozen=True):
    error: str

    def __str__(self) -> str:
        return f"The base's build was not kept; check `build_cache`: {self.error[:_MOST_CHARACTERS]}"


class RecordNotKept(RunWarning, frozen=True):
    error: str

    def __str__(self) -> str:
        return f"No record was kept for `affected`; check `build_cache`: {self.error[:_MOST_CHARACTERS]}"


# Baselines


class NoBaseline(RunWarning, frozen=True):
    machine: str

    def __str__(self) -> str:
        return (
            f"No baseline of these cases applies to {self.machine}. "
            "Compare with a commit by --base REF, or record them with `perfgate update-baselines`."
        )


class EarlierBaselinesUnreadable(RunWarning, frozen=True):
    error: str

    def __str__(self) -> str:
        return f"No slowdown can be accepted in this change, because {self.error}."


class FarFromBaseline(RunWarning, frozen=True):
    case: str
    distance: float  # the base over the baseline, minus one
    others: int

    def __str__(self) -> str:
        others = f", and {self.others} more cases are far from theirs" if self.others else ""
        return (
            f"The base is already {self.distance:+.0%} from the committed baseline of {self.case}{others}. "
            "This change did not cause that: `perfgate check` without --base tells creep from a changed machine."
        )


class ChangedSinceBaselines(RunWarning, frozen=True):
    differences: Sequence[Difference]

    def __str__(self) -> str:
        return f"Changed since the baselines were measured: {_arrows(self.differences, '; ')}."


# A workflow's jobs, and its pull request


class OtherBase(RunWarning, frozen=True):
    job: str
    commit: str
    usual: str

    def __str__(self) -> str:
        return (
            f"{self.job} measured against {self.commit[:7]}, not {self.usual[:7]}; give all jobs one `base`, or none."
        )


class ErrorBudgetNotShared(RunWarning, frozen=True):
    jobs: int

    def __str__(self) -> str:
        return f"{self.jobs} jobs did not share one 1% chance of a false alarm; give each --jobs {self.jobs}."


class LabelNotCounted(RunWarning, frozen=True):
    label: str
    cause: str

    def __str__(self) -> str:
        return f"The label `{self.label}` does not count: {self.cause}."


# Comparing files, or callables


class NotInTurns(RunWarning, frozen=True):
    format: str
    threshold: float

    def __str__(self) -> str:
        return (
            f"The two sides' {self.format} figures were not measured in turns, so the verdicts rest on weaker "
            f"evidence: a change in the machine looks like one in the code. The threshold is {self.threshold * 100:g}%."
        )


class ZerosAsCounts(RunWarning, frozen=True):
    cases: Sequence[str]

    def __str__(self) -> str:
        return f"Zero on one side or both, and taken as a count: {listed(self.cases)}."


class ColumnsUnused(RunWarning, frozen=True):
    format: str

    def __str__(self) -> str:
        return f"The columns that you named were not used: the figures are read as {self.format}."


class InOneProcess(RunWarning, frozen=True):
    cause: str

    def __str__(self) -> str:
        return (
            f"All turns were taken in this process, because {self.cause}. That is weaker evidence than "
            "`perfgate check` gives: it cannot show a bias that lasts as long as a process."
        )


class CallablesClash(RunWarning, frozen=True):
    error: str

    def __str__(self) -> str:
        return f"A call failed while both callables ran at once, and not alone: {self.error}"


# History


class ShallowClone(RunWarning, frozen=True):
    def __str__(self) -> str:
        return "This clone is shallow; `git fetch --unshallow` gets the rest."


class BaselinesPassedOver(RunWarning, frozen=True):
    cause: str

    def __str__(self) -> str:
        return f"Passed over: {self.cause}."


class CommitUnbuilt(RunWarning, frozen=True):
    commit: str
    failure: str

    def __str__(self) -> str:
        return f"Passed over {self.commit[:7]}: it {self.failure}"


class CommitNotTimed(RunWarning, frozen=True):
    commit: str
    cause: str

    def __str__(self) -> str:
        return f"Passed over {self.commit[:7]}: {self.cause}"


class BudgetRanOut(RunWarning, frozen=True):
    commit: str  # the first that was not measured

    def __str__(self) -> str:
        return f"The budget ran out before {self.commit[:7]}; raise --budget."


class BenchmarksEditedInRange(RunWarning, frozen=True):
    files: Sequence[str]

    def __str__(self) -> str:
        return (
            f"Every commit ran the working tree's {listed(self.files, 3)}, which changed in this range. "
            "If code under test lies there, its changes do not show; `perfgate bisect` also tries each "
            "commit's own files."
        )


# What a report reads off the results


class ResultsUnchecked(RunWarning, frozen=True):
    cases: int
    may_use_perf: bool

    def __str__(self) -> str:
        remedy = "; the `perf` fixture takes reference= or check=" if self.may_use_perf else ""
        return f"Nothing checks the result of {count(self.cases, 'case')}{remedy}."


class TimedByCudaEvents(RunWarning, frozen=True):
    cases: int

    def __str__(self) -> str:
        return f"{count(self.cases, 'GPU case')} timed with CUDA events, which are coarser than CUPTI."


class TimedByNeutralEvents(RunWarning, frozen=True):
    cases: int

    def __str__(self) -> str:
        return f"{count(self.cases, 'case')} timed with torch's device-neutral events, on one stream."


class TuningsDiffer(RunWarning, frozen=True):
    cases: Sequence[str]

    def __str__(self) -> str:
        return f"The sides' autotuners chose different configurations for {listed(self.cases, 1)}."


class ImportTimeChanged(RunWarning, frozen=True):
    before: str  # with its unit
    after: str

    def __str__(self) -> str:
        return f"The time to import the code under test has changed: {self.before} → {self.after}."


class CompileTimesChanged(RunWarning, frozen=True):
    files: Sequence[Difference]  # of times with their units; empty on a side that did not compile the file

    def __str__(self) -> str:
        times = ((file, before or "none", after or "none") for file, before, after in self.files)
        return f"Compile times that changed most: {_arrows(times, ', ')}."


class FailedBesideTheOtherSide(RunWarning, frozen=True):
    test: str
    error: str

    def __str__(self) -> str:
        return f"{self.test} failed while both sides ran at once, and not alone: {self.error[:_MOST_CHARACTERS]}"
