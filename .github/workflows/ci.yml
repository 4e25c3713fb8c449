name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: ./.github/actions/lab
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  scenario:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        name: [clusterclass, ha, inplace, install, k3s, maintain, remediate, takeover, upgrade]
    env:
      SCENARIO: ${{ matrix.name }}
      KEYWAY_LAB_LOGS: /tmp/lab-logs
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: ./.github/actions/lab
      - name: Fetch the real k3s
        if: matrix.name == 'k3s'
        run: |
          fetch() {
            mkdir "$RUNNER_TEMP/$1"
            cd "$RUNNER_TEMP/$1"
            curl --fail --location --silent --show-error --remote-name-all \
              "https://github.com/k3s-io/k3s/releases/download/$2/{k3s,sha256sum-amd64.txt}"
            sha256sum --check --ignore-missing sha256sum-amd64.txt
            chmod +x k3s
            echo "$1=$PWD/k3s" >>"$GITHUB_ENV"
          }
          fetch KEYWAY_K3S v1.34.3%2Bk3s1
          fetch KEYWAY_K3S_PREVIOUS v1.33.4%2Bk3s1
      - name: Build the release that is to be installed
        if: matrix.name == 'install'
        run: |
          cargo xtask dist
          echo "KEYWAY_DIST=$PWD/target/dist" >>"$GITHUB_ENV"
      - run: sudo --preserve-env env "PATH=$PATH" cargo xtask e2e "$SCENARIO"
      - if: failure()
        run: sudo tar --create --gzip --file lab-logs.tar.gz -C "$KEYWAY_LAB_LOGS" .
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.name }}
          path: lab-logs.tar.gz

  program:
    if: github.ref_type == 'tag'
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask dist
      - name: See that it runs, and is the version of the tag
        run: test "$(target/release/keyway --version)" = "keyway ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: program-${{ matrix.runner }}
          path: target/release/keyway

  release:
    needs: [checks, scenario, program]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/download-artifact@v4
        with:
          pattern: program-*
      - name: Pack
        run: |
          cargo xtask dist --image "ghcr.io/${GITHUB_REPOSITORY,,}" \
            --binary program-ubuntu-24.04/keyway --binary program-ubuntu-24.04-arm/keyway
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:target/dist/assets/keyway-$GITHUB_REF_NAME-image.tar" \
            "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/assets/*
