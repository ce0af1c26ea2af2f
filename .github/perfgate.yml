benchmarks: [tests/perf]
accuracy: [tests/ops]
accuracy_args: -m quick
build: '"$PERFGATE_PYTHON" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$PERFGATE_SITE" ./ops'
env:
  OMP_NUM_THREADS: 1
