from support.grids import cases, measure


@cases("gather")
def test_gather(perf, device, point):
    measure(perf, device, point)
