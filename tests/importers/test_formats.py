"""What is particular to each tool's output, as `perfgate compare` reads it."""

import math

import pytest

from perfgate import PerfgateError, compare
from perfgate.cli import run
from perfgate.model.config import Columns, Layout
from support import formats
from support.comparing import times, verdicts


def columns(key, value, unit=None):
    return Layout(csv=Columns(key.split(","), value, unit))


def test_asv_addresses_and_old_quartiles(judge):
    def suite(time, address):
        stats = [{"q_25": time * 0.7, "q_75": time * 1.3, "repeat": 10}]
        row = {"result": [time], "params": [[f"<function f at {address}>"]], "stats": stats}
        return {"commit_hash": "0a", "results": {"time_a": row}}

    assert verdicts(judge(suite(1, "0x7f001000"), suite(1.12, "0x7f002000"))) == {
        "time_a(<function f>)": "inconclusive"
    }


def test_google_benchmarks_that_share_a_name(judge):
    def file(*rows):
        fields = [{"family_index": family, "real_time": time} for family, time in rows]
        return {"context": {}, "benchmarks": [{"name": "add", "run_name": "add"} | row for row in fields]}

    expected = {"add": "unchanged", "add (2)": "slower"}
    assert verdicts(judge(file((0, 6), (1, 60)), file((1, 120), (0, 6)))) == expected
    assert verdicts(judge(file((None, 6), (None, 60)), file((None, 6), (None, 120)))) == expected


GOOGLE_ROWS = [
    *[("add<int, long>", 900, time, "us") for time in (2, 3, 7)],
    *[(f"add<int, long>_{name}", 3, time, "us") for name, time in {"mean": 4, "median": 3, "stddev": 2}.items()],
    ("add<int, long>_max", 3, 7, "us"),
    ("row_mean", 900, 5, "ns"),
    ("row_mean", 900, 6, "ms"),
]


@pytest.mark.parametrize("rows", [GOOGLE_ROWS, GOOGLE_ROWS[3:]], ids=["repetitions", "aggregates only"])
def test_google_benchmarks_printed_table_and_csv(judge, rows):
    printed = formats.GOOGLE_TITLES + "".join(f"{n}   {t} {u}   1 {u}   {i} took 5 ns\n" for n, i, t, u in rows)
    printed += (
        "fit_BigO   0.03 N   0.03 N\nfit_RMS   2 %   2 %\nbad  ERROR OCCURRED: 'no device'\nnone  SKIPPED: 'big'\n"
    )
    table = formats.GOOGLE_COLUMNS + "".join(f'"{n}",{i},{t},1,{u},,,,,\n' for n, i, t, u in rows)
    table += '"fit_BigO",,0.03,0.03,N,,,,,\n"fit_RMS",,0.02,0.02,,,,,,\n'
    table += '"bad",,,,,,,,true,"no device"\n"none",,,,,,,,false,"big"\n'
    for result in (judge(table, printed), judge(printed, table), judge(table, table, columns("name", "real_time"))):
        assert times(result) == pytest.approx({"add<int, long>": 3e-6, "row_mean": 5e-9, "row_mean (2)": 6e-3})
        assert list(verdicts(result).items())[3:] == [("bad", "error"), ("none", "skipped")]


def test_nvbench_is_judged_by_a_time_that_both_files_have(judge):
    def state(**values):
        file = formats.nvbench(1)
        file["benchmarks"][0]["states"][0]["summaries"] = [
            {"tag": f"nv/{way}/time/gpu/mean", "data": [{"name": "value", "value": time}]}
            for way, time in values.items()
        ]
        return file

    [case] = judge(state(cold=5, batch=1), state(batch=2)).cases
    assert (case.verdict, case.change) == ("slower", 1)
    [case] = judge(state(cold=5), state(batch=2)).cases
    assert (case.verdict, case.incomplete) == ("incomparable", True)


