"""What the committed baselines add to a case's record: acceptance, stored verdicts, the committed number."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from perfgate.judge.stored import accepts, is_revived, judge_stored, tolerance, was_measured_by
from perfgate.judge.verdicts import combine, skipped_now
from perfgate.model.baseline import Entries, Entry
from perfgate.model.metrics import METERS, TIME
from perfgate.model.result import Case, DefectKind, Machine, Mode, Result
from perfgate.model.warnings import ChangedSinceBaselines, FarFromBaseline, RunWarning

_MOST_DRIFT = 1.0  # a shared machine can be half as fast on another day


@dataclass(frozen=True)
class BaselineContext:
    """What the baselines say of one case."""

    machine: Machine
    mode: Mode | None = None
    entry: Entry | None = None  # this machine's own
    changed: Sequence[Entry] = ()  # those that this change commits, which can accept a slowdown
    earlier: Sequence[Entry] = ()  # from before the change: the case's own, and those measured together with `changed`

    def is_measured_anew(self) -> bool:
        """As opposed to an old entry that was edited, renamed or brought back."""
        return bool(self._measured_anew())

    def accepts_result(self, change: float) -> bool:
        return any(entry.result_change is not None and entry.result_change >= change for entry in self._measured_anew())

    def accepts_costs(self, costs: Collection[DefectKind]) -> bool:
        return any(set(costs) <= set(entry.costs) for entry in self._measured_anew())

    def _measured_anew(self) -> list[Entry]:
        return [entry for entry in self.changed if not any(was_measured_by(entry, old) for old in self.earlier)]


def against_baselines(case: Case, baseline_context: BaselineContext) -> Case:
    if case.verdict == "slower":
        case = _with_acceptance(case, baseline_context)
    return (
        _with_entry(case, baseline_context.entry, baseline_context.machine, baseline_context.mode == "stored")
        if baseline_context.entry
        else case
    )


def _with_acceptance(case: Case, baseline_context: BaselineContext) -> Case:
    metrics, notes = dict(case.metrics), list(case.notes)
    for name, metric in case.metrics.items():
        if metric.verdict == "slower":
            claims = [entry for entry in baseline_context.changed if name in entry.accepted]
            entries = [
                entry for entry in claims if not any(is_revived(entry, name, old) for old in baseline_context.earlier)
            ]
            if any(accepts(entry, name, metric) for entry in entries):
                metrics[name] = replace(metric, verdict="accepted")
            elif entries:
                most = max(entry.accepted[name] for entry in entries)
                notes.append(f"the new baseline accepts {most:+.1%}, and the slowdown is clearly more")
            elif claims:
                notes.append("what its baseline accepts is an earlier change's; run `perfgate update-baselines` again")
    return replace(case, verdict=combine(metrics), metrics=metrics, notes=notes)


def _with_entry(case: Case, entry: Entry, machine: Machine, stored: bool) -> Case:
    if case.edit == "removed" or case.verdict == "removed":
        message = "it is gone, and a baseline still lists it; run `perfgate update-baselines` to drop that"
        case = replace(case, incomplete=True, message=message)
    elif stored and case.verdict == "skipped":
        case = replace(case, incomplete=True, message=skipped_now(case.message))
    if not case.metrics or (case.incomplete and case.verdict == "inconclusive"):
        return case
    if entry.measured.hardware != machine.hardware(case.timer) or entry.timer != case.timer:
        return _on_other_hardware(case, entry) if stored else case
    if not stored:
        return replace(case, baseline=entry.time)
    metrics, notes = judge_stored(case, entry), list(case.notes)
    time = metrics[TIME.name]
    if time.verdict == "inconclusive" and (time.change or 0) > _MOST_DRIFT:
        message = "its reference is slower too, but by more than a machine varies; compare with --base to tell why"
        case = replace(case, incomplete=True, message=message)
    elif time.verdict == "inconclusive":
        notes.append("its reference has moved with it, which points to the machine and not the code")
    return replace(
        case, baseline=entry.time, metrics=metrics, verdict=combine(metrics), change=time.change, notes=notes
    )


def _on_other_hardware(case: Case, entry: Entry) -> Case:
    if METERS[entry.timer].on_device and not METERS[case.timer].on_device:
        message = "its baseline ran on the GPU, and now it launches no GPU work"
        # Call time is the wall clock's, as this is.
        as_wall = replace(entry, time=entry.call_time or entry.time, timer=case.timer, reference_ratio=None)
        metrics = judge_stored(case, as_wall)
        if combine(metrics) == "slower":
            return replace(case, verdict="slower", metrics=metrics, change=metrics[TIME.name].change, message=message)
    else:
        message = f"its baseline is from other hardware or another timer ({entry.measured.hardware}, {entry.timer})"
    return replace(case, verdict="incomparable", message=f"{message}; renew it with `perfgate update-baselines`")


def baseline_warnings(result: Result, entries: Entries) -> Iterator[RunWarning]:
    shown = [(case, entries[case.id]) for case in result.cases if case.baseline]
    far = [case for case, entry in shown if result.mode == "base" and _is_far(case, entry)]
    if far:
        distance = (far[0].metrics[TIME.name].before or 0) / (far[0].baseline or 1) - 1
        yield FarFromBaseline(far[0].id, distance, others=len(far) - 1)
    differences = {
        (key, value, result.environment[key])
        for _, entry in shown
        for key, value in entry.measured.environment.items()
        if result.environment.get(key, value) != value
    }
    if differences:
        yield ChangedSinceBaselines(sorted(differences))


def _is_far(case: Case, entry: Entry) -> bool:
    time = case.metrics[TIME.name]
    allowed = 1 + tolerance(entry, TIME.name, time)
    # An entry that this change commits describes the after side.
    return bool(time.before) and all(
        not 1 / allowed <= (t or 0) / entry.time <= allowed for t in (time.before, time.after)
    )
