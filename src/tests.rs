//! Tests that run inside a backend, each in one transaction that is rolled back, as an application's
//! test suite would.

/// The hooks that pgrx-tests calls.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        Vec::new()
    }
}

#[allow(clippy::module_inception, reason = "pgrx-tests calls the functions of this schema")]
#[pgrx::pg_schema]
mod tests {
    use pgrx::prelude::*;

    use pg::json::{self, BigNumbers};
    use pg::spi::{self, Mode};
    use pg::{Memory, SqlState, Type, Value, literal, session};

    fn run(sql: &str) -> String {
        spi::execute(Mode::Statement, sql, &[]).unwrap_or_default()
    }

    fn track_contacts() {
        run("CREATE TABLE contacts (id text, url text, name text, PRIMARY KEY (id, url))");
        run("INSERT INTO contacts VALUES ('alice', 'bob'), ('alice', 'carol'), ('bob', 'alice')");
        run("CALL sync_track('contacts', owner => 'id')");
    }

    /// The ops up to the end of the feed, at one row a page.
    fn drain(cursor: &mut String) -> Vec<String> {
        let mut ops = Vec::new();
        loop {
            let page = run(&format!("SELECT sync_pull('alice', '{cursor}', 1)"));
            let page: serde_json::Value = serde_json::from_str(&page).unwrap();
            let changes = page["changes"].as_array().unwrap();
            ops.extend(changes.iter().map(|change| change["op"].as_str().unwrap().to_owned()));
            *cursor = page["cursor"].as_str().unwrap().to_owned();
            if page["has_more"] == false {
                return ops;
            }
        }
    }

    #[pg_test]
    fn the_loop_ends_in_the_transaction_that_tracked_the_table() {
        track_contacts();
        let mut cursor = String::new();
        assert_eq!(drain(&mut cursor), ["reset", "upsert", "upsert"]);
        assert!(drain(&mut cursor).is_empty());
        run("DELETE FROM contacts WHERE url = 'bob'");
        assert_eq!(drain(&mut cursor), ["delete"]);
        run("UPDATE contacts SET name = 'Carol'");
        assert_eq!(drain(&mut cursor), ["upsert"]);
        run("TRUNCATE contacts");
        assert_eq!(drain(&mut cursor), ["reset"]);
        assert!(drain(&mut cursor).is_empty());
    }

    #[pg_test]
    fn the_stamp_is_the_top_level_transaction_even_in_a_savepoint() {
        track_contacts();
        assert!(session::in_subtransaction(|| run("UPDATE contacts SET name = 'x'")).is_ok());
        let stamp = run("SELECT min(sync_version) FROM contacts");
        assert_eq!(stamp, run("SELECT pg_current_xact_id()"));
    }

    #[pg_test]
    fn a_rolled_back_configuration_leaves_no_cache_behind() {
        track_contacts();
        let failed = session::in_subtransaction(|| {
            run("CALL sync_track_reads('contacts', 'url')");
            run("SELECT mark_peer_read('alice', 'bob', 1)");
            run("SELECT 1 / 0")
        });
        assert!(failed.is_err_and(|failure| failure.is(SqlState::ERRCODE_DIVISION_BY_ZERO)));
        let again = session::in_subtransaction(|| run("SELECT mark_peer_read('alice', 'bob', 1)"));
        let unregistered = SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
        assert!(again.is_err_and(|failure| failure.is(unregistered)));
        assert_eq!(run("UPDATE contacts SET name = 'x' RETURNING name"), "x");
    }

    #[pg_test]
    fn a_failed_conversion_restores_the_connections_settings() {
        run("SET LOCAL timezone = 'Asia/Tokyo'");
        let ty = Value::timestamptz(0).ty();
        let parse = || Memory::briefly(|memory| literal::parse(memory, "soon", ty, -1).ty());
        assert!(session::in_subtransaction(parse).is_err());
        assert_eq!(run("SELECT to_timestamp(0)::text"), "1970-01-01 09:00:00+09");
    }

    #[pg_test]
    fn big_numbers_become_text_inside_arrays_too() {
        let (mut out, ty) = (Vec::new(), Type::of(pg_sys::INT8ARRAYOID));
        Memory::briefly(|memory| {
            let array = literal::parse(memory, "{{9007199254740993},{NULL}}", ty, -1);
            json::write(&mut out, Some(array), BigNumbers::AsText);
        });
        assert_eq!(out, br#"[["9007199254740993"],[null]]"#);
    }

    #[pg_test]
    fn a_value_is_never_used_as_one_of_another_type() {
        let misuses: [fn(Value); 5] = [
            |text| _ = Value::int8(1).compare(text, pg_sys::InvalidOid),
            |text| _ = text.as_int(),
            |text| _ = text.as_bool(),
            |text| _ = text.as_oid(),
            |_| _ = Value::int8(1).as_str(),
        ];
        for misuse in misuses {
            let attempt = || Memory::briefly(|memory| misuse(Value::text(memory, "1")));
            assert!(session::in_subtransaction(attempt).is_err());
        }
    }
}
