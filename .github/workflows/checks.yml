name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, sessions: lint types tests packaging floors }
          - { os: ubuntu-latest, sessions: lowest }
          - { os: macos-latest, sessions: core }
          - { os: windows-latest, sessions: core }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      # `lowest` makes an environment of its own, and the disk has no room for two copies of torch.
      - if: matrix.sessions == 'lowest'
        run: pip install nox uv
      - if: matrix.sessions != 'lowest'
        run: pip install -e ".[dev]"
      - run: nox -s ${{ matrix.sessions }}
