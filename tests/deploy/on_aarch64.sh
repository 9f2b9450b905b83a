#!/usr/bin/env bash
# on_aarch64.sh [PYTEST ARGUMENTS...] runs tests on a Pi's instruction set under qemu, with the pinned versions.
# SUITE is bookworm (Python 3.11) or trixie (3.13). It shows that results are right there, and nothing about speed.
# MACHINES is the folder that keeps the built system, by default build/.
set -euo pipefail
cd "$(dirname "$0")/../.."
suite=${SUITE:-bookworm}
machine=${MACHINES:-$PWD/build}/aarch64-$suite
recipe=../shared/recipes/qemu-aarch64.sh
[[ -f $recipe ]] || { echo "skipped: $recipe is absent"; exit; }

mapfile -t oracles < <(python3 -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["test"], sep="\n")')
packages=$(cat deploy/constraints.txt; echo "${oracles[*]}")

if [[ $(cat "$machine/packages.txt" 2>/dev/null) != "$packages" ]]; then
  rm -rf "$machine"
  version=$([[ $suite == trixie ]] && echo 3.13 || echo 3.11)
  # pip reads yourdfpy's optional mesh libraries as this machine's, finds no aarch64 wheels, and falls back on a trimesh
  # too old for NumPy 2. So what yourdfpy really needs is named in its place.
  tests/deploy/wheelhouse.sh "$machine/wheels" "$version" aarch64 "${oracles[@]/#yourdfpy*/trimesh}" lxml six
  "${PYTHON:-python3}" -m pip --quiet download --dest "$machine/wheels" --no-deps yourdfpy
  bash $recipe "$machine" "$suite" --no-deps "$machine"/wheels/*.whl
  echo "$packages" >"$machine/packages.txt"
fi
# With Debian's binutils-aarch64-linux-gnu, kernels are linked as on a Pi. Without it, LLVM loads them.
linker=/usr/aarch64-linux-gnu/bin/ld
[[ ! -x $linker ]] || { mkdir -p "$machine/bin"; ln -sf $linker "$machine/bin"; PATH=$machine/bin:$PATH; }
PYTHONPATH=$PWD/firmware_py ELASTIQ_CACHE_DIR=$machine/cache OPENBLAS_NUM_THREADS=1 exec "$machine/python" -m pytest "$@"
