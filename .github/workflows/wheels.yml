name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Test the crate
        run: cargo test --locked
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist
      - name: Test the wheel
        run: |
          wheels=(dist/*.whl)
          python -m pip install "${wheels[0]}[test]"
          python -m pytest
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  free-threaded:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14t"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          args: --release --out dist --interpreter python3.14t
      - name: Test the wheel, apart from the files that need polars, which has no such build
        run: |
          wheels=(dist/*.whl)
          python - > requirements.txt <<'END'
          import tomllib
          with open("pyproject.toml", "rb") as file:
              extras = tomllib.load(file)["project"]["optional-dependencies"]
          print(*set(extras["test"]) - {"polars"}, sep="\n")
          END
          python -m pip install "${wheels[0]}" --requirement requirements.txt
          mapfile -t files < <(grep --files-without-match "import polars" tests/test_*.py)
          python -m pytest "${files[@]}"
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-free-threaded
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Install it, and run the main example
        run: |
          python -m pip install dist/*.tar.gz
          python examples/digits.py
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist
