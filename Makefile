# PG=18 picks a major, PG_CONFIG=/path/to/pg_config an installation. The scripts do their own set-up.
export PG PG_CONFIG PAGILA_DIR DESTDIR

.PHONY: help demo demo-web psql shell test test-all test-assert lint fuzz bench bench-adoption install package test-package

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

demo: ## tell the story on a throwaway cluster
	@scripts/demo

demo-web: ## three devices side by side in a browser
	@scripts/demo-web

psql: ## a throwaway cluster to play in
	@scripts/psql

shell: ## a shell with a throwaway cluster and the reference server, for the tutorial
	@scripts/shell

test: ## the tests, on one Postgres
	scripts/test

test-all: ## also the other majors, cargo-pgrx, pg_upgrade and the packages (needs root)
	scripts/test-all

test-assert: ## the extension's tests, on a Postgres built from Debian's source with assertions
	scripts/test-assert

lint: ## formatters, linters and type checkers
	scripts/lint

fuzz: ## fuzz the cursor decoder for FUZZ_SECONDS (600)
	scripts/fuzz

bench: ## the benchmark, which also draws docs/benchmark.svg
	scripts/bench

bench-adoption: ## adopt a live table of 3.8 million rows, and give another a parent
	scripts/bench adoption filling

install: ## install a release build into PG_CONFIG's Postgres
	scripts/install

package: ## a .deb, and a tarball for each other major, under target/package
	scripts/package

test-package: ## install the packages and a fresh clone into the system, and try them (needs root)
	scripts/test-package
