# Save as .github/workflows/grind.yml. Findings appear on the pull request's lines.
# Set the repository variable GRINDMARK_GIT to the address that you cloned grindmark from. The command is not on
# crates.io, so don't install it by its name alone.
name: Memcheck

on: [push, pull_request]

jobs:
  grind:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        share: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - run: cargo install --locked --git "${GRINDMARK_GIT:?set this repository variable}" cargo-grind
        env:
          GRINDMARK_GIT: ${{ vars.GRINDMARK_GIT }}
      - run: cargo grind test --workspace --partition ${{ matrix.share }}/2 --emit github --emit junit=grind.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: grind-${{ matrix.share }}
          path: grind.xml
