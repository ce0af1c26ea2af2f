from support.grids import cases, measure


@cases("lt")
def test_lt(perf, device, point):
    measure(perf, device, point)


@cases("logical_xor")
def test_logical_xor(perf, device, point):
    measure(perf, device, point)
