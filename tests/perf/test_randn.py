from support.grids import cases, measure


@cases("randn")
def test_randn(perf, device, point):
    measure(perf, device, point)


@cases("randn_like")
def test_randn_like(perf, device, point):
    measure(perf, device, point)
