"""Results through the whole gate: their error, the before side as the reference, and probes."""

from types import SimpleNamespace

import msgspec
import pytest

from perfgate import Result, Status, render_markdown, status_of
from perfgate.judge.fleet import accept_slowdowns
from perfgate.worker.checks.probes.streams import others_held_up
from support.project import CLOCK

KERNEL = """
import numpy as np
from clock import spend

def run(x):
    spend(2e-4)
    return {}
"""
HEAD = "import numpy as np, kernel\nx = np.random.default_rng(0).random(5000, dtype=np.float32) + 1\n"
CHECKED = "def test_it(perf):\n    perf(lambda: kernel.run(x), reference=lambda: x / 3{})\n"
UNCHECKED = "def test_it(benchmark):\n    benchmark(kernel.run, x)\n"


@pytest.fixture
def change(empty):
    """Commits a kernel that returns one expression, and edits it to return another."""

    def make(before, after, benchmark=None, config=""):
        test = HEAD + (benchmark or CHECKED.format(""))
        empty.write({"clock.py": CLOCK, "kernel.py": KERNEL.format(before), "tests/test_it.py": test})
        empty.configure(config).commit()
        return empty.write({"kernel.py": KERNEL.format(after)})

    return make


def result_of(run):
    return msgspec.convert(run.result, Result)


def test_a_worse_error_fails_and_the_comment_shows_the_trade(change):
    project = change("x / 3", "x * np.float32(0.333335)")
    project.edit("kernel.py", "2e-4", "1e-4")
    run = project.check()
    assert (run.status, run.verdicts) == (1, {"test_it": "wrong"})
    assert "2.0× faster, error 0.2 → 42 epsilons" in render_markdown(result_of(run))
    assert project.perfgate("update-baselines", "--base", "main").status == 1


def test_tolerances_that_a_user_wrote_keep_their_meaning(change):
    project = change("x / 3", "x * 0.32", CHECKED.format(", rtol=0.05"))
    assert project.check().status == 0
    project.edit("kernel.py", "0.32", "0.31")
    assert "rtol 0.05" in project.check().cases["test_it"]["message"]


def test_a_shared_mismatch_is_shown_as_old_and_hides_no_new_one(change):
    spoilt = "np.where(np.arange(5000) < {}, 7, x / 3)"
    project = change(spoilt.format(1), spoilt.format(1).replace("x / 3", "x * (1 / 3)"))
    run = project.check()
    assert (run.status, run.verdicts) == (0, {"test_it": "unchanged"})
    assert "Mismatches that the before side has too:\n- it: result: 1 of 5,000" in render_markdown(result_of(run))
    run = project.write({"kernel.py": KERNEL.format(spoilt.format(2))}).check()
    assert (run.verdicts, "old_mismatch" in run.cases["test_it"]) == ({"test_it": "wrong"}, False)


def test_mending_a_wrong_result_may_cost_time(change):
    project = change("x / 4", "x / 3")
    project.edit("kernel.py", "2e-4", "4e-4")
    project.write({"tests/test_other.py": "from clock import spend\ndef test_other(perf): perf(lambda: spend(1e-4))"})
    run = project.check()
    assert (run.status, run.cases["test_it"]["reason"]) == (0, "fixed")


def test_a_changed_result_is_shown_at_the_top_and_fails(change):
    run = change("x / 3", "x / 3.01", UNCHECKED).check()
    assert (run.status, run.verdicts) == (1, {"test_it": "unchanged"})
    top = render_markdown(result_of(run)).split("\n\n")[:2]
    assert top[0].endswith("1 unchanged · 1 result changed")
    assert "it: result differs from the before side's by 27," in top[1]


def test_the_label_or_a_new_baseline_accepts_a_changed_result_and_no_larger_change(change):
    project = change("x / 3", "x / 3.01", UNCHECKED)
    run = project.check()
    assert run.status == 1
    assert status_of(accept_slowdowns(result_of(run), "the label")) is Status.PASSED
    assert project.perfgate("update-baselines", "--base", "main").status == 0
    assert project.check().status == 0
    project.edit("kernel.py", "3.01", "3.1")
    assert project.check().status == 1


