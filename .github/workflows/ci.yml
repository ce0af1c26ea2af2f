name: lint and tests
on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  schedule:
    - cron: 17 2 * * *
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: ${{ github.event_name == 'schedule' && 60 || 30 }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 # act and Gitea run in a namespace
      - run: .ci/run
        env:
          LEVEL: ${{ github.event_name == 'schedule' && 'comprehensive' || 'core' }}
