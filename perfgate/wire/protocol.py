"""Everything that the coordinator and its processes say to each other. A request names the type of its reply."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from perfgate.wire.cases import Inputs, MeterName, Pace, Timer, Untimed
from perfgate.wire.examination import Examined, Outline, Probed
from perfgate.wire.launches import Launched
from perfgate.wire.neighbours import Beside, CallForm, Costs, Tried, Weighed
from perfgate.wire.samples import AddressSamples

Reply = TypeVar("Reply")
View = Literal["functions", "operators", "device"]
Need = Literal["nothing", "share", "all"]  # of the machine

OWN_MARKER = "perfgate_marker"  # a kernel that does nothing


class Request(Generic[Reply]):
    """A worker may answer any of them with Raised."""


# To a parent.


@dataclass(frozen=True)
class Preloaded:
    usable: bool  # False if that failed, loaded the project's code, or started what a fork cannot inherit


@dataclass(frozen=True)
class Preload(Request[Preloaded]):
    modules: list[str]
    parts: list[str]  # one that does not import is passed over
    project_modules: list[str]


@dataclass(frozen=True)
class Exited:
    status: int


@dataclass(frozen=True)
class Reap(Request[Exited]):
    pid: int


@dataclass(frozen=True)
class TuningRecords:
    this_check: str  # folders
    kept: str | None
    always_tune: bool  # pay for tuning even where a record decides its outcome


@dataclass(frozen=True)
class OwnHelper:
    """As in the configuration, where these fields are described."""

    function: str
    unit: str | None
    returns: str


@dataclass(frozen=True)
class Harness:
    """How a worker's files become tests, and which of those time through a helper."""

    kind: Literal["pytest", "scripts", "asv"]
    answers: str  # the file in which a survey keeps what helpers returned
    gpu_timer: str
    timing_tests: list[str] = field(default_factory=list)  # each a file's function or class, as `file::name`
    helpers: list[OwnHelper] = field(default_factory=list)
    scripts: dict[str, list[str]] = field(default_factory=dict)  # by test, the file and its arguments
    withheld: list[str] = field(default_factory=list)  # variables that scripts do not see
    asv_folders: list[str] = field(default_factory=list)
    asv_variables: dict[str, str] = field(default_factory=dict)
    plain_tests: bool = False  # it collects the tests that are no benchmarks, in place of those that are
    known_cases: list[str] = field(default_factory=list)  # ids that a baseline or the command line gives
    keyword: str = ""  # -k


@dataclass(frozen=True)
class Fork:
    """It comes with two descriptors, the worker's socket and its log. The worker sends Started, then Collected."""

    seed: int
    env: dict[str, str]
    args: list[str]
    tuning: TuningRecords
    cores: list[int]
    timed: bool  # or else it surveys
    traces: bool
    copy_libraries: bool  # into memory of the worker's own
    harness: Harness
    explores: bool = False  # it makes the neighbours of calls


@dataclass(frozen=True)
class Started:
    pid: int


@dataclass(frozen=True)
class Collected:
    usable: bool


# From a survey's worker, before its reply. It waits for a None.


@dataclass(frozen=True)
class Needs:
    need: Need
    activity: str = ""  # a kernel's compiling or tuning


@dataclass(frozen=True)
class RanShort:
    """Of the GPU's memory. A script may have caught the error, and left a case out."""


@dataclass(frozen=True)
class Overwrites:
    """A file outside the gate's folders, which the other side may be using."""

    file: str


# To a worker. One that is held at a case leaves its test first, unless it can get where it is told by going on.


@dataclass(frozen=True)
class Raised:
    message: str
    spoiled: bool = False  # the worker's GPU context is of no further use
    out_of_memory: bool = False
    outcome: Literal["error", "wrong", "skipped"] = "error"


@dataclass(frozen=True)
class ListedTest:
    id: str
    selected: bool
    parameters: str
    parameter_values: list[str]
    line: int | None
    by_helper: bool = False  # its cases are calls of timing helpers


@dataclass(frozen=True)
class Listing:
    tests: list[ListedTest]
    broken_modules: dict[str, str]  # each with its message
    skipped_modules: dict[str, str]


@dataclass(frozen=True)
class ListTests(Request[Listing]):
    pass


@dataclass(frozen=True)
class Traced:
    """As in a survey's trace, where these fields are described. Functions are given by file, and then by line."""

    called: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    beneath: list[tuple[str, int, str, int]] = field(default_factory=list)  # the outer function, and the inner
    inspected: dict[str, list[int]] = field(default_factory=dict)
    unseen: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Loaded:
    foreign: str | None  # what shows that this is not the side's own code
    own_files: dict[str, str]  # new since the last time, each with its top-level module
    data_files: list[str]  # of its tree, that the benchmarks have read
    written_files: list[str]
    versions: dict[str, str]
    shareable: dict[str, str]  # modules that a parent may import for it, each with its file
    library_parts: list[str]  # more such modules, which matter only for the time that they take
    imported_late: list[str]  # libraries' modules for which it may have set a variable
    own_helpers: list[str]  # that it has found
    packages: list[str]  # the top-level modules that it has loaded from elsewhere than its tree
    sought: list[str]  # those that it has looked for
    traced: Traced  # since the last time
    replaced: dict[str, list[str]]  # by test: as in Examined, up to the end of its cases


