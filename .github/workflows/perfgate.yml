# The gate on this repository's own kernels. Each runner's `python3` has torch, and the GPU's has Triton too.
name: perfgate
on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions: {}
concurrency:
  group: perfgate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  measure:
    strategy:
      fail-fast: false
      matrix:
        runner: [h100, arm, x86]
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          mode: measure
          runner: ${{ matrix.runner }}
          jobs: 3
          gpus: all
          level: ${{ github.event_name == 'schedule' && 'comprehensive' || 'core' }}
          budget: 3000

  # This is the check to require. A skipped job counts as passed, so it must run even if a runner fails.
  report:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          mode: report
          expect: h100, arm, x86
          measured: ${{ needs.measure.result }}
