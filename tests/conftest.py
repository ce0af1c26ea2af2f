"""The gate loads this too, to check `ops`, in a worker that has only part of perfgate. So fixtures import the rest."""

import sys

import pytest

from support.project import BENCHMARKS, CLOCK, KERNEL, Project


@pytest.fixture
def empty(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def project(empty):
    """Two cases, `test_work[a]` and `test_work[b]`, committed on main."""
    empty.write({"clock.py": CLOCK, "kernel.py": KERNEL, "tests/test_work.py": BENCHMARKS}).commit()
    return empty


@pytest.fixture
def github():
    from support.github import GitHub

    server = GitHub()
    yield server
    server.close()


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Saves two documents as files, and compares them."""
    from perfgate import compare
    from support.comparing import LAYOUT
    from support.formats import as_text

    def judge(before, after, layout=LAYOUT, **options):
        for name, document in (("before", before), ("after", after)):
            (tmp_path / name).write_bytes(document if isinstance(document, bytes) else as_text(document).encode())
        return compare("before", "after", layout=layout, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "perfgate.commands.compare.Repository.containing", lambda folder: type("", (), {"root": folder})
    )
    return judge


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run only the tests that start no process.")


@pytest.fixture(scope="session", autouse=True)
def no_process_if_quick(pytestconfig):
    def audit(event, arguments):
        if event in ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system") and is_running:
            pytest.skip("it starts a process")

    is_running = True
    if pytestconfig.option.quick:
        sys.addaudithook(audit)
    yield
    is_running = False


def pytest_collection_modifyitems(items):
    needing_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if needing_gpu and not pytest.importorskip("torch").cuda.is_available():
        for item in needing_gpu:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))
