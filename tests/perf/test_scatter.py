from support.grids import cases, measure


@cases("gather's backward")
def test_backward(perf, device, point):
    measure(perf, device, point)


@cases("scatter_add")
def test_scatter_add(perf, device, point):
    measure(perf, device, point)
