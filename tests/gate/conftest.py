import pytest

from support.github import GitHub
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
    server = GitHub()
    yield server
    server.close()
