"""Other tools' files, as small as each format allows. Each function takes the time of the one case `copy`."""

import json


def pytest_benchmark(t):
    stats = {"median": t, "iqr": t / 50, "rounds": 9, "data": [t * 0.99, t, t * 1.01]}
    return {"machine_info": {}, "benchmarks": [{"fullname": "t.py::test_copy", "name": "copy", "stats": stats}]}


def google_benchmark(t):
    row = {"name": "copy/64", "run_name": "copy/64", "time_unit": "us"}
    rows = [row | {"real_time": t * 1e6 * factor} for factor in (0.99, 1, 1.01)]
    rows.append(row | {"name": "copy/64_cv", "aggregate_name": "cv", "real_time": float("nan")})
    rows.append({"name": "copy_BigO", "run_name": "copy", "aggregate_name": "BigO", "real_coefficient": 3})
    return {"context": {}, "benchmarks": rows}


def google_aggregates(t):
    values = {"mean": t * 1e9, "stddev": t * 1e7, "cv": 0.01}
    return {
        "context": {},
        "benchmarks": [{"name": f"copy_{name}", "real_time": value} for name, value in values.items()],
    }


def nvbench(t):
    values = {"nv/cold/time/cpu/mean": 1, "nv/cold/time/gpu/mean": t, "nv/cold/time/gpu/stdev/relative": 0.01}
    summaries = [{"tag": tag, "data": [{"name": "value", "value": str(value)}]} for tag, value in values.items()]
    return {
        "meta": {},
        "devices": [],
        "benchmarks": [{"name": "copy", "states": [{"name": "Device=0", "summaries": summaries}]}],
    }


def nvbench_2021(t):
    summaries = {"Average GPU Time (Cold)": {"value": {"type": "float64", "value": str(t)}}}
    return {"devices": [], "benchmarks": [{"name": "copy", "states": {"Device=0": {"summaries": summaries}}}]}


def pyperf(t):
    runs = [{"warmups": [[1, 9.0]]}, *({"values": [t * factor] * 3} for factor in (0.99, 1, 1.01))]
    return {"version": "1.0", "metadata": {"name": "copy", "unit": "second"}, "benchmarks": [{"runs": runs}]}


def asv(t):
    columns = ["params", "result", "version", "stats_q_25", "stats_q_75", "samples"]
    return {
        "result_columns": columns,
        "results": {"suite.time_copy": [[["64"], ["'a'"]], [t], "v", [t * 0.99], [t * 1.01]]},
    }


def hyperfine(t):
    return {"results": [{"command": "copy a b", "mean": t, "stddev": None, "times": [t], "exit_codes": [0]}]}


def action_benchmark(t):
    value, unit = (t * 1e9, "ns/iter") if t < 1.2e-3 else (t * 1e3, "ms")
    return [{"name": "copy", "unit": unit, "value": value, "range": "± 1%"}]


def bencher(t):
    return {"copy": {"latency": {"value": t * 1e9, "lower_value": 7, "upper_value": 7}}}


def flaggems_log(t):
    shape = {"shape_detail": [[64, 64], 1], "latency_base": 9.0, "latency": t * 1e3}
    record = {"op_name": "copy", "dtype": "torch.float16", "mode": "kernel", "result": [shape]}
    return f"[INFO] Benchmark record logger enabled\n[INFO] {json.dumps(record)}\n"


def flaggems_table(t):
    return (
        "Operator: copy  Performance Test (dtype=torch.float16, mode=kernel,level=core)\n"
        "Status   Torch Latency (ms)   Gems Latency (ms)   Gems Speedup   Size Detail\n-----\n"
        f"SUCCESS   9.000000   {t * 1e3:.6f}   1.000   [torch.Size([64, 64]), 1]\n"
    )


def table(t):
    return f"Running, please wait\nname, size, time (us)\ncopy, 64, {t * 1e6}\n"


def asv_version_1(t):
    row = {"result": [t], "params": [], "stats": [{"q_25": t * 0.99, "q_75": t * 1.01, "repeat": 10}]}
    return {"commit_hash": "0a", "version": 1, "results": {"suite.time_copy": row}}


def flaggems_json(t):
    shape = {"shape_detail": [[64, 64], 1], "latency_base": 9.0, "latency": t * 1e3, "error_msg": None}
    record = {"op_name": "copy", "dtype": "torch.float16", "mode": "kernel", "result": [shape]}
    return {"copy": {"details": [record], "result": "passed", "test_case": "test_copy.py::test_copy", "reason": None}}


GOOGLE_TITLES = "-" * 50 + "\nBenchmark          Time             CPU   Iterations\n" + "-" * 50 + "\n"
GOOGLE_COLUMNS = (
    "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,"
    "error_occurred,error_message\n"
)


def google_console(t):
    value, unit = (t * 1e6, "us") if t < 1.2e-3 else (t * 1e3, "ms")
    return f"{GOOGLE_TITLES}copy/64    {value:10g} {unit}         7.00 {unit}          700\n"


def google_csv(t):
    value, unit = (t * 1e6, "us") if t < 1.2e-3 else (t * 1e3, "ms")
    return f'{GOOGLE_COLUMNS}"copy/64",700,{value:g},7,{unit},,,,,\n'


def nvbench_csv(t):
    return (
        "Benchmark,Device,Device Name,Skipped,Samples,CPU Time (sec),Noise,GPU Time (sec),Noise,"
        f"Samples,Batch GPU (sec)\ncopy,0,Card,No,500,1,0.9,{t},0.01,600,0.0000007\n"
    )


def criterion(t):
    times = " ".join(f"{t * 1e3 * factor:.4f} ms" for factor in (0.99, 1, 1.01))
    return f"copy/a name that needs its own line\n{'':24}time:   [{times}]\n"


def libtest(t):
    return f"running 1 test\ntest copy ... bench: {t * 1e9:14,.2f} ns/iter (+/- 10.25)\n"


DIVAN_TITLES = "speed       fastest   │ slowest   │ median    │ mean      │ samples │ iters\n"


def divan_cells(median, unit="ms"):
    return f"{median * 0.99:g} {unit}   │ 9 s   │ {median:g} {unit}   │ 8 s   │ 100     │ 200"


def divan(t):
    return f"Timer precision: 20 ns\n{DIVAN_TITLES}╰─ copy     {divan_cells(t * 1e3)}\n"


def catch2_table(test, rows):
    rule = "-" * 79
    titles = "benchmark name   samples   iterations   est run time\n   mean   low mean   high mean\n   std dev\n"
    return f"{rule}\n{test}\n{rule}\nbench.cpp:5\n{'.' * 79}\n\n{titles}{rule}\n{rows}"


def catch2(t):
    rows = f"64      100      2      8 s\n     {t * 1e3:g} ms     1 ns     9 s\n     10 us     5 us     20 us\n"
    return catch2_table("copy", rows)


def perf_report(t):
    return f"speed:\n   name  size    time (us)  Torch (us)\n0  copy  64.0  {t * 1e6:11.6f}    9.000000\n"


def ipython_timeit(t):
    spread = "10 μs per loop (mean ± std. dev. of 7 runs, 1,000 loops each)"
    return f"In [2]: %timeit copy(a)\n{t * 1e3:g} ms ± {spread}\n"


def python_timeit(t):
    return f"$ python -m timeit -s 'from lib import a' 'copy(a)'\n200 loops, best of 5: {t * 1e3:g} msec per loop\n"


def own(t):
    metrics = {"time": {"verdict": "new", "after": t, "after_rounds": [t] * 6}}
    return {
        "format": 1,
        "runner": "box",
        "cases": [{"id": "copy", "verdict": "new", "change": None, "metrics": metrics}],
    }


FORMATS = [
    *(pytest_benchmark, google_benchmark, google_aggregates, nvbench, nvbench_2021, pyperf, asv, hyperfine),
    *(action_benchmark, bencher, flaggems_log, flaggems_table, table, own, asv_version_1, flaggems_json),
    *(google_console, google_csv, nvbench_csv, criterion, catch2, perf_report, ipython_timeit, python_timeit),
    *(libtest, divan),
]


def as_text(document):
    return document if isinstance(document, str) else json.dumps(document, indent=1)
