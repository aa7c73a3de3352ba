# shellcheck shell=bash disable=SC2034
# The Pythons that the checks use, and how to get one. Other scripts source this file.
oldest=3.11
colab=3.13
newest=3.15

# Print the path of Python $1. It comes from PATH, or else micromamba installs it in .pythons/.
find_python() {
  local prefix candidate
  prefix=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.pythons/$1
  for candidate in "python$1" "$prefix/bin/python$1"; do
    # Being on PATH is not enough: pyenv's shim may not run, and Debian's Python may lack pip.
    "$candidate" -c 'import ensurepip, sys; print(sys.executable)' 2> /dev/null && return
  done
  if ! command -v micromamba > /dev/null; then
    echo "This check needs python$1, or micromamba to install it, on PATH." >&2
    return 1
  fi
  micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "python=$1" >&2 || return
  echo "$prefix/bin/python$1"
}
