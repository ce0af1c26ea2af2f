from support.grids import cases, measure


@cases("gather")
def test_gather(perf, device, point):
    measure(perf, device, point)


@cases("gather in models")
def test_gather_in_models(perf, device, point):
    measure(perf, device, point)
