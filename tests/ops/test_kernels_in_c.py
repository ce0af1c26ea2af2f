"""Builds kernels_test.c with the kernels alone, and runs it under the sanitizers and on an emulated Arm processor."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

import ops

SOURCES = Path(__file__).parents[2] / "ops" / "csrc"
UNDEFINED = ["-fsanitize=undefined", "-fno-sanitize-recover=all"]


def checked_sets(tmp_path, compiler, flags, longest, runner=()):
    files = [Path(__file__).with_name("kernels_test.c"), *(SOURCES / "kernels").rglob("*.c")]
    command = [
        compiler,
        "-std=gnu11",
        "-Wall",
        "-Werror",
        "-ffp-contract=off",
        "-fno-math-errno",
        f"-I{SOURCES}",
        *flags,
    ]
    subprocess.run([*command, *files, "-lm", "-o", tmp_path / "test"], check=True)
    # Leak detection needs ptrace, which containers often forbid.
    done = subprocess.run(
        [*runner, tmp_path / "test", str(longest)],
        capture_output=True,
        text=True,
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def test_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    assert (
        checked_sets(tmp_path, "cc", ["-O1", "-no-pie", "-fsanitize=address", *UNDEFINED], 140)
        == ops.instruction_sets()
    )


@pytest.mark.skipif(platform.machine() == "aarch64", reason="NEON runs natively here")
def test_neon_under_emulation(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's gcc-aarch64-linux-gnu and qemu-user")
    assert checked_sets(tmp_path, "aarch64-linux-gnu-gcc", ["-O3", "-static"], 70, ["qemu-aarch64"]) == [
        "neon",
        "serial",
    ]


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86-64"
)
def test_a_processor_without_avx_gets_the_serial_kernels(tmp_path):
    assert checked_sets(tmp_path, "cc", ["-O3"], 4, ["qemu-x86_64", "-cpu", "Nehalem"]) == ["serial"]