def test_nvbench_csv_with_several_benchmarks(judge):
    text = (
        "Benchmark,Device,Device Name,T,N (pow2),N,Skipped,Samples,GPU Time (sec),Noise,Block,Hit rate\n"
        "copy,0,Card,pair<int, int>,2^10,1024,No,500,0.002,0.01,,\n"
        "copy,0,Card,I8,2^11,2048,Yes,,,,,\n"
        "sort,0,Card,,,,No,500,0.003,0.01,128,0.731234567891\n"
    )
    result = judge(text, text)
    assert times(result) == {"copy[Device=0 T=pair<int, int> N=2^10]": 0.002, "sort[Device=0 Block=128]": 0.003}
    assert verdicts(result)["copy[Device=0 T=I8 N=2^11]"] == "skipped"
    assert verdicts(judge(formats.nvbench(1e-3), formats.nvbench_csv(2e-3))) == {"copy[Device=0]": "slower"}


@pytest.mark.parametrize(
    "cell", ["9.0 ± 0.9", "9±0.9", "9.0 +/- 10%", "9 ms ± 900 us", "9000 ± 900 us", "9.0 (0.9)", "9 ± 0,9"]
)
def test_a_cell_with_its_spread(judge, cell):
    text = f"name;time (ms)\nsort;{cell}\n"
    time = judge(text, text, columns("name", "time (ms)")).cases[0].metrics["time"]
    assert (time.after, time.high) == pytest.approx((9e-3, math.expm1(1.96 * 0.1 * 2**0.5)), rel=1e-3)


@pytest.mark.parametrize(
    ("text", "value", "unit", "seconds"),
    [
        ("name,mean,unit\na,3,us\n", "mean", None, 3e-6),
        ("name,mean,time_unit\na,3,us\n", "mean", "ms", 3e-6),
        ("name,size,unit,time (ms)\na,8,KiB,3\n", "time (ms)", None, 3e-3),
    ],
)
def test_a_column_of_units(judge, text, value, unit, seconds):
    [case] = judge(text, text, columns("name", value, unit)).cases
    assert (case.unit, case.metrics["time"].after) == ("", pytest.approx(seconds))


@pytest.mark.parametrize("size", ["4096", "4096.000000", "4096,0", "4.096e+03"])
def test_a_key_pairs_up_however_its_number_is_written(judge, size):
    before, after = "N;op;time\n4096.0;add;1\n", f"N;op;time\n{size};add;2\n"
    [case] = judge(before, after, columns("N,op", "time", "ms")).cases
    assert (case.verdict, f"N={size} " in case.id) == ("slower", True)


def test_keys_of_one_value_that_a_file_tells_apart_stay_apart(judge):
    before, after = "version,time\n1.1,1\n1.10,2\n", "version,time\n1.10,2\n"
    found = judge(before, after, columns("version", "time", "ms")).cases
    assert {case.id: case.verdict for case in found} == {"1.1": "removed", "1.10": "unchanged"}


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        ("Yes,,", "skipped"),
        ("true,,0", "skipped"),
        (",SKIPPED,", "skipped"),
        (",,skipped", "skipped"),
        ("No,,", "error"),
    ],
)
def test_a_row_is_skipped_only_if_it_says_so(judge, row, verdict):
    text = f"name,Skipped,status,time\ncopy,No,ok,1\nnarrow,{row}\n"
    found = judge(text, text, columns("name", "time", "ms")).cases
    assert {case.id: case.verdict for case in found} == {"copy": "unchanged", "narrow": verdict}


def test_criterion_and_catch2_names(judge):
    text = (
        "sum 20                  time:   [1.0 ns 2.0 ns 3.0 ns]\n"
        "                        thrpt:  [1.0 GiB/s 2.0 GiB/s 3.0 GiB/s]\n"
        "                 change:\n"
        "                        time:   [-2.0% +1.0% +3.0%] (p = 0.50 > 0.05)\n"
        "group/a long name\n"
        "                        time:   [990.00 ps 1.0000 ns 1.0100 ns]\n"
    )
    assert times(judge(text, text)) == pytest.approx({"sum 20": 2e-9, "group/a long name": 1e-9})

    figures = "   100   2   8 ms\n   3 us   2 us   4 us\n   9 ns   5 ns   20 ns\n\n"
    text = formats.catch2_table("sort\n  random", f"a name that is\nwrapped 64{figures}short{figures}")
    expected = {"sort/random/a name that is wrapped 64": 3e-6, "sort/random/short": 3e-6}
    assert times(judge(text, text)) == pytest.approx(expected)


