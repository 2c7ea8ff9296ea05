//! Runs the regress scripts.

use syncfeed_tests::*;

/// With SYNCFEED_BLESS set, it rewrites the expected files instead.
#[test]
fn regress_scripts() {
    let folder = repository().join("pg_test/regress");
    let scripts: Vec<_> =
        std::fs::read_dir(folder.join("sql")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        let options = ["-a", "-q", "-v", "VERBOSITY=default"];
        let actual = Cluster::start().psql(&options, &std::fs::read_to_string(&script).unwrap());
        let expected =
            folder.join("expected").join(script.with_extension("out").file_name().unwrap());
        if std::env::var_os("SYNCFEED_BLESS").is_some() {
            std::fs::write(&expected, &actual).unwrap();
        }
        let wanted = std::fs::read_to_string(&expected).unwrap();
        actual
            .lines()
            .zip(wanted.lines())
            .for_each(|(actual, wanted)| assert_eq!(actual, wanted, "{}", expected.display()));
        assert_eq!(actual.len(), wanted.len(), "{}", expected.display());
    }
}
