from support.grids import cases, measure


@cases("quantize")
def test_quantize(perf, device, point):
    measure(perf, device, point)


@cases("embedding_bag")
def test_embedding_bag(perf, device, point):
    measure(perf, device, point)
