"""Which loops count as timing loops, and what a script sees once they are rewritten."""

import ast
import time

import pytest

from perfgate.common.timing_loops import find_timing_loops
from perfgate.worker.frontends.helpers.loops import Loops
from perfgate.worker.frontends.helpers.rewriting import rewrite_loops

SECONDS = 0.002


class Event:
    def record(self):
        pass

    def elapsed_time(self, other):
        return -1.0


def run(script, declines=False):
    """Its globals, and the requests that it made."""
    requests, calls = [], []

    def take(read, real):
        if declines:
            return real()
        requests.append(request := read())
        return request.answer(SECONDS, request.target().call())

    module = ast.parse(script)
    assert rewrite_loops(module, script)
    names = {"time": time, "Event": Event, "synchronize": int, "calls": calls, **Loops(take, None).names}
    names["kernel"] = lambda *arguments: calls.append(arguments) or len(calls)
    exec(compile(module, "script.py", "exec"), names)
    return names, requests


FORMS = {
    "a loop between clocks": """
start = time.perf_counter()
for _ in range(10):
    kernel()
synchronize()
ms = (time.perf_counter() - start) / 10 * 1e3
""",
    "nanoseconds, in a function and under a context": """
import contextlib
def measure(n):
    t = time.perf_counter_ns()
    with contextlib.nullcontext():
        for i in range(n):
            out = kernel()
    return (time.perf_counter_ns() - t) / n / 1e6 * bool(out)
ms = measure(10)
""",
    "clocks in a loop": """
times = []
for trial in range(10):
    t0 = time.monotonic()
    kernel()
    if True:
        synchronize()
    times.append(time.monotonic() - t0)
ms = sum(times) * 100
""",
    "the best of several rounds": """
rounds = []
for _ in range(5):
    start = time.perf_counter()
    for _ in range(2):
        kernel()
    rounds.append(time.perf_counter() - start)
ms = min(rounds) / 2 * 1e3
""",
    "a loop between events": """
start, end = Event(), Event()
start.record()
for _ in range(10):
    kernel()
end.record()
ms = start.elapsed_time(end) / 10
""",
    "lists of events": """
starts, ends = [Event() for _ in range(10)], [Event() for _ in range(10)]
for i in range(10):
    starts[i].record()
    kernel()
    ends[i].record()
ms = sum(s.elapsed_time(e) for s, e in zip(starts, ends)) / 10
""",
}


@pytest.mark.parametrize("form", FORMS)
def test_the_script_gets_the_gates_time_or_else_runs_as_written(form):
    names, requests = run(FORMS[form])
    assert (names["ms"], len(requests), len(names["calls"])) == (pytest.approx(2.0, rel=1e-4), 1, 1)
    assert len(run(FORMS[form], declines=True)[0]["calls"]) == 10


@pytest.mark.parametrize(
    ("before", "argument", "after"), [("size = n", "size", "pass"), ("", "n", "pass"), ("", "size", "size *= 2")]
)
def test_rounds_that_may_differ_are_cases_of_their_own(before, argument, after):
    script = f"""
size = 1
for n in range(3):
    {before}
    start = time.time()
    for _ in range(9):
        kernel({argument})
    elapsed = time.time() - start
    {after}
"""
    assert len(set(run(script)[0]["calls"])) == 3


def test_each_call_starts_from_the_same_values_and_gets_fresh_inputs():
    script = """
def measure():
    total = 5
    for _ in range(3):
        data = [2, 1]
        t0 = time.time()
        total += data.pop()
        last = kernel(total, len(data))
        elapsed = time.time() - t0
    return total, elapsed > 0
found = measure()
"""
    names, [request] = run(script)
    request.target().call()
    assert (names["found"], names["calls"]) == ((6, True), [(6, 1), (6, 1)])


@pytest.mark.parametrize(
    "between",
    [
        "train()",
        "for batch in loader: step(batch)",
        "for epoch in range(9): train(epoch)",
        "for _ in range(9):\n    if step(): break",
        "for _ in range(9): step()\nsave()",
        "for _ in range(9): do_bench(step)",
    ],
)
def test_what_may_not_be_repeated_is_left_alone(between):
    text = f"start = time.time()\n{between}\nprint(time.time() - start, range(1))"
    assert find_timing_loops(ast.parse(text), text) == []
