"""What Rust's benchmark harnesses print."""

import pytest

from perfgate import PerfgateError, Status, status_of
from perfgate.importers.formats import parse_readings
from support import formats
from support.comparing import times, verdicts
from support.formats import DIVAN_TITLES, divan_cells

LIBTEST = """
running 6 tests
test tests::adds  ... ignored
test big          ... ignored, needs 64 GB
test sort::long   ... \x1b[36mbench\x1b(B\x1b[m:   1,234,567.50 ns/iter (+/- 3,290.00) = 123 MB/s
test talks        ... loading the data
bench:          20.00 ns/iter (+/- 0.10)
test breaks       ... FAILED
test passes       ... ok

test result: FAILED. 1 passed; 1 failed; 2 ignored; 2 measured; 0 filtered out; finished in 1.20s
"""
EMPTY = "│         │         │         │         │"


def outcomes(text):
    return {name: reading.outcome for name, reading in parse_readings(text, "output").by_id.items()}


def test_libtests_lines(judge):
    readings = parse_readings(LIBTEST, "output")
    assert (readings.format, readings.harness) == ("libtest", "rustc")
    assert readings.by_id["big"].message == "needs 64 GB"
    assert readings.by_id["sort::long"].spread == pytest.approx(1000 / 1234567.5)
    result = judge(LIBTEST, LIBTEST)
    assert times(result) == pytest.approx({"sort::long": 1.2345675e-3, "talks": 2e-8})
    assert verdicts(result) == {"sort::long": "unchanged", "talks": "unchanged", "breaks": "error"}


def test_a_benchmark_that_is_now_ignored_or_never_ends_is_incomplete(judge):
    for after in ("test copy ... ignored\n", "test copy ... "):
        result = judge(formats.libtest(1), f"running 1 test\n{after}")
        assert (list(verdicts(result)), status_of(result)) == (["copy"], Status.INCOMPLETE)


def test_criterion_in_libtests_lines(judge):
    def printed(time):
        return (
            f"test sum/a b ... bench:           {time} ns/iter (+/- 0)\n\n"
            "test a long na... ... bench:       6,232 ns/iter (+/- 171)\n"
        )

    assert parse_readings(printed(3), "output").harness == "libtest"
    assert verdicts(judge(printed(3), printed(4))) == {"sum/a b": "unchanged", "a long na...": "unchanged"}
    assert verdicts(judge(printed(3), printed(5)))["sum/a b"] == "slower"


@pytest.mark.parametrize("make", [formats.criterion, formats.divan])
def test_cargo_lists_the_librarys_tests_first(make):
    tests = "running 1 test\ntest adds ... ignored\n\ntest result: ok. 0 passed; 0 failed; 1 ignored; 0 measured\n\n"
    assert parse_readings(tests + make(1e-3), "output") == parse_readings(make(1e-3), "output")


def test_divans_tree(judge):
    rows = [
        f"├─ big      (ignored) {EMPTY}",
        "├─ absent   ",
        f"├─ My group           {EMPTY}",
        f"│  ├─ Vec<u8>         {EMPTY}",
        f"│  │  ├─ 5 ns  {divan_cells(2, 'µs')}",
        "│  │  │        2.2 GB/s │ 1 GB/s │ 2.2 GB/s │ 2.1 GB/s │         │",
        f"│  │  │        alloc:   {EMPTY}",
        f"│  │  ╰─ a  b  {divan_cells(1.5, 'm')}",
        f"│  ╰─ shared          {EMPTY}",
        f"│     ╰─ t=2   {divan_cells(0.25, 'ns')}",
        "╰─ talks    loading the data",
        divan_cells(3),
    ]
    text = DIVAN_TITLES + "\n".join(rows) + "\n\n" + formats.divan(1e-3).replace("speed", "other")
    result = judge(text, text)
    assert times(result) == pytest.approx(
        {
            "speed::My group::Vec<u8>::5 ns": 2e-6,
            "speed::My group::Vec<u8>::a  b": 90,
            "speed::My group::shared::t=2": 2.5e-10,
            "speed::talks": 3e-3,
            "other::copy": 1e-3,
        }
    )
    assert list(verdicts(result).items())[:2] == [("speed::big", "skipped"), ("speed::absent", "skipped")]


def test_a_divan_run_that_ends_early():
    start = f"{DIVAN_TITLES}├─ copy   {divan_cells(1)}\n"
    for end, outcome in {"": "error", "\n\nthread 'main' panicked at a.rs:1:2:\n": "error", "\n\n": "skipped"}.items():
        assert outcomes(f"{start}╰─ sort   {end}") == {"speed::copy": "ok", "speed::sort": outcome}
    with pytest.raises(PerfgateError, match="line 2 is cut short: its tree has more branches"):
        outcomes(start)
