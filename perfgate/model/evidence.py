"""What is known of a case when measuring has ended. A verdict is made from these frozen records alone."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Literal

from perfgate.model.metrics import MetricName
from perfgate.model.result import Bound, DefectKind, Profile, Sameness
from perfgate.wire.cases import Inputs, Pace, Timer
from perfgate.wire.examination import Examined, Outline, Probed
from perfgate.wire.launches import Launched
from perfgate.wire.neighbours import Beside

Outcome = Literal["ok", "wrong", "error", "skipped", "unreached"]
# Of the code that a case runs. With `kernels`, only the bodies of Triton kernels differ, and the host does the same.
Differs = Literal["nothing", "kernels", "anything"]


@dataclass(frozen=True)
class SurveyedCase:
    """One case, as the survey of one tree ran it."""

    id: str
    test: str
    outcome: Outcome
    message: str = ""
    place: int = 0  # how many cases its test comes to before it
    parameters: str = ""
    parameter_values: tuple[str, ...] = ()
    inputs: Inputs = field(default_factory=Inputs)
    in_tree: bool = True  # its benchmark is a file of the tree, which a change can edit
    checked: bool = True
    threshold: float | None = None
    bytes: float | None = None
    flops: float | None = None
    items: float | None = None
    unit: str = ""
    bigger_is_better: bool = False
    resolution: float | None = None  # in place of its timer's
    timer: Timer = "wall"
    device: str | None = None  # the kind of accelerator, for the neutral timer
    device_seconds: float | None = None  # of one call
    result_on_gpu: bool = False
    launched: Launched = field(default_factory=Launched)
    kernels: Sequence[str] | None = None  # the names of all that it has the GPU run, if that is seen
    memory: float | None = None
    host_memory: float | None = None
    first_call: float | None = None
    reference_ratio: float | None = None
    tuned: Mapping[str, str] = field(default_factory=dict)  # each autotuned kernel's configuration
    group: str = ""
    extra: Mapping[str, str] = field(default_factory=dict)
    call_seconds: float = 0.0  # roughly
    setup_seconds: float = 0.0  # before each call
    entry_seconds: float = 0.0  # to reach the case and call it once
    start_seconds: float = 0.0  # for a worker to start and collect
    way_seconds: float = 0.0  # the same for a timed worker, which checks, compiles and tunes nothing
    pace: Pace = field(default_factory=Pace)
    warm_up: float = 0.0  # seconds that the calls before the steady state cost extra, without the first
    footprint: float = 0.0  # the share of the device's or the host's memory that one worker needs for it
    way_footprint: float = 0.0  # the same on the way there, through its test's earlier cases
    from_helper: bool = False  # a call of a timing helper, whose `bytes` and `flops` are worked out from the script's
    of_program: bool = False
    isolated: bool = False  # its workers must run no other test
    references: Mapping[str, float] = field(default_factory=dict)  # the seconds of its peers' lines
    at_least: float | None = None  # times as fast as its reference
    highest_ratio: float | None = None  # to the reference, that the survey's turns leave possible
    examined: Examined = field(default_factory=Examined)
    probed: Probed | None = None
    memory_fault: str = ""  # that compute-sanitizer found
    outlined: bool = False  # the sides' results differ, so those of its timed workers must decide
    beside: Beside | None = None  # that neighbour is timed in its place

    @property
    def selector(self) -> str:
        """What a worker is opened for. A program can run a case without the rest of its test."""
        return self.id if self.of_program else self.test

    @property
    def rests_on_the_before_side(self) -> bool:
        """Its result has no check, or fails it so that further damage might not show."""
        return not self.checked or any(error.is_mismatch for error in self.examined.errors)

    def has_another_check_than(self, before: SurveyedCase) -> bool:
        """Its reference gives another result for the same inputs, or the project's code behind its `check=` differs."""
        old, new = before.examined, self.examined
        same_inputs = not Outline(new.outline.inputs).differs_from(Outline(old.outline.inputs))
        return new.check_code != old.check_code or (same_inputs and new.expected.differs_from(old.expected))


@dataclass(frozen=True)
class Brief:
    """A timing of one process a side, which has settled a metric. The change and its interval are natural logs."""

    verdict: Literal["faster", "unchanged", "inconclusive"]
    seconds: tuple[float, float]  # a call, by side
    low: float
    high: float


