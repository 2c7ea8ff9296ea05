\echo Use "ALTER EXTENSION pg_syncfeed UPDATE" to load this file. \quit
