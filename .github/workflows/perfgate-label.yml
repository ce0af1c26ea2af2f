# After the label, only the report runs again: the measuring jobs have succeeded. For a fork, press "Re-run failed jobs".
name: perfgate label
on:
  pull_request:
    types: [labeled]
permissions: {}
jobs:
  report-again:
    if: github.event.label.name == 'perfgate-accept' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      actions: write
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          run=$(gh run list --workflow perfgate.yml --commit "$COMMIT" --status failure --limit 1 --json databaseId --jq '.[].databaseId')
          if [ -n "$run" ]; then gh run rerun "$run" --failed; fi
