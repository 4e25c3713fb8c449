name: Lab
description: Installs what the lab cannot install itself, and makes room for its parts
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with: {go-version: "1.27", cache: false}
    - uses: actions/setup-python@v6
      with: {python-version-file: .python-version}
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
        micromamba-binary-path: /usr/local/bin/micromamba
    - shell: bash
      run: |
        sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
        # The lab's hosts need these of the kernel, and cannot load them.
        sudo modprobe --all overlay br_netfilter nf_tables
        rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal \
          --component clippy,rustfmt --target wasm32-unknown-unknown