@dataclass(frozen=True)
class Verify(Request[Loaded]):
    pass


@dataclass(frozen=True)
class TakeTrace(Request[Traced]):
    """A worker that is held at a case stays there."""


@dataclass(frozen=True)
class HelperCall:
    """What a call of a timing helper says of its case."""

    row: str  # the same for all lines that are given the same work
    line: str  # whose code it times, as the script names that
    peer: bool  # that names torch or another library
    selected: bool  # by -k
    way_share: float  # of the GPU's memory, the most that the test has needed so far


@dataclass(frozen=True)
class AtCase:
    """The test has called `perf`, and is held there."""

    name: str | None
    checked: bool
    threshold: float | None
    bytes: float | None
    flops: float | None
    items: float | None
    inputs: Inputs
    asks_for_one_call: bool
    at_least: float | None
    helper_call: HelperCall | None
    figure_unit: str | None  # its call returns a figure in this unit, which is judged in place of its time
    isolated: bool  # it needs a process that runs no other test


@dataclass(frozen=True)
class Labels:
    group: str
    extra: dict[str, str]


@dataclass(frozen=True)
class Work:
    """Of one call, as a script counts it."""

    name: str
    bytes: float | None = None
    flops: float | None = None


@dataclass(frozen=True)
class Done:
    outcome: Literal["passed", "skipped", "wrong", "error"]
    message: str = ""
    labels: Labels | None = None
    spoiled: bool = False
    work: list[Work] = field(default_factory=list)
    untimed: Untimed | None = None  # why the gate cannot time all that this test measures
    raised: list[str] = field(default_factory=list)  # the cases whose helper has raised their call's error


@dataclass(frozen=True)
class Run(Request[AtCase | Done]):
    test: str


@dataclass(frozen=True)
class Enter(Request[Outline | None]):
    """Go to a case, and call it."""

    test: str
    name: str | None
    broken: list[str | None]  # the test's cases that must be passed over uncalled
    calls: int = 1  # before it is timed; with none, its first call is left for a slice
    leaves_work: bool = False  # each call must wait for the threads and processes that it has set going
    starts_cupti: bool = False
    outlines: Literal["", "sample", "all"] = ""  # of its first result, which is the reply
    beside: Beside | None = None  # that neighbour is timed in the case's place


@dataclass(frozen=True)
class Quit:
    """The worker ends, after its fixtures have cleaned up."""


@dataclass(frozen=True)
class Leave(Request[None]):
    """Its test, if it is in one."""


@dataclass(frozen=True)
class CaptureInTest(Request[list[CallForm]]):
    """Run a test as far as its first call with arrays of such a function, or of one in such a file."""

    test: str
    functions: list[str]
    files: list[str]


# To a worker that has captured calls. It stays where it is.


class NeighbourRequest(Request[Reply]):
    pass


@dataclass(frozen=True)
class Try(NeighbourRequest[Tried]):
    beside: Beside


@dataclass(frozen=True)
class HasReference(NeighbourRequest[bool]):
    """Whether the benchmark's reference gives a finite result for it."""

    beside: Beside


@dataclass(frozen=True)
class ExportOutcome(NeighbourRequest[None]):
    """All that its last Try gave."""

    file: str


@dataclass(frozen=True)
class Weigh(NeighbourRequest[Weighed]):
    """The outcome in a file against that of its own last Try. With no file: whether its own is `unfounded`."""

    file: str | None
    calibrates: bool = False  # it is the call from which the others are one step away
    is_alone: bool = False  # there is no other side, so its own outcome is held against the reference


@dataclass(frozen=True)
class ExportInputs(NeighbourRequest[None]):
    call: int
    file: str


@dataclass(frozen=True)
class ImportInputs(NeighbourRequest[None]):
    call: int
    file: str


@dataclass(frozen=True)
class TimeNeighbour(NeighbourRequest[list[float]]):
    """The reply is roughly its seconds: until it has finished, and then on the GPU if it uses one."""

    beside: Beside


@dataclass(frozen=True)
class Draft(NeighbourRequest[list[str]]):
    """The reply is the lines of a test that sets `found` to that output; or none, if it cannot be written."""

    beside: Beside
    output: str


@dataclass(frozen=True)
class Execute(NeighbourRequest[list[float]]):
    """The reply is the first elements of `found`, and as many of its last."""

    lines: list[str]


# To a worker that is held at a case.


class AtCaseRequest(Request[Reply]):
    pass


@dataclass(frozen=True)
class Estimated:
    seconds: float  # a call
    dispensable: bool  # it only returns its result, and its first call is slow


