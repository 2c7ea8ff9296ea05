//! The request of `sync_fetch`.

use serde_json::json;
use syncfeed_tests::NOTHING;

use super::*;

#[test]
fn with_the_same_arguments_it_gives_the_document_of_sync_pull() {
    let (_cluster, mut db, ann) = chat();
    db.run("CALL sync_track('members', 'user_id')");
    let cursor = ann.cursor.unwrap();
    for (request, arguments) in [
        (json!({}), String::new()),
        (
            json!({"cursor": null, "page_size": null, "tables": null, "ops": null, "groups": null}),
            String::new(),
        ),
        (json!({"cursor": "", "ops": ["patch"]}), String::new()),
        (json!({"cursor": format!(" {cursor}\n")}), format!(", '{cursor}'")),
        (
            json!({"page_size": 2.0, "tables": ["messages", "messages"]}),
            ", NULL, 2, '{messages}'".into(),
        ),
    ] {
        let both =
            [format!("sync_fetch('ann', '{request}')"), format!("sync_pull('ann' {arguments})")];
        let [fetched, pulled] =
            both.map(|call| db.one(&format!("SELECT {call}::jsonb - 'cursor'")));
        assert_eq!(fetched, pulled, "{request}");
    }
}

#[test]
fn groups_narrow_the_functions_result_and_never_widen_it() {
    let (_cluster, mut db, _) = chat();
    let mut ann = Device::retaining("ann");
    let mut open = |channels| {
        ann.request.as_mut().unwrap()["groups"] = json!({"my_channels": channels});
        ann.sync_ops(&mut db)
    };
    assert_eq!(open(json!([])), ["reset messages"]);
    assert_eq!(open(json!([1, 3])), ["upsert messages 11", "upsert messages 12"]);
    assert_eq!(open(json!(["1", 2.0, 2, 99])), ["upsert messages 21", "upsert messages 22"]);
    assert_eq!(open(json!([2, 1])), NOTHING);
    assert_eq!(open(json!([2, 1, 1e16])), NOTHING);
    assert_eq!(open(json!([2])), [r#"retain messages {"channel_id":[2]}"#]);
}

#[test]
fn a_uuid_may_be_in_capitals_as_a_user_and_as_a_group() {
    const ID: &str = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11";
    let (_cluster, mut db) = database(&[&format!(
        "CREATE TABLE photos (id int PRIMARY KEY, album uuid); INSERT INTO photos VALUES (1, '{ID}');
         CREATE FUNCTION albums(who uuid) RETURNS SETOF uuid IMMUTABLE BEGIN ATOMIC SELECT who; END;
         CALL sync_track('photos', 'album', groups => 'albums')"
    )]);
    let mut device =
        Device { request: Some(json!({"groups": {"albums": [ID]}})), ..Device::new(ID) };
    assert_eq!(device.sync_ops(&mut db), ["reset photos", "upsert photos 1"]);
    device.user = ID.to_lowercase();
    assert_eq!(device.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one(&format!("SELECT group_id FROM sync_groups('{ID}'::uuid)")), device.user);
    db.refuses("SELECT sync_fetch('ann')", "22P02");
}

#[test]
fn whatever_is_wrong_with_a_request_is_named() {
    let (_cluster, mut db, _) = chat();
    db.run("CALL sync_track('members', 'user_id', feed => 'other')");
    for (request, sqlstate, named) in [
        ("[]", "22023", "the request"),
        ("null", "22023", "the request"),
        (r#"{"user_id": "ben"}"#, "22023", "user_id"),
        (r#"{"pageSize": null}"#, "22023", "pageSize"),
        (r#"{"cursor": 7}"#, "22023", "cursor"),
        (r#"{"cursor": "AAAA"}"#, "22023", "cursor"),
        (r#"{"page_size": 0}"#, "22023", "page_size"),
        (r#"{"page_size": 1.5}"#, "22023", "page_size"),
        (r#"{"page_size": "5"}"#, "22023", "page_size"),
        (r#"{"page_size": 1e30}"#, "22023", "page_size"),
        (r#"{"tables": "messages"}"#, "22023", "tables"),
        (r#"{"tables": []}"#, "22023", "tables"),
        (r#"{"tables": [null]}"#, "22023", "tables"),
        (r#"{"tables": ["Messages"]}"#, "22023", "Messages"),
        (r#"{"tables": ["members"]}"#, "22023", "members"),
        (r#"{"ops": "retain"}"#, "22023", "ops"),
        (r#"{"ops": [1]}"#, "22023", "ops"),
        (r#"{"groups": [1]}"#, "22023", "groups"),
        (r#"{"groups": {"channels": [1]}}"#, "22023", "\"channels\""),
        (r#"{"groups": {"my_channels": 1}}"#, "22023", "my_channels"),
        (r#"{"groups": {"my_channels": null}}"#, "22023", "my_channels"),
        (r#"{"groups": {"my_channels": [[1]]}}"#, "22023", "my_channels"),
        (r#"{"groups": {"my_channels": ["one"]}}"#, "22P02", "my_channels"),
        (r#"{"groups": {"my_channels": ["\u0000"]}}"#, "22P02", "group"),
    ] {
        let error = db.refuses(&format!("SELECT sync_fetch('ann', '{request}')"), sqlstate);
        assert!(error.message().contains(named), "{request}: {error}");
    }
    db.refuses("SELECT sync_fetch('ann', NULL)", "22004");
    db.refuses(r#"SELECT sync_fetch('ann', '{"tables": ["messages"]}', 'none')"#, "55000");
    db.refuses(
        "SELECT sync_fetch('ann', json_build_object('cursor', repeat('A', 9000000)))",
        "54000",
    );
    let many = "json_build_object('my_channels', array_fill(1, '{100001}'))";
    db.refuses(&format!("SELECT sync_fetch('ann', json_build_object('groups', {many}))"), "54000");
    let long =
        db.refuses("SELECT sync_fetch('ann', json_build_object(repeat('é', 9000), 1))", "22023");
    assert!(long.message().len() < 500);
}
