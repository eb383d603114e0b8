# shellcheck shell=bash
# Shared by the scripts. Sourcing this file moves to the top of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

export PGBRAID_PG_BIN=${PGBRAID_PG_BIN:-/usr/lib/postgresql/15/bin}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

heading() {
  printf '\n== %s\n' "$*"
}

# Prints the comment at the top of the running script.
usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "scripts/${0##*/}"
}

# configure DIRECTORY [CMAKE_OPTION...]
# Each target is one translation unit, which is several times quicker to compile from cold.
configure() {
  local directory=$1 options=()
  shift
  [[ -e $directory/CMakeCache.txt ]] || options+=(-G Ninja)
  cmake -S . -B "$directory" --log-level=WARNING "${options[@]}" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache || true)" "$@" >/dev/null
}

# build DIRECTORY [TARGET...]
build() {
  local directory=$1
  shift
  cmake --build "$directory" --parallel "$(nproc)" --target "${@:-all}"
}
