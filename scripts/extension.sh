# shellcheck shell=bash
# Builds the extension and lays out its files.
# shellcheck source=scripts/postgres.sh
. "$(dirname "${BASH_SOURCE[0]}")/postgres.sh"

# Runs cargo on the extension: extension_cargo PRIVATE_PG_CONFIG COMMAND [ARGUMENT...]
extension_cargo() {
    local pg_config=$1 command=$2
    shift 2
    have cargo || die "Rust is missing; see https://rustup.rs"
    if have apt-get; then
        need_packages gcc libc6-dev libclang-dev libicu-dev libkrb5-dev libssl-dev
    else
        have cc || die "a C compiler and libclang are needed to build"
    fi
    # conda-forge's 18 includes this header, which glibc no longer has.
    mkdir -p "$CACHE/include"
    [ -e "$CACHE/include/xlocale.h" ] || echo '#include <locale.h>' >"$CACHE/include/xlocale.h"
    (cd "$ROOT" && C_INCLUDE_PATH=$CACHE/include${C_INCLUDE_PATH:+:$C_INCLUDE_PATH} PGRX_PG_CONFIG_PATH=$pg_config cargo "$command" --release --target-dir target/extension \
        --package pg_syncfeed --no-default-features --features "pg$(major_of "$pg_config"),pgrx/no-schema-generation" "$@" >&2)
}

install_script() { cat "$ROOT"/sql/[0-9]*.sql; }

# Copies the last build into place: copy_extension PKGLIBDIR SHAREDIR
copy_extension() {
    mkdir -p "$1" "$2/extension"
    # A new file, then a rename: running servers have the old one mapped.
    install -m 755 "$ROOT/target/extension/release/libpg_syncfeed.so" "$1/pg_syncfeed.so.new"
    mv "$1/pg_syncfeed.so.new" "$1/pg_syncfeed.so"
    sed "s/@CARGO_VERSION@/$VERSION/" "$ROOT/pg_syncfeed.control" >"$2/extension/pg_syncfeed.control"
    install_script >"$2/extension/pg_syncfeed--$VERSION.sql"
    find "$ROOT/sql" -name 'pg_syncfeed--*--*.sql' -exec cp {} "$2/extension" \;
}

# Prints the bin folder of a private Postgres that has the extension: stage MAJOR [CARGO_ARGUMENT...]
# MAJOR may be empty. With SYNCFEED_NO_BUILD set, the copy keeps the extension that it has.
stage() {
    local pg_config
    pg_config=$(find_pg_config "$1")
    pg_config=$(private_copy "$pg_config")
    shift
    if [ -z "${SYNCFEED_NO_BUILD:-}" ]; then
        say "building pg_syncfeed for Postgres $(major_of "$pg_config"), into $("$pg_config" --pkglibdir)"
        extension_cargo "$pg_config" build --quiet "$@"
        copy_extension "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)"
    fi
    dirname "$pg_config"
}
