//! What PostgREST does in the database for `POST /rpc/NAME`. No PostgREST server takes part.

use postgres::error::SqlState;
use postgres::types::Type;
use serde_json::{Value, json};
use syncfeed_tests::{Cluster, Session};

use crate::{SCHEMA, manual};

/// The functions of this name that take all the given arguments, and need no other.
const CANDIDATES: &str = "
    SELECT provolatile <> 'v', NOT proretset AND proallargtypes IS NULL,
           (SELECT string_agg(format('%I %s', name, kind::regtype), ', ')
            FROM unnest(proargnames[:pronargs], proargtypes::oid[]) argument(name, kind) WHERE name = ANY ($2))
    FROM pg_proc
    WHERE pronamespace = 'public'::regnamespace AND prokind = 'f' AND proname = $1
      AND proargnames[:pronargs] @> $2 AND proargnames[:pronargs - pronargdefaults] <@ $2";

struct Api {
    pooled: Session,
    owner: Session,
    _cluster: Cluster,
}

impl Api {
    fn start() -> Self {
        let cluster = Cluster::start();
        let mut owner = cluster.connect();
        owner.run(SCHEMA);
        owner.run(include_str!("../../../examples/recipes/postgrest/setup.sql"));
        let pooled =
            Session::open(&cluster.url("postgres").replace("//postgres@", "//authenticator@"));
        Self { pooled, owner, _cluster: cluster }
    }

    /// The response's body, for a token with this `sub`.
    fn post(
        &mut self,
        sub: Option<&str>,
        function: &str,
        body: &Value,
    ) -> Result<Value, postgres::Error> {
        let names: Vec<&String> = body.as_object().unwrap().keys().collect();
        let candidates = self.pooled.client.query(CANDIDATES, &[&function, &names]).unwrap();
        assert_eq!(
            candidates.len(),
            1,
            "PostgREST needs exactly one {function} that takes {names:?}"
        );
        let (read_only, scalar, record): (bool, bool, &str) =
            (candidates[0].get(0), candidates[0].get(1), candidates[0].get(2));

        let arguments: Vec<String> =
            names.iter().map(|name| format!(r#""{name}" := body."{name}""#)).collect();
        let call = format!("public.{function}({})", arguments.join(", "));
        let (source, response) = if scalar {
            (format!("(SELECT {call} AS value)"), "json_agg(result.value) -> 0")
        } else {
            (call, "coalesce(json_agg(result), '[]')")
        };
        let mut request = self.pooled.client.build_transaction().read_only(read_only).start()?;
        request.execute(
            "SELECT set_config('search_path', 'public', true), set_config('role', 'member', true),
                    set_config('request.jwt.claims', $1, true)",
            &[&json!({"role": "member", "sub": sub}).to_string()],
        )?;
        let row = request.query_typed_one(
            &format!("SELECT ({response})::text FROM json_to_record($1::json) body({record}), LATERAL {source} result"),
            &[(&body.to_string(), Type::TEXT)],
        )?;
        request.commit()?;
        Ok(serde_json::from_str(row.get(0)).unwrap())
    }
}

fn requests_in_the_manual() -> Vec<(&'static str, Value)> {
    let requests = manual::blocks("http")[0]
        .split("POST /rpc/")
        .filter_map(|request| request.split_once('\n'));
    requests.map(|(function, body)| (function, serde_json::from_str(body).unwrap())).collect()
}

/// Each change as its op, its table and its key.
fn changes(page: &Value) -> Vec<String> {
    let name = |change: &Value| {
        format!("{} {} {}", change["op"], change["table"], change["key"]).replace('"', "")
    };
    let mut names: Vec<String> = page["changes"].as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_member_pulls_pushes_and_marks_read_through_her_policies() {
    let mut api = Api::start();
    let answers: Vec<Value> = requests_in_the_manual()
        .iter()
        .map(|(function, body)| api.post(Some("alice"), function, body).unwrap())
        .collect();
    let [first, pushed, marked] = &answers[..] else { panic!("{answers:?}") };
    let contact = "upsert contacts {peer:bob,user_id:alice}";
    assert_eq!(
        changes(first),
        [
            "reset books null",
            "reset contacts null",
            "upsert books {id:1}",
            "upsert books {id:2}",
            contact
        ]
    );
    assert_eq!(pushed[0]["outcome"], "applied");
    assert_eq!(*marked, json!([{"advanced": true, "peer": "bob", "last_read_row_id": 7}]));

    api.owner.run("DELETE FROM books WHERE user_id = 'bob'");
    let next = api
        .post(Some("alice"), "sync_pull", &json!({"user_id": "alice", "cursor": first["cursor"]}))
        .unwrap();
    assert_eq!(changes(&next), ["delete books {id:1}", contact]);
}

#[test]
fn one_pooled_connection_serves_each_member_their_own_rows() {
    let mut api = Api::start();
    for (user, titles) in [("alice", &["Emma", "Middlemarch"][..]), ("bob", &["Dracula"])] {
        let rows = api
            .post(Some(user), "sync_changes_since", &json!({"user_id": user, "tables": ["books"]}))
            .unwrap();
        let found: Vec<&str> = rows
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|row| row["data"]["title"].as_str())
            .collect();
        assert_eq!(found, titles);
    }
}

#[test]
fn a_token_for_another_user_or_for_no_one_is_refused() {
    let mut api = Api::start();
    for (function, body) in requests_in_the_manual() {
        for sub in [Some("bob"), None] {
            let error = api.post(sub, function, &body).unwrap_err();
            assert_eq!(
                error.code(),
                Some(&SqlState::INSUFFICIENT_PRIVILEGE),
                "{function} as {sub:?}: {error:?}"
            );
        }
    }
    assert_eq!(
        api.owner.one("SELECT (SELECT count(*) FROM books), max(last_read_row_id) FROM contacts"),
        "3|0"
    );
}
