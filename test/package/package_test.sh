#!/usr/bin/env bash
# Builds the library from a copy of the sources, as a user does, and then a program outside it.
# Usage: package_test.sh installed|fetched [PREFIX OF EIGEN 5]
#   installed: by the commands of docs/package.md.
#   fetched: from a git URL, by clang, as a shared library without CUDA, which is then installed too.
set -euo pipefail

for program in clang++ git make pkg-config; do
  command -v "$program" >/dev/null || { echo "Skipped: $program is missing" && exit 77; }
done

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
eigen5=${2:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir leangrad
cp -r "$root"/{CMakeLists.txt,cmake,examples,include,src} leangrad
cp "$root"/test/package/{CMakeLists.txt,app.cpp} .

build_and_run() {
  cmake -S . -B "$@"
  cmake --build "$1" -j2
  "$1/app"
}

# The package is moved after it is installed, so it cannot depend on its prefix.
use_installed() {
  mv "$1" prefix
  if grep -rE '[ ";:]/(usr|lib|opt|tmp)/' prefix/lib*/{cmake,pkgconfig}; then
    echo "The package holds a path of this machine" && exit 1
  fi
  build_and_run found -DCMAKE_PREFIX_PATH="$PWD/prefix"

  PKG_CONFIG_PATH=$(find "$PWD/prefix" -name pkgconfig)
  export PKG_CONFIG_PATH
  read -ra flags < <(pkg-config --cflags --libs leangrad)
  clang++ -march=native app.cpp "${flags[@]}" -o app
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir leangrad) ./app
}

if [[ $1 == installed ]]; then
  # shellcheck disable=SC2016 # The backticks are Markdown's.
  commands=$(sed -n '/^```sh/,/^```$/{/^```$/q;/^```/!p}' "$root/docs/package.md")
  (cd leangrad && bash -ec "${commands// && /$'\n'}")
  use_installed leangrad/PREFIX
  [[ -z $eigen5 ]] ||
    build_and_run eigen5 -DEIGEN_VERSION=5 -DCMAKE_PREFIX_PATH="$PWD/prefix;$eigen5"
  cmake -S . -B added -DFOLDER="$PWD/leangrad"
else
  git -C leangrad init --quiet --initial-branch=main
  git -C leangrad add .
  git -C leangrad -c user.name=test -c user.email=test@example.org commit --quiet -m Snapshot
  build_and_run fetched -DGIT_URL="file://$PWD/leangrad" -DCMAKE_CXX_COMPILER=clang++ \
    -DCMAKE_PREFIX_PATH="$eigen5" -DBUILD_SHARED_LIBS=ON -DCMAKE_CXX_VISIBILITY_PRESET=hidden \
    -DLEANGRAD_WIDE_KERNELS=OFF -DLEANGRAD_CUDA=OFF -DLEANGRAD_INSTALL=ON
  cmake --install fetched --prefix "$PWD/first"
  use_installed first
fi
