#!/usr/bin/env bash
# Installs the checkout into .venv, unless that is up to date. Usage: scripts/setup.sh [EXTRAS]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
extras=${1:-}

fail() { echo "error: $*" >&2; exit 2; }
supported() { "$1" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null; }

find_python() {
  if [[ -n ${PYTHON:-} ]]; then
    supported "$PYTHON" || fail "deepspeech2 needs Python 3.10 to 3.12, and PYTHON=$PYTHON is $("$PYTHON" -V 2>&1)."
    return
  fi
  for PYTHON in python3 python3.12 python3.11 python3.10; do supported "$PYTHON" && return; done
  fail "deepspeech2 needs Python 3.10 to 3.12, and python3 is $(python3 -V 2>&1). Install one, or set PYTHON."
}

sources=$({ cat setup.py ./*/native/*.{cpp,h}; echo "${DEEPSPEECH2_PADDLE:-cpu} $PWD"; } | cksum)
stamp=.venv/.installed-${extras:-base}
[[ -f $stamp && $(<"$stamp") == "$sources" ]] && exit 0

find_python
compiler=${CXX:-c++}
command -v "${compiler%% *}" >/dev/null ||
  fail "deepspeech2 needs a C++ compiler, and $compiler was not found. Install one (apt install g++), or set CXX."
"$PYTHON" -c 'import ensurepip, os, sysconfig; assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' \
  2>/dev/null || fail "$PYTHON lacks its headers or venv. Install them (apt install python3-dev python3-venv)."

echo "Installing into .venv. The first time takes a few minutes, since KenLM and the kernels are compiled." >&2
[[ -x .venv/bin/python ]] || "$PYTHON" -m venv .venv
if ! .venv/bin/python -m pip install --editable ".${extras:+[$extras]}" >.venv/install.log 2>&1; then
  tail -n 30 .venv/install.log >&2
  fail "the installation failed. The whole log is in .venv/install.log."
fi
echo "$sources" | tee .venv/.installed-base >"$stamp"
