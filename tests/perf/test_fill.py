from support.grids import cases, measure


@cases("fill")
def test_fill(perf, device, point):
    measure(perf, device, point)
