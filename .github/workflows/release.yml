name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  AWS_LC_SYS_PREBUILT_NASM: 1

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          - {os: ubuntu-latest, name: linux-x86_64}
          - {os: macos-latest, name: macos-arm64}
          - {os: windows-latest, name: windows-x86_64}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out wheels
      - name: Try the wheel, and pack its binary
        env:
          NAME: ${{ matrix.name }}
        run: |
          python -m pip install wheels/*.whl
          binary="$(python -c 'import shutil; print(shutil.which("engine").replace(".EXE", ".exe"), end="")')"
          test "v$("$binary" --version | cut -d ' ' -f 2)" = "$GITHUB_REF_NAME"
          python tests/installed/journey.py "$binary"
          folder="engine-$GITHUB_REF_NAME-$NAME"
          mkdir dist "$folder"
          cp "$binary" LICENSE README.md "$folder"
          tar -czf "dist/$folder.tar.gz" "$folder"
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist

  publish:
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.whl *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *
