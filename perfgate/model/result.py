"""What one runner found. Reports and baselines are made from these records alone."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from perfgate.model.files import FORMAT, decode_json, read_text, write_json
from perfgate.model.metrics import MetricName
from perfgate.wire.cases import Timer

Verdict = Literal[
    "slower",
    "faster",
    "unchanged",
    "inconclusive",
    "accepted",
    "new",
    "removed",
    "wrong",
    "error",
    "skipped",
    "incomparable",
    "moved",
]
Origin = Literal["commits", "files", "callables", "saves"]
Mode = Literal["base", "baselines", "stored"]
Failure = Literal["slower", "wrong", "incomplete", "changed"]
Reason = Literal["new", "skipped", "removed", "fixed", "accepted"]
DefectKind = Literal[
    "wrong", "crash", "raises", "differs", "overwrites", "shares", "refuses", "cliff", "compiles", "waits", "leak"
]
COSTS: frozenset[DefectKind] = frozenset({"cliff", "compiles", "waits", "leak"})
Sameness = Literal["same", "changed"]
Bound = Literal["memory", "copy", "arithmetic"]
PartKind = Literal["kernel", "copy", "wait", "operator", "function"]

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
Change = Annotated[float, msgspec.Meta(ge=-1, le=1e30)]
LogRatio = Annotated[float, msgspec.Meta(ge=-100, le=100)]


MOST_VALUES = 200  # in a metric's lists
Ratios = Annotated[list[LogRatio], msgspec.Meta(max_length=MOST_VALUES)]
Amounts = Annotated[list[Amount], msgspec.Meta(max_length=MOST_VALUES)]
ShardNumber = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class Metric(Record):
    """One quantity of one case: seconds, or bytes for memory. Changes are after over before, minus one."""

    verdict: Verdict
    before: Amount | None = None
    after: Amount | None = None
    change: Change | None = None
    low: Change | None = None  # the 95% interval of the change
    high: Change | None = None
    threshold: Amount | None = None
    spread: Amount | None = None  # of the after side between workers, relative
    rounds: Ratios = []  # for each pair of workers, the natural log of after over before
    before_rounds: Amounts = []  # each worker's number
    after_rounds: Amounts = []
    brief: bool = False  # one process a side has settled it, with no wave
    # Where its machine code was timed in other layouts too. The rest is of those, unless it is `moved`.
    as_built: Change | None = None
    over_layouts: Change | None = None


class KernelLimits(Record):
    """What Nsight Compute finds of a kernel's longest launch. Throughputs are shares of the GPU's peak."""

    memory: Amount
    compute: Amount
    stall: str = ""  # why its warps wait most, as NVIDIA names that


class Part(Record):
    """Something that one call does: on the GPU, in torch or in Python."""

    kind: PartKind
    name: str
    count: Amount
    seconds: Amount  # in all, without what it calls
    grid: list[Count] | None = None  # this and the rest are a kernel's
    threads: Count | None = None  # of a block
    registers: Count | None = None
    spills: Count | None = None  # in words a thread; known for Triton kernels only
    shared_bytes: Count | None = None
    occupancy: Amount | None = None  # the most that its resources allow
    limits: KernelLimits | None = None


class NativeFunction(Record):
    """A function in machine code, on both sides. Its figures leave out what it calls."""

    library: str  # empty for what is in none: the kernel, and code that was made at run time
    name: str  # empty for a library's code that has no name
    is_own: bool
    share_before: Amount = 0.0  # of that side's time
    share_after: Amount = 0.0
    executed_before: Amount | None = None  # instructions a call of the case
    executed_after: Amount | None = None
    code: Sameness | None = None  # this and the rest are known of the project's own
    size_before: Count | None = None  # in instructions
    size_after: Count | None = None
    shift: int = 0  # in bytes, within its library


class Native(Record):
    """What the machine code shows of a CPU case."""

    of_program: bool = False  # then all of this is of one run of the case's program, with its other cases
    functions: list[NativeFunction] = []  # that changed most
    samples_before: Count = 0  # on which their shares rest
    samples_after: Count = 0
    counter: Literal["hardware", "valgrind"] | None = None
    executed_before: Amount | None = None  # instructions a call
    executed_after: Amount | None = None
    code: Sameness | None = None  # of all the project's functions that were seen to run
    saw_all: bool = False  # those are all that ran, and not only those that samples fell in
    changed: list[str] = []  # the first few of those that have changed
    changed_elsewhere: list[str] = []  # if none has: the first few others that have
    count_elsewhere: Count = 0
    same_python: bool = False  # the project's Python files that were loaded, the data files and the inputs
    moved: bool = False  # it executes the same instructions, at other addresses
    obstacle: str = ""  # why something is not known


class KernelCode(Record):
    """A GPU kernel's machine code."""

    instructions: Count
    mix: dict[str, Count]  # by operation; a load or a store has its width in bits, as LDG.128
    registers: Count
    stack_bytes: Count  # a thread, which is where it spills
    shared_bytes: Count


class KernelChange(Record):
    name: str
    before: KernelCode | None
    after: KernelCode | None
    diff: str = ""  # its beginning, with no addresses and no numbers of registers


class Signature(Record):
    """What a Triton kernel was compiled for. Constants and attributes are filed by their arguments' places."""

    kernel: str  # package.module:name
    architecture: Annotated[int, msgspec.Meta(ge=50, le=999)]
    types: dict[str, Any]
    constants: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    options: dict[str, Any] = {}


class Profile(Record):
    """The parts that differ most between the sides of a changed case."""

    before: list[Part] = []
    after: list[Part] = []
    native: Native | None = None
    kernels: list[KernelChange] = []  # of those whose times differ most; with no code if it is the same
    no_limits: str = ""  # why its kernels' limits are not known, though they were asked for


class NeighbourFailure(Record):
    kind: DefectKind
    message: str
    test: str = ""  # in Python, to paste


class Neighbours(Record):
    """The calls that were derived from a case's."""

    tried: Count = 0
    valid: Count = 0  # those that the before side handles
    untried: Count = 0  # for lack of time
    failures: list[NeighbourFailure] = []


class Upgrade(Record):
    """A package or a variable in which the sides differ. An empty version is of a package that the side lacks."""

    name: str
    before: str
    after: str
    is_variable: bool = False

    def __str__(self) -> str:
        return (
            f"{self.name}={self.after}"
            if self.is_variable
            else f"{self.name} {self.before or 'none'} → {self.after or 'none'}"
        )


class Case(Record):
    id: str
    verdict: Verdict
    change: Change | None
    metrics: dict[MetricName, Metric] = {}
    own_metrics: dict[MetricName, Metric] = {}  # the edited benchmark's, when `metrics` are the old benchmark's
    message: str = ""  # why the verdict is not a plain comparison
    notes: list[str] = []
    incomplete: bool = False  # the gate could not do its job on this case
    report_only: bool = False  # the configuration keeps this case's failure from failing the gate
    edit: Literal["added", "edited", "removed"] | None = None  # what the change did to the benchmark itself
    checked: bool = True  # by a reference, a check or the before side's result
    timer: Timer = "wall"
    before_commit: str | None = None  # when it is not the result's
    reference_ratio: Amount | None = None  # the reference's time over the after side's
    baseline: Amount | None = None  # the committed time
    bytes: Amount | None = None
    flops: Amount | None = None
    items: Amount | None = None
    first_call_before: Amount | None = None  # with cold compile caches; left out if the sides shared theirs
    first_call_after: Amount | None = None
    duration: Amount | None = None  # seconds that one wave of this case takes
    unit: str = ""  # of a figure from another tool, if it is not seconds
    bigger_is_better: bool = False  # `metrics` then hold the figure's inverse, so that a rise is always a loss
    tuning: str = ""  # how the sides' autotuners chose differently
    group: str = ""  # in reports, in place of the test's name
    extra: dict[str, str] = {}
    line: Count | None = None  # of its test
    profile: Profile | None = None
    too_good: str = ""  # why the result is hard to believe
    waived: list[Failure] = []  # of several failures, those that the configuration excuses, if not all
    reason: Reason | None = None  # why it passes, though it was not compared
    new_work: bool = False  # its benchmark asks for other work than it did, so its old numbers no longer apply
    warm_up_before: Amount | None = None  # what the further calls before the steady state cost extra
    warm_up_after: Amount | None = None
    from_helper: bool = False  # it is a call of a timing helper
    references: dict[str, Amount] = {}  # the seconds of its peers' lines, by their names
    error_before: Amount | None = None  # against the reference in float64, in epsilons of the output's dtype
    error_after: Amount | None = None
    old_mismatch: str = ""  # what is wrong with its result on both sides
    cautions: list[str] = []  # what probes found that is not held against the change
    changed: str = ""  # how its result differs from the before side's
    result_change: Amount | None = None  # by how much, relative to its size
    change_accepted: bool = False  # by the label or a new baseline
    code: Sameness | None = None  # all that it runs of the project's, with its inputs; `changed` when in doubt
    kernels: Sameness | None = None  # all that it has the GPU do: machine code, grids and arguments
    signatures: list[Signature] = []  # of the after side's Triton kernels
    host_memory: Metric | None = None  # a CPU call's peak, if it has changed
    bound: Bound | None = None  # the machine's limit that its declared work comes nearest to
    bound_share: Amount | None = None  # how near, as the time at that limit over its own
    neighbours: Neighbours | None = None
    # Where the sides have upgrades: the names of those that together change it, or none if the code does.
    culprits: list[str] | None = None

    @property
    def costs(self) -> list[DefectKind]:
        """That have risen beside its time."""
        return [one.kind for one in self.neighbours.failures if one.kind in COSTS] if self.neighbours else []


class Problem(Record):
    """A failure that belongs to no single case."""

    message: str
    kind: Failure
    report_only: bool = False


class FailedTest(Record):
    id: str
    message: str


class Accuracy(Record):
    passed: int
    failed: int
    skipped: int
    failures: list[FailedTest] = []  # the first few
    complete: bool = True  # False after a crash, a time-out or a file that does not collect
    report_only: bool = False


class Machine(Record):
    name: str
    cpu: str
    gpu: str | None = None

    def hardware(self, timer: Timer) -> str:
        """The part that a case's numbers depend on."""
        return self.cpu if timer == "wall" else self.gpu or "unknown GPU"


class CompileTime(Record):
    file: str
    before: Amount | None
    after: Amount | None


class Shard(Record):
    index: ShardNumber
    count: ShardNumber
    plan: str = ""  # a digest of the whole split, on which a runner's shards must agree


class Result(Record):
    format: int
    runner: str
    cases: list[Case]
    mode: Mode | None = None
    machine: Machine | None = None
    before_commit: str | None = None
    after_commit: str | None = None
    clean: bool = False  # the working tree was exactly `after_commit`, baselines aside
    started: str | None = None  # UTC, ISO 8601
    seconds: Amount | None = None
    level: Literal["core", "comprehensive"] = "core"
    jobs: int = 1  # how many jobs share the error budget
    environment: dict[str, str] = {}
    accuracy: Accuracy | None = None
    build_before: Amount | None = None
    build_after: Amount | None = None
    build_cached: bool = False  # `build_before` is the time that an earlier job took
    compile_times: list[CompileTime] = []  # of the files for which it changed most
    own_files: int = 0  # modules and libraries that the after side was seen to load from its own tree
    problems: list[Problem] = []
    loosened: list[str] = []  # ways in which the change relaxes its own gate
    warnings: list[str] = []
    idle: str = ""  # why it is right that this job compares no case
    shard: Shard | None = None
    attempt: Count = 0  # of the workflow's run, if it is part of one
    pull_request: Count | None = None  # as the job claims
    compare_arguments: list[str] | None = None  # of `perfgate compare`, if that can repeat it
    origin: Origin = "commits"  # of what it compares
    import_time: Metric | None = None  # of the code under test, if it has changed
    upgrades: list[Upgrade] = []
    with_arguments: list[str] = []  # the check's `--with` and `--with-env`

    def __post_init__(self) -> None:
        if self.compare_arguments is not None and self.origin == "commits":  # a file from before there was an `origin`
            self.origin = "files"

    @property
    def job_name(self) -> str:
        return f"{self.runner} {self.shard.index}/{self.shard.count}" if self.shard else self.runner


class Cancelled(KeyboardInterrupt):
    """A check was interrupted. `result` holds what it had measured, and does not pass."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def new_result(runner: str) -> Result:
    return Result(format=FORMAT, runner=runner, cases=[])


def stand_in(runner: str, message: str) -> Result:
    """For a job that has no result of its own."""
    result = new_result(runner)
    result.problems.append(Problem(message, "incomplete"))
    return result


def parse_result(text: str, name: str) -> Result:
    return decode_json(text, Result, name, "pass a file written by `perfgate check --json`")


def read_result(path: Path | str) -> Result:
    return parse_result(read_text(Path(path)), str(path))


def write_result(result: Result, path: Path) -> None:
    write_json(path, result)
