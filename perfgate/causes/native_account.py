"""What the samples, the counts and the machine code of two sides say of one case."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from perfgate.changes.cpu.builds import Builds, Compared, Function
from perfgate.changes.cpu.library import Unreadable
from perfgate.host.callgrind import Counts
from perfgate.model.result import Native, NativeFunction
from perfgate.wire.samples import AddressSamples

_KEPT = 6  # functions, by each of time and instructions
_KEPT_NAMES = 20
_LEAST_AGREEMENT = 0.9
_OUTSIDE = Function("", "in the kernel, or waiting", is_own=False)

Amounts = dict[Function, float]


def account(
    builds: Builds, address_samples: Sequence[AddressSamples], counts: Sequence[Counts], ratio: float, same_python: bool
) -> Native:
    """Each sequence has the before side first; `counts` may be empty. `ratio` is the time after over that before."""
    try:
        return _account(builds, address_samples, counts, ratio, same_python)
    except Unreadable as error:
        return Native(same_python=same_python, obstacle=str(error))


def _account(
    builds: Builds, address_samples: Sequence[AddressSamples], counts: Sequence[Counts], ratio: float, same_python: bool
) -> Native:
    sampled = [_by_address(builds, side) for side in address_samples]
    shares = [
        _by_function(builds, side) | {_OUTSIDE: t.outside} for side, t in zip(sampled, address_samples, strict=True)
    ]
    executed = [_by_function(builds, side) for side in counts]
    native = Native(same_python=same_python)
    native.samples_before, native.samples_after = (
        sum(hit.samples for hit in sampled.hits) for sampled in address_samples
    )
    native.obstacle = address_samples[0].obstacle or address_samples[1].obstacle
    if executed and not all(_took_the_same_path(builds, *side) for side in zip(sampled, counts, strict=True)):
        executed, native.obstacle = [], "it runs other code under Valgrind, which lacks AVX-512 and SVE"
    if all(sampled.instructions for sampled in address_samples):
        native.counter = "hardware"
        native.executed_before, native.executed_after = (sampled.instructions for sampled in address_samples)
    elif executed:
        native.counter = "valgrind"
        native.executed_before, native.executed_after = (sum(side.values()) for side in executed)

    ran = sorted({function for side in (*shares, *executed) for function in side if function.is_own})
    compared = {function: builds.compare(function) for function in ran}
    kept = _most_changed(shares, ratio) | _most_changed(executed, 1.0)
    native.functions = [_record(function, shares, executed, compared.get(function)) for function in kept]
    native = _with_code(replace(native, saw_all=bool(executed)), builds, compared)
    if native.code == "same" and not all(sampled.alone for sampled in address_samples):
        native.obstacle = "much of its time is in other threads, other processes or the kernel"
    return native


def _with_code(native: Native, builds: Builds, compared: dict[Function, Compared | None]) -> Native:
    """`compared` holds the project's functions that ran."""
    if changed := [function.name or function.library for function, code in compared.items() if code and not code.same]:
        return replace(native, code="changed", changed=changed[:_KEPT_NAMES])
    if not compared or None in compared.values():
        return native
    libraries = sorted({function.library for function in compared})
    elsewhere = [name for library in libraries for name in builds.changed_in(library)]
    return replace(native, code="same", changed_elsewhere=elsewhere[:_KEPT_NAMES], count_elsewhere=len(elsewhere))


def _by_address(builds: Builds, sampled: AddressSamples) -> Counts:
    """Shares of the side's time."""
    each = (1 - sampled.outside) / max(sum(hit.samples for hit in sampled.hits), 1)
    shares = defaultdict[tuple[str, int], float](float)
    for hit in sampled.hits:
        shares[hit.file, builds.address_of(hit.file, hit.offset)] += each * hit.samples
    return shares


def _by_function(builds: Builds, amounts: Counts) -> Amounts:
    totals = defaultdict[Function, float](float)
    for place, amount in amounts.items():
        totals[builds.function_at(*place)] += amount
    return dict(totals)


def _took_the_same_path(builds: Builds, sampled: Counts, counted: Counts) -> bool:
    """Valgrind hides the instruction sets that it lacks, and a library may then choose another kernel."""
    own = {place: share for place, share in sampled.items() if builds.function_at(*place).is_own}
    return sum(share for place, share in own.items() if place in counted) >= _LEAST_AGREEMENT * sum(own.values())


def _most_changed(sides: Sequence[Amounts], ratio: float) -> dict[Function, None]:
    if not sides:
        return {}
    before, after = sides
    gains = {function: abs(ratio * after.get(function, 0) - before.get(function, 0)) for function in {*before, *after}}
    return dict.fromkeys(sorted(filter(gains.get, gains), key=lambda function: (-gains[function], function))[:_KEPT])


def _record(
    function: Function, shares: Sequence[Amounts], executed: Sequence[Amounts], code: Compared | None
) -> NativeFunction:
    record = NativeFunction(function.library, function.name[:400], function.is_own)
    record.share_before, record.share_after = (side.get(function, 0.0) for side in shares)
    if executed:
        record.executed_before, record.executed_after = (side.get(function, 0.0) for side in executed)
    if code:
        record.code, record.shift = "same" if code.same else "changed", code.shift
        record.size_before, record.size_after = code.sizes or (None, None)
    return record
