#!/usr/bin/env bash
# wheelhouse.sh FOLDER PYTHON_VERSION ARCH [REQUIREMENT...] fetches every pinned version as a wheel for Debian on that
# machine. It fails if one would need a compiler there.
set -euo pipefail
folder=$1 version=$2 arch=$3
pins=$(dirname "$0")/../../deploy/constraints.txt
pip=("${PYTHON:-python3}" -m pip --quiet --quiet --disable-pip-version-check)

platforms=(--platform "manylinux2014_$arch")
for glibc in $(seq 17 36); do platforms+=(--platform "manylinux_2_${glibc}_$arch"); done

# This one is pure Python, but is published only as source.
"${pip[@]}" wheel --wheel-dir "$folder" --no-deps --constraint "$pins" adafruit-extended-bus
"${pip[@]}" download --dest "$folder" --find-links "$folder" --only-binary=:all: --python-version "$version" \
  "${platforms[@]}" --requirement "$pins" "${@:4}"
