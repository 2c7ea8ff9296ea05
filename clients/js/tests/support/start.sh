# shellcheck shell=bash
# Builds the client, and starts a cluster with the database that each test and the benchmark copy.
# shellcheck source=scripts/cluster.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../../../scripts/cluster.sh"

have chromium || need_packages chromium fonts-dejavu-core
cd "$ROOT/clients/js" || exit
need_node_modules .
npm run --silent build

start_cluster fsync=off
createdb application
cat "$ROOT"/examples/server/{schema,seed,channels,seed-channels}.sql tests/support/schema.sql |
    psql -Xq -v ON_ERROR_STOP=1 -d application
