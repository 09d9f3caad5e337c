# A tag such as v1.2.3 makes a draft release with every package. Nothing is uploaded to a registry.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        # Each runner builds for its own processor, because scripts/package runs the binary.
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      CARGO_BUILD_TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/tickoff
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$CARGO_BUILD_TARGET"
      - name: Prepare a static build
        if: runner.os == 'Linux'
        # build.rs explains the fixed address.
        run: |
          scripts/need musl-gcc:musl-tools
          echo "CC_${CARGO_BUILD_TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
          echo 'RUSTFLAGS=-C relocation-model=static' >>"$GITHUB_ENV"
      - run: cargo build --release --locked
      - name: Verify that the tag matches the version
        run: test "$("$BINARY" --version)" = "tickoff ${GITHUB_REF_NAME#v}"
      - run: '"$BINARY" demo'
      - run: for kind in archive npm wheel; do scripts/package "$kind" "$BINARY" dist; done
      - name: Test the packages, and the binary on Alpine and CentOS 7
        if: runner.os == 'Linux'
        run: |
          scripts/package deb "$BINARY" dist
          scripts/test-install "$BINARY"
          docker run --rm --volume "$PWD/$BINARY:/bin/tickoff" alpine:3 sh -c 'apk add git && tickoff demo'
          docker run --rm --volume "$PWD/$BINARY:/bin/tickoff" centos:7 tickoff --version
      - name: Keep one copy of the npm wrapper
        if: strategy.job-index != 0
        run: rm "dist/tickoff-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: |
          url=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME
          scripts/package installer "$url" dist
          scripts/package homebrew "$url" dist
      - run: cd dist && sha256sum install.sh tickoff* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
