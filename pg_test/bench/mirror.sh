#!/usr/bin/env bash
# Times syncfeed-mirror's first download of a tenth of ROWS and of all ROWS, with its peak memory.
# It makes a database of its own in the cluster that libpq's environment names, and needs GNU time
# and sqlite3.
set -euo pipefail

die() { echo "error: $*" >&2; exit 1; }

[ $# -ge 1 ] || die "usage: $0 MIRROR_BINARY [ROWS]"
mirror=$1
rows=${2:-1000000}
[ -x "$mirror" ] || die "$mirror is not a program"
[[ $rows =~ ^[1-9][0-9]+$ ]] || die "ROWS is $rows; it must be a whole number, 10 or more"
for program in psql sqlite3 time; do
    type -P "$program" >/dev/null || die "the program $program is missing"
done

database=syncfeed_mirror_bench_$$
sql() { psql -XqAt -v ON_ERROR_STOP=1 -d "$database" "$@"; }

psql -Xqc "CREATE DATABASE $database"
folder=$(mktemp -d)
trap 'rm -rf "$folder"; psql -Xqc "DROP DATABASE $database WITH (FORCE)"' EXIT

sql <<'SQL'
CREATE EXTENSION pg_syncfeed;
CREATE TABLE books (
    id bigint PRIMARY KEY,
    user_id text NOT NULL,
    title text NOT NULL,
    author text NOT NULL,
    price numeric(8, 2),
    page integer NOT NULL,
    finished boolean NOT NULL,
    updated_at timestamptz NOT NULL
);
CALL sync_track('books', owner => 'user_id');
SQL
# The mirror reads no PGHOST, so it is told where psql went.
read -r port role host < <(sql <<<'\echo :PORT :USER :HOST')
url="postgresql:///$database?host=$host&port=$port&user=$role"

# load FIRST LAST
load() {
    sql -v first="$1" -v last="$2" <<'SQL'
INSERT INTO books
SELECT n, 'alice', 'The story of ' || md5(n::text), 'Author ' || n % 5000, n % 4000 / 100.0, n % 900, n % 3 = 0,
       timestamptz '2024-01-01 UTC' + n * interval '1 second'
FROM generate_series(:first, :last) n;
VACUUM ANALYZE books;
CHECKPOINT;
SQL
}

# measure ROWS
measure() {
    local file=$folder/$1.db start stored
    start=$EPOCHREALTIME
    command time -f %M -o "$folder/peak" "$mirror" "$url" "$file" --user alice --quiet
    awk -v rows="$1" -v start="$start" -v end="$EPOCHREALTIME" \
        '{ printf "%10d %9.2f %10d %9.1f\n", rows, end - start, rows / (end - start), $1 / 1024 }' "$folder/peak"
    stored=$(sqlite3 "$file" 'SELECT count(*) FROM books')
    [ "$stored" = "$1" ] || die "the mirror holds $stored rows, not $1"
}

export LC_ALL=C
printf '%10s %9s %10s %9s\n' rows seconds rows/s 'peak MiB'
load 1 $((rows / 10))
measure $((rows / 10))
load $((rows / 10 + 1)) "$rows"
measure "$rows"
