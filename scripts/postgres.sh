# shellcheck shell=bash
# Finds a Postgres, and makes a private copy of it that the extension can be installed into.
# shellcheck source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

major_of() { "$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'; }

# Prints the pg_config of the given major; with none, the one in PG_CONFIG or on the PATH.
find_pg_config() {
    local major=${1:-} found=${PG_CONFIG:-}
    if [ -n "$found" ]; then
        have "$found" || die "PG_CONFIG is $found, which is not a program"
    elif have pg_config && [ -x "$(pg_config --bindir)/postgres" ]; then
        found=pg_config
    fi
    if [ -n "$found" ] && [ "${major:-$(major_of "$found")}" = "$(major_of "$found")" ]; then
        echo "$("$found" --bindir)/pg_config"
    elif [ -z "$major" ]; then
        compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || need_packages postgresql
        echo "$(dirname "$(printf '%s\n' /usr/lib/postgresql/*/bin/postgres | sort -V | tail -n 1)")/pg_config"
    elif [ -x "/usr/lib/postgresql/$major/bin/postgres" ]; then
        echo "/usr/lib/postgresql/$major/bin/pg_config"
    else
        found=$(conda_package "pg$major" "postgresql=$major")
        echo "$found/pg_config"
    fi
}

# Prints the pg_config of a private copy of an installation. Postgres finds its files relative to
# its real binary, so the programs are copied and the rest is linked. conda-forge's builds
# cannot move, and their copies go on using the original's library and share folders.
private_copy() {
    local pg_config=$1 major bindir prefix folder
    major=$(major_of "$pg_config")
    [[ " ${MAJORS[*]} " == *" $major "* ]] || die "Postgres $major is not supported; use one of ${MAJORS[*]}"
    bindir=$("$pg_config" --bindir)
    # One copy for each build folder, because pgrx is built again when the path of pg_config changes.
    prefix=$CACHE/pg$major-$({ realpath -m "$ROOT/target/extension"; ls -lL "$bindir/pg_config"; } | cksum | cut -d' ' -f1)
    if [ ! -e "$prefix/complete" ]; then
        rm -rf "$prefix"
        mkdir -p "$prefix$bindir"
        cp -RL "$bindir/." "$prefix$bindir"
        for folder in "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)"; do
            mkdir -p "$prefix$folder"
            cp -Rsn "$folder/." "$prefix$folder"
        done
        find "$prefix" -type l -name 'pg_syncfeed*' -delete
        folder=$("$pg_config" --includedir-server)
        if [ -e "$folder/postgres.h" ]; then
            mkdir -p "$prefix$folder"
            cp -Rsn "$folder/." "$prefix$folder"
        elif [[ $bindir == /usr/lib/postgresql/* ]]; then
            unpack_package "postgresql-server-dev-$major" "$prefix"
        else
            die "the server headers of Postgres $major are missing from $folder"
        fi
        touch "$prefix/complete"
    fi
    echo "$prefix$bindir/pg_config"
}

# Adds an extension that Debian packages to a private copy, and fails if the copy is not of Debian's
# Postgres: add_debian_extension BINDIR EXTENSION PACKAGE_SUFFIX
add_debian_extension() {
    [ ! -e "$("$1/pg_config" --sharedir)/extension/$2.control" ] || return 0
    [[ $1 == */usr/lib/postgresql/* ]] || return 1
    unpack_package "postgresql-$(major_of "$1/pg_config")-$3" "${1%/usr/lib/postgresql/*}"
}