EACH = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_it(benchmark, n): benchmark(kernel.run(x)[n])"


def functions(expressions):
    """For a kernel to return, so that one check has a case for each."""
    return f"[{', '.join(f'lambda: spend(1e-4) or {expression}' for expression in expressions)}]"


def test_what_counts_as_changed(change):
    before, after, said = zip(
        ("{'n': 1, 'names': ['a']}", "{'names': ('a',), 'n': 2}", "and now gives {'n': 2, 'names': ['a']}"),
        ("x * 1", "np.where(np.arange(5000) == 2100, 0, x)", "result differs"),  # between the sampled places
        ("x.argsort()", "np.where(np.arange(5000) == 2100, 0, x.argsort())", "elements of result differ"),
        ("x * 1", "x.astype(float)", "result was float32[5000], and is float64[5000]"),
        strict=True,
    )
    run = change(functions(before), functions(after), EACH.format(len(said))).check()
    for text, case in zip(said, run.cases.values(), strict=True):
        assert text in case["changed"]


def test_objects_sparse_arrays_and_long_lists_are_compared_whole(change):
    pytest.importorskip("scipy")
    holder, sparse = "__import__('argparse').Namespace", "__import__('scipy.sparse').sparse.csr_array"
    before, after, is_changed = zip(
        (f"{holder}(values=x)", f"{holder}(values=-x)", True),
        (f"{sparse}(x[None])", f"{sparse}(x[None, ::-1])", True),
        ("[str(n) for n in range(5000)]", "[str(n + (n == 4000)) for n in range(5000)]", True),
        ("{str(n): n for n in range(5000)}", "{str(n): n for n in reversed(range(5000))}", False),
        strict=True,
    )
    run = change(functions(before), functions(after), EACH.format(len(before))).check()
    assert tuple("changed" in case for case in run.cases.values()) == is_changed


def test_a_result_that_differs_between_processes_is_not_changed_and_not_called_checked(change):
    results = functions(["__file__", "__import__('time').time_ns()", "np.random.default_rng().random(9)"])
    run = change(results, results, EACH.format(3)).check()
    assert (run.status, [case["checked"] for case in run.cases.values()]) == (0, [False] * 3)
    assert all("differs from process to process" in case["notes"][0] for case in run.cases.values())


GENERATED = """
import pathlib, time, types, pytest

@pytest.fixture
def text():
    file = pathlib.Path(__file__).with_name("generated.txt")
    if not file.exists():
        file.write_text(f"{time.time_ns()} " * 100)
    return file.read_text()

def test_argument(benchmark, text):
    benchmark(kernel.run, text)

def test_parsed(benchmark, text):
    parsed = types.SimpleNamespace(words=text.split())
    benchmark(lambda: kernel.run(parsed.words[0]))

def test_fixed(benchmark, tmp_path):
    text, folder = "word " * 500, str(tmp_path)
    benchmark(lambda: folder and kernel.run(text))
"""


def test_data_that_each_side_generates_for_itself_is_no_change_of_a_result(change):
    run = change("x.upper()", "x.title()", GENERATED).check()
    assert [name for name, case in run.cases.items() if "changed" in case] == ["test_fixed"]
    for name in ("test_argument", "test_parsed"):
        assert run.cases[name]["notes"] == ["the sides give it different inputs, so their results are not compared"]


def test_nan_on_both_sides_is_said_to_prove_little(change):
    run = change("x * np.nan", "x + np.nan", CHECKED.format("").replace("x / 3", "x - np.nan")).check()
    assert (run.status, run.cases["test_it"]["checked"]) == (0, False)
    assert "nothing but NaN" in run.output


def test_a_narrow_domain_is_not_blamed_and_a_new_kernel_must_agree_with_its_reference(change):
    project = change("abs(x) / 3", "abs(x / 3)")
    project.write({"fresh.py": KERNEL.format("abs(x) / 3")})
    project.write({"tests/test_new.py": (HEAD + CHECKED.format("")).replace("kernel", "fresh").replace("_it", "_new")})
    run = project.check()
    assert (run.status, run.verdicts) == (1, {"test_it": "unchanged", "test_new": "wrong"})
    assert "cautions" not in run.cases["test_it"]
    assert run.cases["test_new"]["message"] == "with its inputs' signs reversed, 100% of result differs"