def test_perf_reports_tables(judge):
    text = (
        "forward:\n"
        "        shape Triton v2 (ms) Torch (ms)\n"
        "0      (1, 2)            0.5        NaN\n"
        "1  (100, 200)            1.5        9.0\n"
        "backward:\n"
        "    shape  Triton v2 (ms)\n"
        "0  1024.0             2.5\n"
    )
    expected = {"forward[(1, 2)]": 5e-4, "forward[(100, 200)]": 1.5e-3, "backward[1024]": 2.5e-3}
    assert times(judge(text, text, columns("shape", "Triton v2 (ms)"))) == pytest.approx(expected)
    with pytest.raises(PerfgateError, match="abridged the table at line 2"):
        judge(*["wide:\n     M  ...  Triton\n0  1.0  ...     2.0\n"] * 2, columns("M", "Triton"))


def loop(time):
    return f"{time} ± 10 µs per loop (mean ± std. dev. of 7 runs, 100 loops each)"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"%timeit f(x)\n{loop('3 ms')}  # <- PR\n{loop('2 ms')}  # <- main\n", "f(x)"),
        (
            f"**Before:**\n```\n%timeit -n 9 f(x)\n{loop('2 ms')}\n```\nWith this PR\n%timeit f(x)\n{loop('3 ms')}",
            "f(x)",
        ),
        (f"# main\n%%timeit\nf(x)\ng(x)\n{loop('2 ms')}\n# new\n%%timeit\nf(x)\ng(x)\n{loop('3 ms')}\n", "f(x); g(x)"),
        (f"%timeit f(x)  # old\n{loop('2 ms')}\n%timeit g(x)  # new\n{loop('3 ms')}\n", "f(x) → g(x)"),
        (f"sorting\nbefore: {loop('1min 20s')}\nsorting\nafter: {loop('2min')}\n", "sorting"),
        ("master\n9 loops, best of 5: 2 msec per loop\npatch\n9 loops, best of 5: 3e+03 usec per loop\n", "timeit"),
    ],
    ids=range(6),
)
def test_one_pasted_text_with_both_sides(judge, tmp_path, text, name):
    (tmp_path / "pasted").write_text(text, encoding="utf-8")
    [case] = compare("pasted").cases
    assert (case.id, case.verdict, case.change) == (name, "slower", pytest.approx(0.5))
    with pytest.raises(PerfgateError, match="give `perfgate compare` this file alone"):
        judge(text, text)


def test_pasted_labels_that_name_no_side(judge, tmp_path):
    (tmp_path / "pasted").write_text(f"v1.4:\n{loop('2 ms')}\nv1.5:\n{loop('3 ms')}\n", encoding="utf-8")
    with pytest.raises(PerfgateError, match=r"which side line 2 is of.*`--labels v1\.4,v1\.5`"):
        compare("pasted")
    assert [run(["compare", "pasted", "--labels", labels]) for labels in ("v1.4,v1.5", "v1.5,v1.4")] == [1, 0]
    assert judge(formats.ipython_timeit(1), formats.python_timeit(1)).cases[0].verdict == "incomparable"


def test_google_benchmarks_labels(judge):
    document = formats.google_benchmark(1e-3)
    for row in document["benchmarks"]:
        row["label"] = "html (22.2 %)"
    row = "copy   9 ns   9 ns   700"
    tabular = formats.GOOGLE_TITLES.replace("Iterations", "Iterations   bytes_per_second   hits")
    for labelled in (
        document,
        f'{formats.GOOGLE_COLUMNS}"copy",700,9,9,ns,,,"html (22.2 %)",,\n',
        f"{formats.GOOGLE_TITLES}{row} html (22.2 %)\n",
        f"{formats.GOOGLE_TITLES}{row} bytes_per_second=1.5Gi/s hits=12k html (22.2 %)\n",
        f"{formats.GOOGLE_TITLES}{row}   1.5GB/s   3.1M items/s html (22.2 %)\n",
        f"{tabular}{row}   1.5G/s   12k html (22.2 %)\n",
    ):
        assert judge(labelled, labelled).cases[0].extra == {"label": "html (22.2 %)"}
    assert judge(*[f"{formats.GOOGLE_TITLES}{row} hits=12k\n"] * 2).cases[0].extra == {}
