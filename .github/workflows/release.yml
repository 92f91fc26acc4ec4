# Builds the wheel and the binary for each platform, and keeps them as the run's artifacts.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the binary
        run: cargo install --locked --path . --root dist --no-track
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --manifest-path python/Cargo.toml --out dist
          manylinux: "2_28"
          rust-toolchain: "1.95"
      - name: Check that both write the same model
        run: |
          pip install dist/*.whl
          job=(compress examples/fashion/model.onnx --data examples/fashion/images.npz --sparsity 0.3)
          dist/bin/regraft "${job[@]}" -o binary.onnx
          python -m regraft "${job[@]}" -o wheel.onnx
          cmp binary.onnx wheel.onnx
      - uses: actions/upload-artifact@v4
        with:
          name: regraft-${{ runner.os }}-${{ runner.arch }}
          path: dist
