"""`perfgate calibrate`: the gate's error rates on this runner, with this suite."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from perfgate.engine.trial import Trial
from perfgate.errors import PerfgateError
from perfgate.host.conditions import Watch
from perfgate.host.trees import Tree
from perfgate.model.calibration import Calibration, Catches, Resolution
from perfgate.model.files import FORMAT
from perfgate.model.metrics import METERS, TIME, MetricName
from perfgate.model.result import Case, Metric
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.options import Options
from perfgate.pipeline.pipeline import Pipeline
from perfgate.progress import Progress
from perfgate.stats import brief
from perfgate.stats.distributions import rate_interval
from perfgate.stats.estimates import estimate, robust_spread
from perfgate.stats.resolution import smallest_detectable
from perfgate.stats.rule import MARGIN, Rule

RUNS = 5
SLOWDOWNS = (0.03, 0.05, 0.10)
_TOO_OFTEN = 0.1  # share of runs whose 95% interval misses zero
_UNSTABLE = 2.5  # thresholds: with the default one, a case should resolve 5%


def calibrate(
    options: Options | None = None,
    progress: Progress | None = None,
    runs: int = RUNS,
    slowdowns: Sequence[float] = SLOWDOWNS,
) -> Calibration:
    """Check the working tree against a second checkout of it, as it is and with known slowdowns.

    Each run copies, builds and surveys afresh, so that it meets whatever luck a real check would.
    """
    if runs < 1:
        raise PerfgateError(f"--runs must be 1 or more, not {runs}")
    context = RunContext(options or Options(), progress)
    watch = Watch(context.gpus.ids[:1])
    found = Calibration(FORMAT, context.runner, context.machine, 0, 0, [], [], [], [])
    identical: list[Case] = []
    seconds = []
    for number in range(1, runs + 1):
        started = context.clock.elapsed()
        with context.open() as after:
            if number in (1, runs // 2, runs):
                watch.look_for_others()
            pipeline = _fresh_pipeline(context, after, found)
            context.progress.stage(f"Identical code, run {number} of {runs}")
            if not pipeline or not (cases := _run_identical(context, pipeline, found)):
                break
            identical += cases
            seconds.append(context.clock.elapsed() - started)
            for slowdown in slowdowns if number == runs else ():
                _run_slowed(context, pipeline, slowdown, found)
    found.seconds = median(seconds or [0])
    context.progress.stage("Working out what each case can resolve")
    found.cases = _resolutions(identical, context.options.jobs)
    found.advice = watch.advice()
    if context.clock.overdue():
        found.problems.append(
            f"The budget ran out after {found.runs} of {runs} runs on identical code; raise --budget."
        )
    elif not found.cases and not found.problems:
        found.problems.append("Nothing was measured: every case was skipped.")
    return found


def _fresh_pipeline(context: RunContext, after: Tree, found: Calibration) -> Pipeline | None:
    before = context.snapshot(None, "before")
    if failure := context.build(after) or context.build(before):
        found.problems.append(f"The working tree {failure}")
        return None
    return Pipeline.between(context, before, after)


def _run_identical(context: RunContext, pipeline: Pipeline, found: Calibration) -> list[Case]:
    """Returns the cases that were compared."""
    cases = pipeline.run(pipeline.ids, Progress())
    if context.clock.overdue():
        return []
    broken = [f"{case.id}: {case.message}" for case in cases if case.verdict in ("wrong", "error")]
    found.problems += [problem for problem in [*pipeline.obstacles(), *broken] if problem not in found.problems]
    if compared := [case for case in cases if case.change is not None]:
        found.runs += 1
        found.false_alarms += any(case.verdict == "slower" for case in compared)
        found.false_gains += any(case.verdict == "faster" for case in compared)
        found.incomplete += any(case.incomplete for case in compared)
    return compared


def _run_slowed(context: RunContext, pipeline: Pipeline, slowdown: float, found: Calibration) -> None:
    def handicap(trial: Trial) -> None:
        trial.handicap = slowdown
        trial.series = {TIME.name: trial.series[TIME.name]}  # only the time is counted

    context.progress.stage(f"Every case made {slowdown * 100:g}% slower")
    cases = pipeline.run(pipeline.ids, Progress(), handicap)
    times = [case.metrics[TIME.name] for case in cases if case.change is not None]
    due = [time for time in times if slowdown > (time.threshold or 0)]
    if due and not context.clock.overdue():
        found.catches.append(Catches(slowdown, sum(time.verdict == "slower" for time in due), len(due)))


def _resolutions(cases: Sequence[Case], jobs: int) -> list[Resolution]:
    runs: dict[tuple[str, MetricName], list[Metric]] = {}
    for case in cases:
        for name, metric in case.metrics.items():
            if metric.rounds:
                runs.setdefault((case.id, name), []).append(metric)
    on_device = {(case.id, TIME.name) for case in cases if METERS[case.timer].on_device}
    return [resolve(*key, metrics, Rule(jobs, family=len(runs)), key in on_device) for key, metrics in runs.items()]


def resolve(case: str, name: MetricName, runs: Sequence[Metric], rule: Rule, on_device: bool = False) -> Resolution:
    """From one metric's runs on identical code."""
    ratios = [ratio for metric in runs for ratio in metric.rounds]
    one_workers = [ratio / math.sqrt(2) for ratio in ratios]  # each ratio holds the noise of two
    threshold = max(metric.threshold or 0 for metric in runs)
    found = Resolution(
        case,
        name,
        time=median(metric.after or 0 for metric in runs),
        threshold=threshold,
        noise=robust_spread(ratios),
        detectable=smallest_detectable(one_workers, threshold, rule),
        false_verdicts=sum(metric.verdict in ("slower", "faster") for metric in runs),
        inconclusive=sum(metric.verdict == "inconclusive" for metric in runs),
    )
    # Such a bias changes its sign from run to run, so it cancels in the sum of them.
    offsets = [abs(m.change or 0) for m in runs if max(m.low or 0, -(m.high or 0)) > MARGIN * threshold]
    bias, low, high = estimate(ratios[:: 1 + len(ratios) // 200])
    if max(low, -high) > 2 * MARGIN * math.log1p(threshold):
        found.unstable = (
            f"two checkouts of the same code differ by {math.expm1(bias):+.1%}; "
            "look for a build that is not reproducible, or tuning that does not always choose alike"
        )
    elif offsets and rate_interval(len(offsets), len(runs))[0] > _TOO_OFTEN:
        found.unstable = (
            f"in {len(offsets)} of {len(runs)} runs all of one side was off, by up to {max(offsets):.1%}; "
            "look for something that a side draws once and keeps, such as a build, a cache or a tuner's choice"
        )
    elif found.false_verdicts:
        found.unstable = f"identical code was called slower or faster in {found.false_verdicts} of {len(runs)} runs"
    elif found.detectable is None or found.detectable > _UNSTABLE * threshold:
        found.unstable = (
            f"it varies by {found.noise:.1%} from one pair of workers to the next; "
            "give it more work a call, the same work in every process, or a threshold= of its own"
        )
    elif on_device and found.noise > brief.most_bias(brief.bias_of(found.time, found.time), math.log1p(threshold)):
        found.unstable = (
            f"two processes differ by {found.noise:.1%}, which is more than a brief timing allows for, "
            "so a slowdown of twice the threshold may pass; steady the GPU's clock, or lower its threshold="
        )
    return found
