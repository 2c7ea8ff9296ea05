//! Tests of the wrappers that no SQL call can reach. They run inside a backend.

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
    use pg::json::{self, BigNumbers};
    use pg::spi::{self, Mode};
    use pg::{Buffer, Memory, Type, Value, literal, session};
    use pgrx::prelude::*;

    fn run(sql: &str) -> String {
        spi::execute(Mode::Statement, sql, &[]).unwrap_or_default()
    }

    #[pg_test]
    fn a_failed_conversion_restores_the_connections_settings() {
        run("SET LOCAL timezone = 'Asia/Tokyo'");
        let ty = Value::timestamptz(0).ty();
        let parse = || Memory::briefly(|memory| literal::parse(memory, "soon", ty, -1).ty());
        assert!(session::in_subtransaction(parse).is_err());
        assert_eq!(run("SELECT to_timestamp(0)::text"), "1970-01-01 09:00:00+09");
    }

    #[pg_extern]
    fn allocate_without_asking() {
        std::hint::black_box(Vec::<u8>::with_capacity(1 << 60));
    }

    /// Rust's own allocator would abort, and the client would get no message. The client is psql,
    /// because pgrx's can see the socket close before it has read a FATAL error.
    #[pg_test]
    fn an_allocation_that_did_not_ask_first_ends_only_its_connection() {
        let psql = std::env::current_exe().unwrap().with_file_name("psql");
        let this_database = run("SELECT format('host=%s port=%s dbname=%s user=%s',
            current_setting('unix_socket_directories'), current_setting('port'), current_database(), user)");
        let arguments = ["-X", "-c", "SELECT tests.allocate_without_asking()", &this_database];
        let output = std::process::Command::new(psql).args(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("FATAL:  out of memory in pg_syncfeed"), "{message}");
    }

    #[pg_test]
    fn big_numbers_become_text_inside_arrays_too() {
        let (mut out, ty) = (Buffer::default(), Type::of(pg_sys::INT8ARRAYOID));
        Memory::briefly(|memory| {
            let array = literal::parse(memory, "{{9007199254740993},{NULL}}", ty, -1);
            json::write(&mut out, Some(array), BigNumbers::AsText);
        });
        assert_eq!(&*out, br#"[["9007199254740993"],[null]]"#);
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