NORM = """
import torch
from clock import spend

def run(x):
    spend(2e-4)
    centred = x.float() - x.float().mean(-1, keepdim=True)
    return (centred * torch.rsqrt({} / x.shape[-1])).to(x.dtype)
"""
FULL_PASS = """
import torch, kernel

def test_it(benchmark):
    x = torch.randn(4, 1024, dtype=torch.bfloat16, requires_grad=True)

    def full():
        x.grad = None
        y = kernel.run(x)
        y.backward(torch.randn_like(y))

    benchmark(full)
"""


def test_a_call_that_draws_its_own_gradient_is_compared_under_probes_too(empty):
    pytest.importorskip("torch")
    kernel = NORM.format("(centred * centred).sum(-1, keepdim=True)")
    empty.write({"clock.py": CLOCK, "kernel.py": kernel, "tests/test_it.py": FULL_PASS}).configure("").commit()
    empty.write({"kernel.py": NORM.format("(centred * centred).half().sum(-1, keepdim=True).float()")})
    assert "with much larger inputs" in empty.check().cases["test_it"]["changed"]


def test_unprobed_takes_effect_once_it_is_merged(change):
    project = change("x / 3", "abs(x) / 3")
    run = project.configure("unprobed: '*test_it'").check()
    assert (run.verdicts, "`unprobed` gains *test_it" in run.output) == ({"test_it": "wrong"}, True)
    project.git("add", ".github")
    project.git("commit", "-qm", "Narrow the domain")
    assert project.check().status == 0


SCRIPT = """
def time_it(fn):
    raise NotImplementedError
"""
CRASHES = "x / 3 if x[0] > 0 else __import__('os').abort()"


def test_a_probe_that_kills_a_script_blames_its_case_and_loses_no_other(empty):
    lines = (
        "from timing import time_it\nfor size in (50, 60):\n    y = x[:size].copy()\n    time_it(lambda: kernel.run(y))"
    )
    files = {"clock.py": CLOCK, "kernel.py": KERNEL.format("x / 3"), "timing.py": SCRIPT, "bench.py": HEAD + lines}
    empty.write(files).configure("scripts: bench.py\nhelpers: {function: 'timing:time_it', unit: s}").commit()
    run = empty.write({"kernel.py": KERNEL.format(f"({CRASHES}) if len(x) == 50 else x / 3")}).check()
    first, second = run.cases.values()
    assert (first["verdict"], second["verdict"]) == ("wrong", "unchanged")
    assert "with other values in its inputs" in first["message"]
    assert "SIGABRT" in first["message"]


def test_an_edited_benchmark_hides_no_changed_result(change):
    project = change("x / 3", "x / 3 if len(x) < 100 else x / 4", UNCHECKED)
    project.edit("tests/test_it.py", "kernel.run, x", "kernel.run, x[:50]")
    run = project.check()
    assert run.status == 1
    assert run.cases["test_it"]["changed"].startswith("by the benchmark as it was before this change")


def test_each_other_stream_is_held_up_once_and_only_during_the_probe(monkeypatch):
    current, spun = ["own"], {}

    class Stream:
        def __enter__(self):
            current.append("entered")

    cuda = SimpleNamespace(set_stream=current.append)
    library = SimpleNamespace(
        stream=lambda: None if current[-1] == "capturing" else current[-1],
        stream_switches=lambda: [(cuda, "set_stream"), (Stream, "__enter__")],
    )
    device = SimpleNamespace(hold=lambda cycles: spun.setdefault(current[-1], []).append(cycles))
    monkeypatch.setattr("perfgate.worker.backends.gpu.start", lambda: device)
    with others_held_up([library]):
        kept = cuda.set_stream
        for stream in ("other", "own", "other", "capturing"):
            cuda.set_stream(stream)
        Stream().__enter__()
    kept("later")
    assert {stream: len(spins) for stream, spins in spun.items()} == {"own": 1, "other": 1, "entered": 1}
    assert spun["other"] > spun["own"]
    assert (cuda.set_stream, current[-1]) == (current.append, "later")
