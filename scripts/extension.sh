# shellcheck shell=bash
# Builds the extension and lays out its files.
# shellcheck source=scripts/postgres.sh
. "$(dirname "${BASH_SOURCE[0]}")/postgres.sh"

# Runs a command that builds pgrx for this Postgres: with_pgrx PRIVATE_PG_CONFIG COMMAND...
#
# All majors share one build folder. Cargo keeps each major's pgrx apart there, and builds bindgen once.
with_pgrx() {
    have cargo || die "Rust is missing; see https://rustup.rs"
    if have apt-get; then
        need_packages gcc libc6-dev libclang-dev libicu-dev libkrb5-dev libssl-dev
    else
        have cc || die "a C compiler and libclang are needed to build"
    fi
    # conda-forge's 18 includes this header, which glibc no longer has.
    mkdir -p "$CACHE/include"
    [ -e "$CACHE/include/xlocale.h" ] || echo '#include <locale.h>' >"$CACHE/include/xlocale.h"
    C_INCLUDE_PATH=$CACHE/include${C_INCLUDE_PATH:+:$C_INCLUDE_PATH} CARGO_TARGET_DIR=$BUILD PGRX_PG_CONFIG_PATH=$1 "${@:2}"
}

# Runs cargo on the release build: extension_cargo PRIVATE_PG_CONFIG COMMAND [ARGUMENT...]
#
# Only cargo-pgrx reads the copy of sql/ in the library. Without it, a change there needs no new build.
extension_cargo() {
    (cd "$ROOT" && with_pgrx "$1" cargo "$2" --release --package pg_syncfeed --no-default-features \
        --features "pg$(major_of "$1"),pgrx/no-schema-generation" "${@:3}" >&2)
}

# The same on the debug build. Its features are those of `cargo pgrx test`, so the two share one build of pgrx.
debug_cargo() {
    (cd "$ROOT" && with_pgrx "$1" cargo "$2" --package pg_syncfeed --no-default-features \
        --features "pg$(major_of "$1"),pg_test" "${@:3}" >&2)
}

install_script() { cat "$ROOT"/sql/[0-9]*.sql; }

# Copies the last build into place: copy_extension PKGLIBDIR SHAREDIR [PROFILE]
copy_extension() {
    mkdir -p "$1" "$2/extension"
    # A new file, then a rename: running servers have the old one mapped.
    install -m 755 "$BUILD/${3:-release}/libpg_syncfeed.so" "$1/pg_syncfeed.so.new"
    mv "$1/pg_syncfeed.so.new" "$1/pg_syncfeed.so"
    sed "s/@CARGO_VERSION@/$VERSION/" "$ROOT/pg_syncfeed.control" >"$2/extension/pg_syncfeed.control"
    install_script >"$2/extension/pg_syncfeed--$VERSION.sql"
    find "$ROOT/sql" -name 'pg_syncfeed--*--*.sql' -exec cp {} "$2/extension" \;
}

# remove_extension PRIVATE_PG_CONFIG
remove_extension() { rm -f "$("$1" --pkglibdir)/pg_syncfeed.so" "$("$1" --sharedir)"/extension/pg_syncfeed[.-]*; }

# Prints the bin folder of a private Postgres that has the extension: stage MAJOR
# MAJOR may be empty. With SYNCFEED_DEBUG set, the build is not optimized. With SYNCFEED_NO_BUILD set,
# the copy keeps the extension that it has.
stage() {
    local pg_config profile=${SYNCFEED_DEBUG:+debug}
    pg_config=$(find_pg_config "$1")
    pg_config=$(private_copy "$pg_config" "$profile")
    if [ -z "${SYNCFEED_NO_BUILD:-}" ]; then
        say "building pg_syncfeed for Postgres $(major_of "$pg_config"), into $("$pg_config" --pkglibdir)"
        if [ "$profile" = debug ]; then debug_cargo "$pg_config" build --quiet; else extension_cargo "$pg_config" build --quiet; fi
        copy_extension "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)" "$profile"
    fi
    dirname "$pg_config"
}