@dataclass(frozen=True)
class Series:
    """One metric of one case."""

    threshold: float
    resolution: float
    waves: tuple[tuple[tuple[float, ...], ...], ...] = ()  # by wave and side, each worker's seconds a call
    proven: Literal["slower", "faster", "stragglers"] | None = None
    brief: Brief | None = None  # in place of waves

    @property
    def is_measured(self) -> bool:
        return bool(self.waves or self.brief)

    def side(self, index: int) -> list[float]:
        return [self.brief.seconds[index]] if self.brief else [value for wave in self.waves for value in wave[index]]

    @property
    def logs(self) -> list[tuple[list[float], list[float]]]:
        return [(list(map(math.log, wave[0])), list(map(math.log, wave[-1]))) for wave in self.waves]

    @property
    def effective_threshold(self) -> float:
        """A difference under the meter's resolution is none."""
        return max(self.threshold, self.resolution / median([*self.side(0), *self.side(-1)]))

    @property
    def limit(self) -> float:
        return math.log1p(self.effective_threshold)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One benchmark on the code of both sides, or of the after side alone."""

    sides: tuple[SurveyedCase, ...]
    timer: Timer
    series: Mapping[MetricName, Series]
    as_built: Series | None = None  # of its time, where `series` is over other layouts of its machine code
    has_only_moved: bool = False  # it runs the same machine code on the same inputs, in a library that differs
    failure: str | None = None
    seconds: float = 0.0  # that its first wave took
    printed: int = 0  # bytes, by one worker while it was being timed
    crowded: str = ""  # what went wrong until its workers ran one at a time
    overloaded: bool = False  # other programs spoiled its waves, again and again
    most_bytes_a_second: float = math.inf  # that the machine can move in such a call
    least_seconds: Mapping[Bound, float] = field(default_factory=dict)  # that its declared work takes at each limit
    profile: Profile | None = None
    outlines: tuple[tuple[Outline, ...], ...] = ()  # by side, of the timed workers' first results
    # By side, what it has replaced of all that times or checks a case: anywhere before, and in this case's test after.
    replaced: tuple[frozenset[str], ...] = ()


@dataclass(frozen=True)
class Defect:
    """What the before side handles and the after side does not, in a call that a case or a test has led to."""

    kind: DefectKind
    call: str  # the function's name
    where: str  # how the call differs from the one that was captured; empty if it is that one
    text: str
    size: float = 1.0  # of a difference, relative to the result
    test: str = ""  # that shows it
    origin: str = ""  # the project's test whose call it is derived from, if not a case's

    @property
    def is_captured(self) -> bool:
        """It is in the very call that the case makes."""
        return not (self.where or self.origin)

    @property
    def sentence(self) -> str:
        call = f"`{self.call}`" if " " not in self.call else self.call
        parts = [call if self.call else "", self.origin and f"as {self.origin} calls it", self.where]
        subject = ", but ".join(filter(None, parts[1:]))
        return ": ".join(filter(None, [" ".join(filter(None, [parts[0], subject])), self.text]))

    def in_test(self, test: str) -> Defect:
        return replace(self, origin=test)


@dataclass(frozen=True)
class Explored:
    """A case's neighbours."""

    calls: int = 0  # of the project's functions, that it makes
    tried: int = 0
    valid: int = 0  # on the before side
    untried: int = 0  # for lack of time
    defects: tuple[Defect, ...] = ()
    is_rounding: bool = False  # its own call gives another result, which is as near to that in a wider type
    obstacle: str = ""  # that kept it from getting any


@dataclass(frozen=True, kw_only=True)
class Evidence:
    id: str
    before: SurveyedCase | None  # under another id, if the change has renamed it
    after: SurveyedCase | None
    before_side: Literal["none", "broken", "surveyed"] = "none"
    edited: bool = False  # the change touches its benchmark
    hidden: bool = False  # the before side runs it with its own `env`, and not with the change's
    replaces: tuple[str, ...] = ()  # cases that are gone without a comparison, one of which this may be
    may_live_on_in: tuple[str, ...] = ()  # if it is such a case: the benchmarks of the change that did not run
    timing: Timing | None = None  # of the after side's benchmark
    vanished: bool = False  # its script is still there, untouched, and does not reach it
    old_on_new: SurveyedCase | None = None
    old_timing: Timing | None = None  # of the old benchmark
    old_env: bool = False  # those two are under the base's `env`, which the change edits
    replaced_by_the_base: frozenset[str] | None = None  # as in a timing, under the before side's own benchmarks
    line: int | None = None
    before_commit: str | None = None  # when it is not the result's
    code: Sameness | None = None  # by the surveys' traces
    kernels: Sameness | None = None
    explored: Explored | None = None
    cancelled: bool = False  # that, and not the budget, ended the measuring

    @property
    def is_new(self) -> bool:
        """The change brings it, and it does not run on the old code."""
        return self.before_side == "surveyed" and self.before is None
