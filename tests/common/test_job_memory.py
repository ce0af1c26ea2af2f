"""The memory that a job may really use."""

import pytest

from perfgate.common.job_memory import job_memory
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.steps import after_inspection
from perfgate.wire.protocol import Inspected

GIB = 1 << 30
HOST = {"proc/meminfo": f"MemTotal: {64 << 20} kB\nMemAvailable: {48 << 20} kB\n"}
V2, V1 = "sys/fs/cgroup", "sys/fs/cgroup/memory"
MACHINES = {
    "no limit": ({"proc/self/cgroup": "0::/job", f"{V2}/job/memory.max": "max"}, 64, 48),
    "a container": ({"proc/self/cgroup": "0::/", f"{V2}/memory.max": 8 * GIB, f"{V2}/memory.current": GIB}, 8, 7),
    "a service in a limited slice, whose page cache can be had": (
        {
            "proc/self/cgroup": "0::/ci.slice/runner.service",
            f"{V2}/ci.slice/runner.service/memory.max": 16 * GIB,
            f"{V2}/ci.slice/memory.high": 8 * GIB,
            f"{V2}/ci.slice/memory.current": 7 * GIB,
            f"{V2}/ci.slice/memory.stat": f"anon {2 * GIB}\nactive_file {2 * GIB}\ninactive_file {3 * GIB}",
        },
        8,
        6,
    ),
    "version 1": (
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/slurm/job",
            f"{V1}/slurm/job/memory.limit_in_bytes": 4 * GIB,
            f"{V1}/slurm/job/memory.usage_in_bytes": GIB,
        },
        4,
        3,
    ),
}


@pytest.mark.parametrize(("files", "total", "free"), MACHINES.values(), ids=list(MACHINES))
def test_the_tightest_limit_holds(tmp_path, files, total, free):
    for name, text in (HOST | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert job_memory(tmp_path) == (total * GIB, free * GIB)


def test_a_gpu_that_shares_the_hosts_memory_counts_towards_it():
    seen = Inspected("cupti", host_bytes=GIB, device_share=0.25, shared_with_host=8 * GIB)
    assert after_inspection(SurveyedCase("a", "a", "ok"), seen, free_memory=6 * GIB).footprint == pytest.approx(0.5)
