name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    name: ${{ matrix.part }}
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        part: [lint, test, newest_valgrind, newest_valgrind_slow, lint_fixtures, other_builds, cross, packages]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: taiki-e/install-action@nextest
      - run: rustup component add clippy rustfmt rust-src
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.part }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/grindmark
          key: tools-${{ matrix.part }}-${{ hashFiles('.ci/run', 'scripts/*') }}
      - run: PATH=$(dirname "$MAMBA_EXE"):$PATH bash .ci/run ${{ matrix.part }}
