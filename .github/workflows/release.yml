# Publishing the release v1.2.3 moves the tag v1 to it.
name: release
on:
  release:
    types: [released]
permissions: {}
jobs:
  move-tag:
    if: startsWith(github.ref_name, 'v1.')
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          refs="repos/$GITHUB_REPOSITORY/git/refs"
          gh api --method PATCH "$refs/tags/v1" -f sha="$GITHUB_SHA" -F force=true ||
            gh api "$refs" -f ref=refs/tags/v1 -f sha="$GITHUB_SHA"
