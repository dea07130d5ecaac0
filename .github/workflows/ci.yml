name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: taiki-e/install-action@nextest
      - run: rustup component add clippy rustfmt rust-src
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: PATH=$(dirname "$MAMBA_EXE"):$PATH bash .ci/run
