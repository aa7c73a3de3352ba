#!/usr/bin/env bash
# Install the package as a reader would, outside the checkout, and build the book from its copy.
# The wheel is built from the working tree, and the git URL gives the last commit.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/${VENV:-.venv}/bin

# From a shallow clone, pip's partial clone starts git processes without end.
if [ "$(git -C "$root" rev-parse --is-shallow-repository)" != false ]; then
  echo "This check needs a git clone with its full history. Run: git fetch --unshallow" >&2
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$bin/uv" build --quiet --wheel --out-dir dist "$root"
grep -v '^-e' "$root/requirements.txt" > pins.txt

"$bin/python" -m venv from-git
from-git/bin/python -m pip install --quiet --constraint pins.txt "git+file://$root"
from-git/bin/python -m bayesasym copy copied-from-git

"$bin/python" -m venv from-wheel
"$bin/uv" pip install --quiet --compile-bytecode --python from-wheel/bin/python \
  --constraint pins.txt "$(echo dist/*.whl)[book]"
from-wheel/bin/python -m bayesasym copy copied-from-wheel

diff --recursive --brief copied-from-git copied-from-wheel
PATH="$scratch/from-wheel/bin:$PATH" jupyter-book build --quiet --warningiserror copied-from-wheel
test -s copied-from-wheel/_build/html/book/part4/14-your-own-problem.html
echo "The wheel and the git URL give the same book, and it builds."
