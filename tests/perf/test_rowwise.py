from support.grids import cases, measure


@cases("dequantize")
def test_dequantize(perf, device, point):
    measure(perf, device, point)
