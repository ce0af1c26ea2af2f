"""The gate damages no file of the user's, loses nothing that it has kept, and shows no secret."""

import base64
import json
import mmap
import signal
import stat
from urllib.parse import quote

import filelock
import numpy as np
import pytest
import torch

from perfgate import Options, history, read_result
from perfgate.commands import update
from perfgate.model.history import Point, Timeline
from perfgate.model.redaction import redacted
from perfgate.model.result import Problem, new_result
from perfgate.project.git import Repository
from perfgate.project.measured import keep_timelines, read_timelines
from perfgate.worker.backends import arrays
from perfgate.worker.backends.library import Backing

SECRET = "hf_madeUpValue0123456789aBcDeF"


def mapped(file, mode):
    return np.asarray(np.memmap(file, np.float32, mode))


ARRAYS = {
    "NumPy's own": (lambda file: np.ones(9)[1:], Backing.PRIVATE),
    "torch's own": (lambda file: torch.ones(9)[1:], Backing.PRIVATE),
    "torch's, in NumPy": (lambda file: torch.ones(9).numpy(), Backing.PRIVATE),
    "a file that is copied on writing": (lambda file: torch.from_numpy(mapped(file, "c")), Backing.PRIVATE),
    "a file": (lambda file: mapped(file, "r+")[::-2], Backing.SHARED),
    "a file, in torch": (lambda file: torch.from_numpy(mapped(file, "r+")), Backing.SHARED),
    "a file that torch maps": (lambda file: torch.from_file(str(file), shared=True, size=9), Backing.SHARED),
    "torch's shared memory": (lambda file: torch.ones(9).share_memory_(), Backing.SHARED),
    "memory that forks share": (lambda file: np.frombuffer(mmap.mmap(-1, 64)), Backing.SHARED),
    "a file for reading": (lambda file: mapped(file, "r"), Backing.READ_ONLY),
}


@pytest.mark.parametrize(("make", "backing"), ARRAYS.values(), ids=list(ARRAYS))
def test_the_backing_of_an_array_is_known(tmp_path, make, backing):
    np.ones(9, np.float32).tofile(tmp_path / "data")
    assert arrays.backing(make(tmp_path / "data")) is backing


def test_no_call_ever_sees_other_values_in_a_mapped_file(project, tmp_path):
    file = tmp_path / "weights.bin"
    np.arange(1, 100, dtype=np.float32).tofile(file)
    written = file.stat().st_mtime_ns
    benchmark = f"""
        import numpy as np, pytest
        from clock import spend

        @pytest.mark.parametrize("mode", ["r+", "r"])
        def test_total(perf, mode):
            weights, x = np.asarray(np.memmap({str(file)!r}, np.float32, mode)), np.ones(99)
            perf(lambda: spend(1e-4) or weights * x, reference=lambda: x * weights)
        """
    run = project.write({"tests/test_work.py": benchmark}).check()
    assert file.stat().st_mtime_ns == written
    assert run.verdicts["test_total[r+]"] == run.verdicts["test_total[r]"] == "unchanged"
    assert "a file or another process backs its input `weights`" in run.cases["test_total[r+]"]["notes"][0]
    assert "notes" not in run.cases["test_total[r]"]


def test_an_update_reads_and_writes_under_one_lock(project, monkeypatch):
    project.check()
    steps = []

    def watched(step):
        def run(*args):
            with pytest.raises(filelock.Timeout):
                filelock.FileLock(project.root / ".git/perfgate.lock", timeout=0).acquire()
            steps.append(step.__name__)
            return step(*args)

        return run

    for step in (update.read_baselines, update.write_entries):
        monkeypatch.setattr(update, step.__name__, watched(step))
    written = update.update_baselines(Options(folder=project.root), results=[read_result(project.result_file)]).written
    assert (steps, len(written)) == (["read_baselines", "write_entries"], 2)


def test_a_killed_history_keeps_the_earlier_times_and_its_own(project):
    for cost in (1, 2, 2, 2):
        project.cost(a=cost, b=1)
        project.commit()
    assert project.start("history", "-k", "not b]", "--measure", "main~1..main").communicate()
    again = project.start("history", "--measure", "main~4..main")
    next(line for line in again.stdout if "4 of 5" in line)
    again.send_signal(signal.SIGKILL)
    again.communicate()
    timeline = history(folder=project.root).timelines[0]
    assert [(round(point.time * 1e4), bool(point.step)) for point in timeline.points] == [
        *[(1, False)] * 2,
        (2, True),
        *[(2, False)] * 2,
    ]


