#!/usr/bin/env bash
# Usage: start.sh STATE_DIR NAME COMMAND...
# Runs COMMAND in the background until down.sh, with its output in STATE_DIR/logs/NAME.log.
set -euo pipefail
. "$(dirname "$0")/lib.sh"
init_state "${1:-}"
shift
start "$@"
