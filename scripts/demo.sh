#!/usr/bin/env bash
# Sets up what it needs, and runs `deepspeech2 demo`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh"
exec "$root/.venv/bin/deepspeech2" demo "$@"
