# A fork's run cannot comment, so this one does it. It checks out main, and reads the fork's results as data only.
name: perfgate for forks
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [perfgate]
    types: [completed]
permissions: {}
jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      (github.event.workflow_run.head_repository.full_name != github.repository ||
      startsWith(github.event.workflow_run.head_branch, 'dependabot/'))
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
