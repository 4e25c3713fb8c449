#!/bin/sh
# Unpacks conda-forge packages into $OUT, without their dependencies, to run from $PART.
# usage: conda.sh PACKAGE[=VERSION]...
set -eu
micromamba create --yes --no-deps --override-channels --channel conda-forge \
    --root-prefix "$PWD/mamba" --prefix "$PWD/env" --relocate-prefix "$PART" "$@"
mv env/* "$OUT"