def test_timelines_join_at_a_commit_that_both_measured(project):
    repository, (a, b, c, d) = Repository(project.root), (project.commit() for _ in range(4))

    def keep(*points):
        keep_timelines(repository, [Timeline("case", "box", [Point(p[0], "2020-01-01", "", *p[1:]) for p in points])])
        return [(point.time, point.step) for point in read_timelines(repository)[0].points]

    keep((a, 1.0), (b, 2.0, 1.0), (d, 6.0, 2.0))
    assert keep((b, 4.0), (c, 12.0, 2.0)) == [(2.0, None), (4.0, 1.0), (12.0, 2.0), (12.0, None)]


def test_a_secret_reaches_no_output(project, tmp_path):
    project.env |= {"HF_TOKEN": SECRET, "INDEX": "https://me:pass-word%21@example.com/simple"}
    project.edit(
        "kernel.py", "    spend(", "    assert name == 'a', (os.environ['HF_TOKEN'], os.environ['INDEX'])\n    spend("
    )
    project.edit("kernel.py", "COST =", "import os\nCOST =")
    run = project.check("--markdown", tmp_path / "comment.md", "--html", tmp_path / "page.html")
    texts = [
        run.output,
        json.dumps(run.result),
        *((tmp_path / name).read_text() for name in ("comment.md", "page.html")),
    ]
    for text in (text.replace("\\", "") for text in texts):
        assert ("madeUp" in text, "pass-word" in text, "//me:***@" in text) == (False, False, True)


@pytest.mark.parametrize(
    ("name", "value", "text", "shown"),
    [
        ("DB_PASSWORD", "p@ss word", "with p@ss word, then", "with ***, then"),
        ("DB_PASSWORD", "p@ss word", quote("p@ss word"), "***"),
        ("DB_PASSWORD", "p@ss word", base64.b64encode(b"p@ss word").decode(), "***"),
        ("PGPASSWORD", "back\\slash", repr("back\\slash"), "'***'"),
        ("SSH_PRIVATE_KEY", "first line\nsecond line\n", "bad key: second line", "bad key: ***"),
        ("REDIS_URL", "redis://:made-up-word@cache.invalid", "with made-up-word", "with ***"),
        ("DATABASE_URL", "postgres://root:made-up-word@db.invalid", "with made-up-word", "with ***"),
        ("ANY_NAME", SECRET, f"is {SECRET}.", "is hf_***."),
        ("HF_TOKEN", SECRET, f"{SECRET[:14]}...{SECRET[-9:]}", "hf_***...***"),
        ("WANDB_API_KEY", "0a1b" * 10, "0a1b" * 10, "***"),
        ("GITHUB_SHA", "0a1b" * 10, "0a1b" * 10, None),
        ("POSTGRES_PASSWORD", "postgres", "test_query[postgres]", None),
        ("MAX_TOKENS", "16777216", "test_fill[16777216]", None),
        ("TOKENIZER", "meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.1-8B", None),
        ("SSH_AUTH_SOCK", __file__, __file__, None),
    ],
)
def test_what_counts_as_a_secret(monkeypatch, name, value, text, shown):
    monkeypatch.setenv(name, value)
    result = new_result("box")
    result.after_commit, result.problems = text, [Problem(text, "incomplete")]
    assert redacted(text) == redacted(result).problems[0].message == (shown or text)
    assert redacted(result).after_commit == result.problems[0].message == text


def test_a_copy_of_the_jobs_token_is_withheld_where_the_token_itself_is_unknown(project):
    project.env["NODE_AUTH_TOKEN"] = "ghs_" + "A1b2C3" * 6
    project.write({"conftest.py": "import os\nassert 'NODE_AUTH_TOKEN' not in os.environ"}).commit()
    assert project.check().status == 0


def test_all_that_is_kept_is_private(project, tmp_path):
    project.configure(f"build: touch built\naffected: auto\nbuild_cache: {tmp_path / 'common'}").commit()
    assert project.check().status == 0
    modes = {entry.name.partition("-")[0]: stat.S_IMODE(entry.stat().st_mode) for entry in tmp_path.glob("common/*")}
    assert modes == {"build": 0o700, "cases": 0o700, "kernels": 0o700, "records": 0o700}
