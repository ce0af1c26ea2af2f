"""`make test` runs a sample of each long series of end-to-end tests, and the level `comprehensive` runs all."""

import pytest


def sampled(values, core):
    """As parameters of a test. A tuple is one value for each of its names."""
    return [
        pytest.param(
            *(value if isinstance(value, tuple) else [value]), marks=() if value in core else pytest.mark.comprehensive
        )
        for value in values
    ]
