name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    name: ${{ matrix.job }}
    runs-on: ubuntu-latest
    # `./dev` installs what it needs on Debian 12.
    container: debian:12
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        job: [test, wheel, core-gcc]
    env:
      CCACHE_DIR: /var/cache/ccache
      CCACHE_MAXSIZE: 1G
      DEBIAN_FRONTEND: noninteractive
    steps:
      - name: Install git
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ${{ env.CCACHE_DIR }}
          key: ccache-${{ matrix.job }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.job }}-

      - name: Run every test and the linters
        if: matrix.job == 'test'
        run: .ci/run

      - name: Build the wheel
        if: matrix.job == 'wheel'
        run: ./dev wheel
      - uses: actions/upload-artifact@v4
        if: matrix.job == 'wheel'
        with:
          name: wheel
          path: build/dist/qfuse-*manylinux*.whl
          if-no-files-found: error

      - name: Build and test the core with g++
        if: matrix.job == 'core-gcc'
        run: |
          apt-get install -y -qq --no-install-recommends g++ cmake ninja-build ccache python3 \
            zlib1g-dev libzstd-dev libeigen3-dev libgtest-dev libgmock-dev \
            libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools
          cmake --preset core -DCMAKE_C_COMPILER=gcc -DCMAKE_CXX_COMPILER=g++ \
            -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DQFUSE_PRECOMPILE_HEADERS=OFF
          ninja -C build-core -j "$(nproc)" all check-qfuse

  wheel-demo:
    name: the wheel's demo, without MLIR or protobuf
    needs: build
    runs-on: ubuntu-latest
    # The wheel is for the Python version of Debian 12.
    container: python:3.11-slim
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - run: pip install dist/*.whl && python examples/demo.py demo