@dataclass(frozen=True)
class Proceed(Request[AtCase | Done]):
    call: bool  # False: `perf` returns None, so that a broken case does not keep the test from its next
    known: Estimated | None = None  # of a peer's line, from the other side


@dataclass(frozen=True)
class FirstCalled:
    mismatch: str | None
    seconds: float
    tuned: dict[str, str]
    examined: Examined


@dataclass(frozen=True)
class FirstCall(AtCaseRequest[FirstCalled]):
    pass


@dataclass(frozen=True)
class EstimateTime(AtCaseRequest[Estimated]):
    """From a few calls."""


@dataclass(frozen=True)
class Inspected:
    timer: Timer
    host_bytes: int  # the most that the worker has held in this test
    device: str | None = None
    device_seconds: float | None = None  # of one call, if that is known
    memory: int | None = None
    device_share: float = 0.0  # of the GPU's memory, that one worker needs
    shared_with_host: int = 0  # the bytes of the GPU's memory, if that is the host's
    result_on_gpu: bool = False
    activities: int | None = None  # kernels and copies on the GPU in one call
    kernels: list[str] | None = None  # the names of those, and of its set-up's
    launched: Launched = field(default_factory=Launched)


@dataclass(frozen=True)
class Inspect(AtCaseRequest[Inspected]):
    pass


@dataclass(frozen=True)
class Rehearsed:
    pace: Pace
    cost: float  # seconds a call
    warm_seconds: float = 0.0  # that the calls before the steady state cost extra
    setup_seconds: float = 0.0  # before each call
    mismatch: str | None = None
    reference_ratio: float | None = None
    highest_ratio: float | None = None  # that its turns leave possible
    host_memory: int | None = None  # the most that one call adds to the process's resident bytes


@dataclass(frozen=True)
class Rehearse(AtCaseRequest[Rehearsed]):
    """Call it many times, to see what it costs and how evenly."""

    timer: Timer
    device: str | None
    checks: bool  # also see whether its result stays right, and time its reference
    probes: bool = False  # a Probe follows
    weighs: bool = False  # also see how much of the host's memory a call takes
    searches: bool = True  # for a warm-up and for rare costs
    long_trace: bool = False  # without a search, make as many calls for the tracer


@dataclass(frozen=True)
class Probe(AtCaseRequest[Probed]):
    """Afterwards the test is given the result of one more call."""


@dataclass(frozen=True)
class Capture(AtCaseRequest[list[CallForm]]):
    """Call it once, and keep the calls that it makes of the project's code."""


@dataclass(frozen=True)
class CountCosts(AtCaseRequest[Costs]):
    seconds: float  # a call, roughly


@dataclass(frozen=True)
class Warmed:
    cost: float
    threaded: bool
    roams: bool
    cold_penalty: float
    overlaps: bool  # it can be timed while others share its core
    setup_seconds: float = 0.0  # before each call
    import_seconds: float = 0.0  # that this worker has spent on the project's code so far


@dataclass(frozen=True)
class Warm(AtCaseRequest[Warmed]):
    timer: Timer
    device: str | None
    expected: float


@dataclass(frozen=True)
class Begin(AtCaseRequest[None]):
    meter: MeterName
    device: str | None
    core: int | None
    placements: int


@dataclass(frozen=True)
class Slice(AtCaseRequest[float | None]):
    """The reply is the median of its pieces' seconds a call, unless those are known only at the end."""

    calls: int
    pieces: int
    lead_in: bool
    overlapped: bool


@dataclass(frozen=True)
class CountStalls(AtCaseRequest[float]):
    """The reply is the time in stalls over the rest of the time."""

    meter: MeterName
    device: str | None
    expected: float
    calls: int
    least: float


@dataclass(frozen=True)
class Ended:
    times: list[float]  # of each piece, in seconds a call
    held_up: float = 0.0  # the share of them in which the call waited for a core
    spoiled: float = 0.0  # the share whose time that has falsified
    roams: bool = False
    replaced: list[str] = field(default_factory=list)  # as in Examined


@dataclass(frozen=True)
class End(AtCaseRequest[Ended]):
    pass


@dataclass(frozen=True)
class Part:
    """As in a result, where these fields are described."""

    kind: Literal["kernel", "copy", "wait", "operator", "function"]
    name: str
    count: float
    seconds: float
    grid: list[int] | None = None
    threads: int | None = None
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None
    occupancy: float | None = None


@dataclass(frozen=True)
class Profile(AtCaseRequest[list[Part]]):
    view: View
    calls: int
    core: int | None


@dataclass(frozen=True)
class Sample(AtCaseRequest[AddressSamples]):
    cost: float  # seconds a call
    least_calls: int
    seconds: float
    core: int | None


@dataclass(frozen=True)
class CountCalls(AtCaseRequest[None]):
    """Under Callgrind, which writes the counts to a file."""

    calls: int


@dataclass(frozen=True)
class CallForNsight(AtCaseRequest[None]):
    """Under Nsight Compute, which profiles the kernels of one call and then the marker."""
