name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    name: Lint and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # The update tests build the last release from its commit.
          fetch-depth: 0
      - name: Install micromamba, which fetches actionlint
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  full:
    name: Every major, cargo-pgrx and the packages
    needs: quick
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install micromamba, which fetches the other majors
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make test-all

  package:
    name: Tests and package for Postgres ${{ matrix.pg }}
    needs: quick
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        pg: [15, 16, 17, 18]
    env:
      PG: ${{ matrix.pg }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install Postgres
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          sudo apt-get install -y "postgresql-$PG" "postgresql-server-dev-$PG"
      - run: make test
      - run: scripts/package "$PG"
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ matrix.pg }}
          path: target/package
