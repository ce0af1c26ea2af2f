"""`--sanitize` without a GPU. A stand-in runs the worker, and prints reports in compute-sanitizer's form."""

import pytest

from perfgate.sources.pytest.sanitizer import first_fault

REPORT = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at {place}
=========     by thread (8,0,0) in block (1,0,0)
=========     Access to 0x7f0000000fa0 is out of bounds
=========     and is 1 bytes after the nearest allocation at 0x7f0000000000 of size 4,000 bytes
========= ERROR SUMMARY: 1 error
"""
SAID = "compute-sanitizer: invalid global write of size 4 bytes, 1 bytes after an allocation, in "


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("fill+0x1a0 in fill.py:12", "`fill` at fill.py:12"),
        ("void fill<float>(T1 *, int)+0x70 in /src/fill.cu:9", "`void fill<float>(T1 *, int)` at /src/fill.cu:9"),
        ("0xda0 in /src/fill.py:12:fill", "`fill` at /src/fill.py:12"),
        ("fill(float *, int)+0x120", "`fill(float *, int)` (compile with -lineinfo for the source line)"),
    ],
)
def test_a_report_becomes_one_line(place, said):
    assert first_fault(REPORT.format(place=place)) == SAID + said


def test_a_clean_run_has_no_fault():
    assert first_fault("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors") == ""


def check_with(project, tmp_path, printed):
    program = tmp_path / "bin/compute-sanitizer"
    program.parent.mkdir()
    program.write_text(f'#!/bin/bash\nwhile [[ $1 == --* ]]; do shift 2; done\n"$@"\ncat <<END\n{printed}END\n')
    program.chmod(0o755)
    project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"
    project.edit("kernel.py", "return name.upper()", "raise RuntimeError('CUDA error: an illegal memory access')")
    return project.check("--sanitize", "-k", "a]")


def test_a_kernel_that_crashes_gets_its_source_line(project, tmp_path):
    run = check_with(project, tmp_path, REPORT.format(place="fill+0x1a0 in fill.py:12"))
    assert (run.status, run.verdicts) == (1, {"test_work[a]": "wrong"})
    assert f"{SAID}`fill` at fill.py:12" in run.output


def test_a_sanitizer_that_cannot_run_is_a_problem(project, tmp_path):
    run = check_with(project, tmp_path, "========= Error: Device not supported.\n========= ERROR SUMMARY: 1 error\n")
    assert run.status == 3
    assert "could not run tests/test_work.py::test_work[a] on the after side: Device not supported." in run.output
