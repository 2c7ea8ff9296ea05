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

usual_major() { major_of "$(find_pg_config "${PG:-}")"; }

# Prints the folder of an installation's server headers. Debian's are fetched if they are missing.
server_headers() {
    local folder unpacked
    folder=$("$1" --includedir-server)
    if [ ! -e "$folder/postgres.h" ]; then
        [[ $1 == /usr/lib/postgresql/* ]] || die "the server headers of Postgres $(major_of "$1") are missing from $folder"
        unpacked=$CACHE/headers-$("$1" --version | cksum | cut -d' ' -f1)
        folder=$unpacked$folder
        [ -e "$folder/postgres.h" ] || unpack_package "postgresql-server-dev-$(major_of "$1")" "$unpacked"
    fi
    echo "$folder"
}

# Postgres finds its files relative to its real binary, so the programs are copied and the rest is
# linked: link_installation PG_CONFIG PREFIX
link_installation() {
    local pg_config=$1 prefix=$2 bindir folder headers
    bindir=$("$pg_config" --bindir)
    mkdir -p "$prefix$bindir"
    cp -RL "$bindir/." "$prefix$bindir"
    for folder in "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)"; do
        mkdir -p "$prefix$folder"
        cp -Rsn "$folder/." "$prefix$folder"
    done
    find "$prefix" -type l -name 'pg_syncfeed*' -delete
    headers=$(server_headers "$pg_config")
    folder=$("$pg_config" --includedir-server)
    mkdir -p "$prefix$folder"
    cp -Rsn "$headers/." "$prefix$folder"
}

# conda-forge's builds cannot move, so the same packages are installed again: clone_conda ORIGINAL PREFIX
clone_conda() {
    have micromamba || die "micromamba is needed to copy the Postgres in $1"
    micromamba env export --explicit --prefix "$1" >"$2.txt"
    micromamba create -q -y --prefix "$2" --file "$2.txt" >&2
    rm "$2.txt"
}

# Prints the pg_config of a copy of an installation that only this checkout uses, and there only for
# this purpose: private_copy PG_CONFIG [PURPOSE]
private_copy() {
    local pg_config=$1 purpose=${2:-} major bindir prefix copy
    major=$(major_of "$pg_config")
    [[ " ${MAJORS[*]} " == *" $major "* ]] || die "Postgres $major is not supported; use one of ${MAJORS[*]}"
    bindir=$("$pg_config" --bindir)
    # Named after the build folder, because pgrx is built again when the path of pg_config changes.
    prefix=$CACHE/pg$major-$({ realpath -m "$BUILD"; ls -lL "$bindir/pg_config"; } | cksum | cut -d' ' -f1)${purpose:+-$purpose}
    if [ -d "$bindir/../conda-meta" ]; then copy=$prefix/bin/pg_config; else copy=$prefix$bindir/pg_config; fi
    if [ ! -e "$prefix/complete" ] || [ ! -x "$copy" ]; then
        rm -rf "$prefix"
        if [ -d "$bindir/../conda-meta" ]; then clone_conda "${bindir%/bin}" "$prefix"; else link_installation "$pg_config" "$prefix"; fi
        [[ $("$copy" --pkglibdir) == "$(realpath "$prefix")"/* ]] || die "a copy of $bindir still uses the original's files"
        touch "$prefix/complete"
    fi
    echo "$copy"
}

# Adds an extension that Debian packages to a private copy, and fails if the copy is not of Debian's
# Postgres: add_debian_extension BINDIR EXTENSION PACKAGE_SUFFIX
add_debian_extension() {
    [ ! -e "$("$1/pg_config" --sharedir)/extension/$2.control" ] || return 0
    [[ $1 == */usr/lib/postgresql/* ]] || return 1
    unpack_package "postgresql-$(major_of "$1/pg_config")-$3" "${1%/usr/lib/postgresql/*}"
}

# The same for PostGIS, whose libraries are installed into the system: add_postgis BINDIR
add_postgis() {
    [[ $1 == */usr/lib/postgresql/* ]] || return 1
    local package libraries
    package=postgresql-$(major_of "$1/pg_config")-postgis-3
    mapfile -t libraries < <(apt-cache depends "$package" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
    need_packages "${libraries[@]}"
    add_debian_extension "$1" postgis postgis-3-scripts
    add_debian_extension "$1" postgis postgis-3
    local extensions
    extensions=$("$1/pg_config" --sharedir)/extension
    ln -sf postgis-3.control "$extensions/postgis.control"
}
