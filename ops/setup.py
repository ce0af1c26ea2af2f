"""Builds the C extension. It links no part of torch, so one build serves every torch version."""

from pathlib import Path

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "ops._native",
            sources=sorted(map(str, Path("csrc").rglob("*.c"))),
            depends=sorted(map(str, Path("csrc").rglob("*.h"))),
            include_dirs=["csrc"],
            libraries=["m", "dl"],
            # No contraction: every instruction set must round where the source says, and nowhere else.
            extra_compile_args=[
                "-std=gnu11",
                "-O3",
                "-g0",
                "-ffp-contract=off",
                "-fno-math-errno",
                "-fvisibility=hidden",
            ],
        )
    ]
)
