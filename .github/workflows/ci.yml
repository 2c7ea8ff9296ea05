name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Postgres ${{ matrix.pg }}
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
      - name: Install Postgres
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          sudo apt-get install -y "postgresql-$PG" "postgresql-server-dev-$PG"
      - name: Install micromamba, which fetches actionlint
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make lint
      - run: make test
      - run: scripts/package "$PG"
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ matrix.pg }}
          path: target/package
