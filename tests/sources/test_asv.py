"""asv's suites, through the whole gate."""

import pytest

from perfgate.errors import PerfgateError
from perfgate.project.discovery import asv

CONFIGURATION = """{
    // As asv's own template has them: comments, and trailing commas.
    "project_url": "http://example.com/", /* */
    "benchmark_dir": "cases",
    "matrix": {"req": {"numpy": ["1.16"], "pip+emcee": [],}, "env": {"CC": ["gcc"]}},
}"""
SUITE = """
import abc
import kernel
from . import NAMES

class SkipNotImplemented(NotImplementedError):
    pass

def setup(*parameters):
    global ready
    ready = True

class Base(abc.ABC):
    @abc.abstractmethod
    def setup(self, *parameters): ...

    def time_work(self, name, size):
        assert ready and self.name == name
        kernel.work(name)

class Work(Base):
    params = [NAMES, [(2, 3), 5]]
    param_names = ["name", "size"]

    def setup(self, name, size):
        if size == 5 and name == "a":
            raise NotImplementedError("too small")
        self.name = name

class Consuming:
    number = 1

    def setup_cache(self):
        open("file", "w").write("b")
        return ["a"]

    def setUp(self, cached):
        self.left = [*cached, open("file").read()]

    def time_pop(self, cached):
        kernel.work(self.left.pop())
        assert self.left == ["a"]

def track_count():
    return 1000 * kernel.COST.get("b", 1)
track_count.unit = "objects"

def track_zero():
    return 0

def track_negative():
    return -1

def peakmem_held():
    held = bytearray(b"x") * int(kernel.COST.get("b", 1) * 40e6)

def time_later():
    raise SkipNotImplemented("not here")

def time_marked():
    raise AssertionError
time_marked.skip_benchmark = True

def timeraw_broken():
    return "import missing_module"

def helper():
    raise AssertionError
"""


def test_a_test_file_above_the_suite_is_no_obstacle(project):
    suite = "import kernel\ndef time_work(): kernel.work('a')"
    project.write({"asv.conf.json": "{}", "benchmarks/suite.py": suite, "test_other.py": ""}).commit()
    assert project.check("benchmarks").verdicts == {"time_work": "unchanged"}


BOUND_ENUM = """
import kernel

class Kind:  # as pybind11 makes one
    __members__ = {}
    def __init__(self, name): self.name = name

def time_work(kind): kernel.work(kind.name)
time_work.params = [Kind("a"), Kind("b")]
"""


def test_a_bound_enum_gives_its_members_names_unless_a_case_is_known_by_its_number(project):
    project.write({"asv.conf.json": "{}", "benchmarks/suite.py": BOUND_ENUM}).commit()
    project.cost(b=1.5)
    assert project.check("benchmarks").verdicts == {"time_work[a]": "unchanged", "time_work[b]": "slower"}
    assert project.check("benchmarks/suite.py::time_work[Kind]#2").verdicts == {"time_work[Kind]#2": "slower"}


def test_a_suite_is_found_and_gated_beside_pytests_own(project):
    files = {"asv.conf.json": CONFIGURATION, "cases/__init__.py": "NAMES = ['a', 'b']", "cases/suite.py": SUITE}
    project.write({f"asv_bench/{name}": text for name, text in files.items()}).commit()
    project.cost(b=1.5)

    run = project.check()
    assert run.verdicts == {
        "test_work[a]": "unchanged",
        "test_work[b]": "slower",
        "Work.time_work[a-2x3]": "unchanged",
        "Work.time_work[a-size=5]": "skipped",
        "Work.time_work[b-2x3]": "slower",
        "Work.time_work[b-size=5]": "slower",
        "Consuming.time_pop": "slower",
        "track_count": "slower",
        "track_zero": "unchanged",
        "track_negative": "error",
        "peakmem_held": "slower",
        "time_later": "skipped",
        "time_marked": "skipped",
        "timeraw_broken": "error",
    }
    count, memory = (run.cases[name]["metrics"]["time"] for name in ("track_count", "peakmem_held"))
    assert (count["before"], count["after"]) == pytest.approx((1000, 1500))
    assert memory["after"] - memory["before"] == pytest.approx(20e6, rel=0.1)
    assert (run.cases["track_count"]["unit"], run.cases["peakmem_held"]["unit"]) == ("objects", "B")
    assert "missing_module" in run.cases["timeraw_broken"]["message"]

    project.configure("benchmarks: tests").commit()
    assert "The asv suite in asv_bench/cases was not run; set `asv: asv_bench/asv.conf.json`" in project.check().output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_its_configuration_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "cases").mkdir()
    (tmp_path / "asv.conf.json").write_text(CONFIGURATION, encoding, newline="\r\n")
    assert asv.read_suite(tmp_path, "asv.conf.json") == asv.AsvSuite("asv.conf.json", "cases", ["emcee"], ["numpy"], "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "is not asv's"), ("[]", "is not asv's"), ("{}", "not a folder"), ('{benchmark_dir: ".."}', "not a folder")],
)
def test_a_bad_configuration_is_named(tmp_path, text, cause):
    (tmp_path / "asv.conf.json").write_text(text)
    with pytest.raises(PerfgateError, match=f"asv.conf.json.*{cause}"):
        asv.read_suite(tmp_path, "asv.conf.json")
