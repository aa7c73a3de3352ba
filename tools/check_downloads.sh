#!/usr/bin/env bash
# Do what a reader of the site does. On the newest Python, install the zip with its README's one
# command and run every chapter. Then run one chapter as in Colab. Usage: check_downloads.sh [SITE]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
site=$(cd "${1:-$root/_build/html}" && pwd)
bin=$root/${VENV:-.venv}/bin
source "$root/tools/pythons.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

BUILT_SITE=$site "$bin/python" -m pytest --quiet "$root/tools/test_built_downloads.py"
unset PYTHONPATH
export OPENBLAS_NUM_THREADS=1

python=$(find_python "$newest")
"$python" -m zipfile --extract "$site/downloads/notebooks.zip" "$scratch"
"$python" -m venv "$scratch/newest"
(
  PATH="$scratch/newest/bin:$PATH"
  cd "$scratch/notebooks"
  # A reader has no pins, so a new release that breaks a chapter fails this check, as it should.
  read -r -a install < <(grep '^python -m pip install' README.md)
  PIP_QUIET=1 "${install[@]}"
  "$scratch/newest/bin/jupyter-lab" --version > /dev/null
  if python -m pip show --quiet jupyter-book 2> /dev/null; then
    echo "The notebooks should not need Jupyter Book." >&2
    exit 1
  fi
  python -m pip freeze | grep -E '^(matplotlib|mpmath|numpy|pandas|scipy|sympy)=='
  printf '%s\n' ./*.ipynb | xargs -n 1 -P "${JOBS:-2}" \
    jupyter nbconvert --log-level WARN --to notebook --execute --inplace
)
echo "On Python $newest, the zip installs with one command, and every chapter runs."

python=$(find_python "$colab")
"$python" -m venv "$scratch/colab"
"$bin/uv" pip install --quiet --compile-bytecode --python "$scratch/colab/bin/python" \
  --requirement "$root/tools/colab.txt"
# Chapter 14 needs pandas and the data in the wheel, and has no other file beside it here.
mkdir "$scratch/alone"
cd "$scratch/alone"
cp "$site"/downloads/*.whl .
"$scratch/colab/bin/python" "$root/tools/run_as_in_colab.py" "$site"/_sources/book/part4/14-*.ipynb
echo "With Colab's packages, the install line upgrades nothing, and chapter 14 runs."
