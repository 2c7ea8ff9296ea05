# shellcheck shell=bash
# Builds the last release from the history, for the update tests and the benchmark.
# shellcheck source=scripts/extension.sh
. "$(dirname "${BASH_SOURCE[0]}")/extension.sh"

LAST_RELEASE=0.1.0
LAST_RELEASE_COMMIT=ec30ebc8c70cfabace25225f153624ccd587865e

# install_last_release PG_CONFIG_TO_BUILD_WITH PG_CONFIG_TO_INSTALL_INTO
install_last_release() (
    local scripts
    git -C "$ROOT" cat-file -e "$LAST_RELEASE_COMMIT" 2>/dev/null ||
        die "release $LAST_RELEASE is built from commit $LAST_RELEASE_COMMIT, which this checkout lacks;" \
            "if it is a shallow clone, run: git fetch --unshallow"
    say "building release $LAST_RELEASE for Postgres $(major_of "$1")"
    sources=$(mktemp -d)
    trap 'rm -r "$sources"' EXIT
    git -C "$ROOT" archive "$LAST_RELEASE_COMMIT" | tar -x -C "$sources"
    cd "$sources" || exit
    # It shares this checkout's compiled dependencies, and cargo would take a library left there for the checkout's.
    with_pgrx "$1" cargo rustc --quiet --locked --release --lib --no-default-features --features "pg$(major_of "$1")" \
        -- --emit "link=$sources/pg_syncfeed.so"

    cargo install --quiet --debug --locked --path examples/mirror --target-dir "$sources/target" --root "$sources"
    install -m 755 bin/syncfeed-mirror "$("$2" --bindir)"

    scripts=$("$2" --sharedir)/extension
    cat sql/[0-9]*.sql >"$scripts/pg_syncfeed--$LAST_RELEASE.sql"
    install -m 755 pg_syncfeed.so "$("$2" --pkglibdir)"
    sed "s/@CARGO_VERSION@/$LAST_RELEASE/" pg_syncfeed.control >"$scripts/pg_syncfeed.control"
)

# Prints the bin folder of a private Postgres that has the last release and its mirror, and builds them only once:
# stage_last_release MAJOR
stage_last_release() {
    local original usual copy
    original=$(find_pg_config "$1")
    usual=$(private_copy "$original")
    copy=$(private_copy "$original" "$LAST_RELEASE")
    [[ -e $("$copy" --sharedir)/extension/pg_syncfeed.control && -e ${copy%/*}/syncfeed-mirror ]] ||
        install_last_release "$usual" "$copy"
    dirname "$copy"
}
