//! Runs one row's steps, and holds what happens against what the row expects.

use crate::devices::Devices;
use crate::fixture::{Fixture, describe};
use crate::rows::{Outcome, Row, Step};

/// Cancels the statement once it waits for a transaction that has read the table.
fn interrupt(fixture: &mut Fixture, statement: &str) -> Result<(), postgres::Error> {
    let Fixture { db, reader, .. } = fixture;
    let pid = db.pid();
    reader.run("BEGIN; SELECT FROM t");
    let result = std::thread::scope(|scope| {
        let running = scope.spawn(|| db.client.batch_execute(statement));
        reader.wait_until_blocked(pid);
        reader.run(&format!("SELECT pg_cancel_backend({pid})"));
        running.join().unwrap()
    });
    reader.run("COMMIT");
    match result {
        Err(error) if error.code().is_some_and(|code| code.code() == "57014") => Ok(()),
        other => other,
    }
}

fn run_statement(fixture: &mut Fixture, step: &Step) -> Result<(), String> {
    let result = match step.statement.strip_prefix("interrupt ") {
        Some(statement) => interrupt(fixture, statement),
        None => fixture.db.client.batch_execute(&step.statement),
    };
    match (result.map_err(|error| describe(&error)), &step.outcome) {
        (Err(error), Outcome::Refused(sqlstate)) if error.starts_with(sqlstate) => Ok(()),
        (Err(error), _) => Err(format!("it fails with {error}")),
        (Ok(()), Outcome::Refused(_)) => Err("it is not refused".to_owned()),
        (Ok(()), _) => Ok(()),
    }
}

/// Returns the devices if they are stalled, since the next step is then to mend the feed for them.
fn run_step(
    fixture: &mut Fixture,
    step: &Step,
    stalled: Option<Devices>,
) -> Result<Option<Devices>, String> {
    let mut devices = match stalled {
        Some(devices) => devices,
        None => {
            fixture.db.notices();
            Devices::prepare(fixture).map_err(|error| format!("beforehand, {error}"))?
        }
    };
    run_statement(fixture, step)?;
    if step.outcome == Outcome::Stall {
        devices.expect_stall(&mut fixture.reader)?;
        return Ok(Some(devices));
    }

    let is_reset = step.outcome == Outcome::Reset;
    let table = fixture.table();
    devices.expect_sync(&mut fixture.reader, &table, is_reset)?;
    if fixture.db.notices().iter().any(|notice| notice.contains("is reset")) != is_reset {
        let mismatch = if is_reset { "a reset with no NOTICE" } else { "a NOTICE with no reset" };
        return Err(mismatch.to_owned());
    }

    fixture
        .write_and_delete(&table, 1)
        .and_then(|()| devices.expect_sync(&mut fixture.reader, &table, false))
        .map_err(|error| format!("after a write and a delete, {error}"))?;
    Ok(None)
}

pub fn run(fixture: &mut Fixture, row: &Row) -> Result<(), String> {
    fixture.rebuild(&row.setup).map_err(|error| format!("the set-up fails with {error}"))?;
    let mut stalled = None;
    for step in &row.steps {
        stalled = run_step(fixture, step, stalled)
            .map_err(|failure| format!("{}: {failure}", step.statement))?;
    }
    assert!(stalled.is_none(), "the row in line {} lacks a step that mends the feed", row.line);
    Ok(())
}
