# A gate for each pull request of a QUIC server. Copy it to .github/workflows/, and fill in the
# three lines that say CHANGE. docs/gate.md shows gate.toml, which names old/ and new/.
name: quiclab gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install --yes git ca-certificates python3 zstd
      - uses: actions/checkout@v4
        with: {path: new}
      - uses: actions/checkout@v4
        with: {path: old, ref: "${{ github.base_ref }}"}
      - uses: actions/checkout@v4
        with: {path: quiclab, repository: OWNER/quiclab}  # CHANGE to your copy of quiclab
      - id: kernel
        run: quiclab/setup.sh paths | sed -n 's/^kernel\t/folder=/p' >>"$GITHUB_OUTPUT"
      - run: quiclab/setup.sh python
      # The folder's name has a digest of the kernel's recipe.
      - uses: actions/cache/restore@v4
        id: cache
        with: {path: "${{ steps.kernel.outputs.folder }}", key: "${{ steps.kernel.outputs.folder }}"}
      - run: quiclab/setup.sh gate
      - uses: actions/cache/save@v4
        if: steps.cache.outputs.cache-hit != 'true'
        with: {path: "${{ steps.kernel.outputs.folder }}", key: "${{ steps.kernel.outputs.folder }}"}
      - run: make -C old  # CHANGE to your build
      - run: make -C new  # CHANGE likewise
      - run: cp new/gate.toml . && quiclab gate gate.toml --base old --new new --out gate
      - if: always()
        run: cat gate/gate.md >>"$GITHUB_STEP_SUMMARY"
