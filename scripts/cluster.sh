# shellcheck shell=bash
# A throwaway cluster that is removed when the sourcing script ends.
# shellcheck source=scripts/extension.sh
. "$(dirname "${BASH_SOURCE[0]}")/extension.sh"

# Postgres refuses to run as root.
as_server() {
    if [ "$(id -u)" = 0 ]; then
        (cd / && setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@")
    else
        "$@"
    fi
}

stop_cluster() {
    [ ! -e "$CLUSTER/data/postmaster.pid" ] || as_server pg_ctl -s -D "$CLUSTER/data" -m immediate stop
    rm -rf "$CLUSTER"
}

# Starts it on a private socket, and points libpq's environment at it: start_cluster [SETTING=VALUE...]
start_cluster() {
    local bindir
    bindir=$(stage "${PG:-}")
    start_cluster_of "$bindir" "$@"
}

start_cluster_of() {
    local bindir=$1
    shift
    unset "${!PG@}" RUST_BACKTRACE
    CLUSTER=$(mktemp -d /tmp/pg_syncfeed.XXXXXX)
    export PATH=$bindir:$PATH PGHOST=$CLUSTER PGUSER=postgres PGDATABASE=postgres
    trap stop_cluster EXIT
    [ "$(id -u)" != 0 ] || chown nobody "$CLUSTER"
    as_server initdb -D "$CLUSTER/data" -U postgres -A trust -E UTF8 --locale=C --no-sync >/dev/null
    printf '%s\n' "listen_addresses=''" "unix_socket_directories='$CLUSTER'" "$@" >>"$CLUSTER/data/postgresql.conf"
    as_server pg_ctl -s -D "$CLUSTER/data" -l "$CLUSTER/log" start
}
