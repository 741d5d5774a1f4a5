# shellcheck shell=bash
# Docker Compose accepts the file. tests/operations/compose.rs runs its nodes.
. packaging/tests/support.sh

compose=$(find "$CACHE/compose" -name docker-compose -type f -print -quit)
DLOCK_BASE=other "$compose" --file deploy/docker/compose.yaml config |
  sed '/^x-node:/,$d' >"$WORK/config"
says '^6$' grep -c 'BASE: other' "$WORK/config"
says '^6$' grep -c 'target: /data' "$WORK/config"
says '^0$' grep -c 'published' "$WORK/config"
