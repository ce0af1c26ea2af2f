"""One round of one case: the sides warm up, then take turns."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from perfgate.judge.paired import summarise_round
from perfgate.judge.stats import robust_spread
from perfgate.measure.trial import RESOLUTION, Trial, TrialFailure
from perfgate.measure.workers import Worker
from perfgate.model.result import MetricName
from perfgate.worker.channel import Message

_SLICE_SECONDS = 0.001
_TURNS = {"wall": 24, "call": 12, "cupti": 6, "events": 12, "neutral": 12}
# A side's turns in one round stop at about this long, if there are at least two.
_ROUND_SECONDS = 0.12
# With each slice's lead-in call, 24 turns of this many pass a hundred calls, and so meet a cost paid that rarely.
_FEWEST_CALLS = 4
_MOST_DEVICE_CALLS = 6
_REFERENCE_ROUNDS = 2
_RARE_CALLS = 100
_OVERLAP_FROM = 0.25  # seconds a call, over which a shared machine's speed drifts by more than any threshold
_WATCHED_LENGTH = 3  # in usual rounds: of one that must measure a rare cost, not just meet it
# A round may end early once its standard error is under this share of the threshold: the rest of its noise is the
# processes' own, and only another round averages that out.
_PRECISE = 0.15


class Plan(NamedTuple):
    calls: list[int]  # in one slice, for each participant
    turns: int


def plan_slices(costs: Sequence[float], timer: str, rare: bool = True) -> Plan:
    """Both sides make the same number of calls, unless one is so much slower that their slices would be unalike."""
    slowest = max(costs)
    if slowest < 2 * min(costs):
        costs = [slowest] * len(costs)
    calls = [max(1, round(_SLICE_SECONDS / max(cost, 1e-8))) for cost in costs]
    if timer not in ("wall", "call"):
        calls = [min(count, _MOST_DEVICE_CALLS) for count in calls]
    elif rare and timer == "wall" and slowest * _FEWEST_CALLS * _TURNS[timer] <= _ROUND_SECONDS:
        calls = [max(count, _FEWEST_CALLS) for count in calls]
    longest = max(count * cost for count, cost in zip(calls, costs, strict=True))
    pairs_of_turns = min(_TURNS[timer] // 2, max(1, int(_ROUND_SECONDS / longest / 2)))
    return Plan(calls, 2 * pairs_of_turns)


def ask(worker: Worker, command: str, **arguments: Any) -> Message:
    return _checked(worker, worker.ask(command, **arguments))


def _checked(worker: Worker, reply: Message) -> Message:
    if "event" in reply:
        raise TrialFailure(worker.tree, reply["message"] or "the test ended while it was being timed")
    return reply


def measure_round(trial: Trial, metric: MetricName, workers: Sequence[Worker], draw: random.Random) -> None:
    """Add a round to the metric's series. The workers are being held at the trial's case."""
    series, timer = trial.series[metric], trial.timer_for(metric)
    first_round = not series.rounds
    warmed = {
        w: ask(w, "warm", reference=False, expected=trial.call_seconds, device=trial.device)
        for w in _shuffled(workers, draw)
    }
    costs = [warmed[worker]["cost"] for worker in workers]
    trial.call_seconds = max(costs)
    # Cores differ in speed from moment to moment, so both sides use one, unless the call spreads over several.
    threaded = any(reply["threaded"] for reply in warmed.values())
    core = None if threaded else draw.randrange(1 << 16)
    trial.threaded |= threaded

    rare = series.may_hide_a_cost
    plan = plan_slices(costs, timer, rare)
    printed = workers[-1].log.drain()
    for worker in _shuffled(workers, draw):
        ask(worker, "begin", timer=timer, core=core)
    sides = list(zip(workers, plan.calls, costs, strict=True))
    fewest, for_rare_cost = _TURNS[timer] // 3, math.ceil(_RARE_CALLS / (min(plan.calls) + 1))
    if rare and for_rare_cost <= plan.turns:
        fewest = max(fewest, for_rare_cost)
    turns, fewest = (_WATCHED_LENGTH * plan.turns,) * 2 if rare and series.watch_sums else (plan.turns, fewest)
    long_calls = timer == "wall" and not threaded and min(costs) >= _OVERLAP_FROM and max(costs) < 2 * min(costs)
    if long_calls and len(workers) == 2 and all(reply.get("overlaps") for reply in warmed.values()):
        _overlap(workers, draw)
    else:
        _take_turns(sides, turns, fewest, series.threshold, draw)
    samples = [ask(worker, "end")["samples"] for worker in workers]
    if trial.handicap:
        samples[-1] = [[time * (1 + trial.handicap) for time in sample] for sample in samples[-1]]
    trial.printed += workers[-1].log.drain() - printed
    series.rounds.append(summarise_round(samples[0], samples[-1], RESOLUTION[timer]))

    if metric == "time" and trial.trees[-1] in trial.with_reference and len(series.rounds) <= _REFERENCE_ROUNDS:
        # On both sides, though only the after side's is kept: the two processes must share their history.
        ratios = [_reference_ratio(w, timer, cost, core) for w, _, cost in sides if w.tree in trial.with_reference]
        trial.reference_ratios += filter(None, ratios[-1:])
    if metric == "time" and trial.checked and first_round:
        mismatches = [ask(worker, "check")["mismatch"] for worker in workers]
        if mismatches[-1]:
            hint = "right on the first call, wrong after many; if the call changes its input, restore that with setup="
            raise TrialFailure(workers[-1].tree, f"{mismatches[-1]} ({hint})", wrong=True)


def _take_turns(
    sides: Sequence[tuple[Worker, int, float]], turns: int, fewest: int, threshold: float, draw: random.Random
) -> None:
    """Each side goes first equally often. The rule for stopping early treats both alike."""
    times: dict[Worker, list[float | None]] = {worker: [] for worker, _, _ in sides}
    for done in range(2, turns + 1, 2):
        for order in _shuffled([sides, sides[::-1]], draw):
            for worker, calls, cost in order:
                times[worker].append(ask(worker, "slice", reference=False, calls=calls, cost=cost)["time"])
        ratios = [math.log(b / a) for a, b in zip(times[sides[0][0]], times[sides[-1][0]], strict=True) if a and b]
        if len(ratios) == done >= fewest and robust_spread(ratios) / math.sqrt(done) < _PRECISE * threshold:
            return


def _overlap(workers: Sequence[Worker], draw: random.Random) -> None:
    """Both sides make one call at once on their one core, so that the kernel has them take turns inside it."""
    for worker in _shuffled(workers, draw):
        worker.tell("overlapped_call")
    for worker in workers:
        _checked(worker, worker.answer())


def _reference_ratio(worker: Worker, timer: str, cost: float, core: int | None) -> float | None:
    """The reference's time over the function's, taken in turns inside one worker."""
    warmed = ask(worker, "warm", reference=True, expected=cost)
    plan = plan_slices([warmed["cost"], cost], timer)
    ask(worker, "begin", timer=timer, core=None if warmed["threaded"] else core)
    for _ in range(math.ceil(plan.turns / 4)):
        ask(worker, "slice", reference=True, calls=plan.calls[0], cost=warmed["cost"])
        ask(worker, "slice", reference=False, calls=plan.calls[1], cost=cost)
    times = [sample[0] for sample in ask(worker, "end")["samples"]]
    if not all(times):  # a reference that runs on the CPU has no device time
        return None
    return float(median(reference / own for reference, own in zip(times[::2], times[1::2], strict=True)))


def _shuffled(items: Sequence[Any], draw: random.Random) -> list[Any]:
    return draw.sample(items, len(items))
