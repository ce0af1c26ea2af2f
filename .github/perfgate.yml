benchmarks: [tests/perf]
accuracy: [tests/ops]
accuracy_args: -m quick
build: '"$PERFGATE_PYTHON" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$PERFGATE_SITE" ./ops'
environment: false # the pins are for development, and each runner has its own torch and Triton
env:
  OMP_NUM_THREADS: 1
