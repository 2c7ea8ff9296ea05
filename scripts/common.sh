# shellcheck shell=bash
# Paths, messages and package installation, for the other scripts to source.
set -euo pipefail
shopt -s inherit_errexit

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
MAJORS=(15 16 17 18)
# Outside the checkout: under root the servers run as nobody, who may not be able to enter it.
CACHE=${SYNCFEED_CACHE:-/var/tmp/pg_syncfeed-$(id -u)}
BUILD=$ROOT/target/extension
# The extension's own tests, less the slow ones with replicas and restores.
SERVER_SUITES=(--test feed --test operating --test adoption --test writing --test pushing --test sharing --test parents --test filters --test manual --test grammar --test chaos)
export ROOT VERSION MAJORS CACHE BUILD SERVER_SUITES

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

umask 022
mkdir -p "$CACHE"
[ -O "$CACHE" ] || die "$CACHE belongs to another user; set SYNCFEED_CACHE to a folder of yours"

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=()
    have apt-get || die "this system has no apt-get; install its equivalent of: $*"
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "installing with apt-get: ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_program PROGRAM PACKAGE
need_program() { have "$1" || need_packages "$2"; }

# Unpacks a Debian package into a folder. Installing it could upgrade, and so restart, a running server.
unpack_package() {
    local download
    say "unpacking the package $1 into $2"
    download=$(mktemp -d)
    as_root apt-get update -qq >&2
    (cd "$download" && apt-get download -qq "$1" 2>/dev/null) || die "apt-get cannot download $1"
    dpkg-deb -x "$download"/*.deb "$2"
    rm -r "$download"
}

# Prints the bin folder of a private conda-forge environment: conda_package NAME SPEC
conda_package() {
    local prefix=$CACHE/conda/$1
    if [ ! -d "$prefix/bin" ]; then
        have micromamba || die "$2 is missing; install it, or install micromamba to have it fetched from conda-forge"
        say "installing $2 from conda-forge into $prefix"
        micromamba create -q -y -p "$prefix" -c conda-forge "$2" >&2
    fi
    echo "$prefix/bin"
}

# Installing Debian's package would also start a PgBouncer service, so it is only unpacked.
need_pgbouncer() {
    export SYNCFEED_PGBOUNCER=/usr/sbin/pgbouncer
    [ ! -x "$SYNCFEED_PGBOUNCER" ] || return 0
    SYNCFEED_PGBOUNCER=$CACHE/pgbouncer/usr/sbin/pgbouncer
    need_packages libevent-dev libc-ares2
    [ -x "$SYNCFEED_PGBOUNCER" ] || unpack_package pgbouncer "$CACHE/pgbouncer"
}

# Runs cargo on every crate but those that link only inside a server: workspace_cargo COMMAND [ARGUMENT...]
workspace_cargo() { (cd "$ROOT" && cargo "$1" --workspace --exclude pg_syncfeed --exclude syncfeed-pg "${@:2}"); }

# Prints the path of the reference server: reference_server dev|release
# With SYNCFEED_NO_BUILD set, that is the one last built, as by the tests.
reference_server() {
    if [ -z "${SYNCFEED_NO_BUILD:-}" ]; then
        need_program pkg-config pkg-config
        say "building the server"
        (cd "$ROOT" && cargo build --quiet --package syncfeed-server --profile "$1")
    fi
    echo "${CARGO_TARGET_DIR:-$ROOT/target}/${1/dev/debug}/syncfeed-server"
}

# Installs what the lock file of a folder names, unless that has been done: need_node_modules FOLDER
need_node_modules() {
    need_program npm npm
    [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] || (cd "$1" && npm ci --silent --no-audit --no-fund)
}

# Runs a command that must reach only the clusters that it starts itself.
without_libpq_settings() { (unset "${!PG@}" && "$@"); }
