//! One user's devices, each stopped at another point of the loop when the DDL comes.

use std::collections::BTreeSet;

use syncfeed_tests::{Device, Session};

use crate::fixture::{Fixture, Table, describe};

pub struct Devices([(&'static str, Device); 4]);

/// Pages to the end, and returns the tables that were reset.
fn sync(device: &mut Device, reader: &mut Session) -> Result<BTreeSet<String>, String> {
    let mut reset = BTreeSet::new();
    for _ in 0..100 {
        let changes = device.try_page(reader).map_err(|error| describe(&error))?;
        let resets = changes.into_iter().filter(|change| change.op == "reset");
        reset.extend(resets.map(|change| change.table));
        if !device.has_more {
            return Ok(reset);
        }
    }
    Err("its loop does not end".to_owned())
}

fn after_one_page(device: &Device, size: i32, reader: &mut Session) -> Result<Device, String> {
    let mut stopped = Device { page_size: size, ..device.clone() };
    stopped.try_page(reader).map_err(|error| describe(&error))?;
    assert!(stopped.has_more, "too few rows are left to stop in mid-round");
    Ok(Device { page_size: device.page_size, ..stopped })
}

impl Devices {
    pub fn prepare(fixture: &mut Fixture) -> Result<Self, String> {
        let new = Device::new(&fixture.user);
        let mut behind = new.clone();
        sync(&mut behind, &mut fixture.reader)?;
        let table = fixture.table();
        fixture.write_and_delete(&table, 2)?;
        let reader = &mut fixture.reader;
        let mut at_rest = behind.clone();
        sync(&mut at_rest, reader)?;
        Ok(Self([
            ("at rest", at_rest),
            ("in its first download", after_one_page(&new, 5, reader)?),
            ("among a round's deletes", after_one_page(&behind, 1, reader)?),
            ("among a round's upserts", after_one_page(&behind, 5, reader)?),
        ]))
    }

    pub fn expect_stall(&mut self, reader: &mut Session) -> Result<(), String> {
        self.0.iter_mut().try_for_each(|(state, device)| match sync(device, reader) {
            Err(error) if error.starts_with("55000") => Ok(()),
            Err(error) => Err(format!("the device {state} gets {error}")),
            Ok(_) => Err(format!("the device {state} gets no 55000")),
        })
    }

    /// Syncs each device, which must end with the table's rows, and be reset or not as stated.
    pub fn expect_sync(
        &mut self,
        reader: &mut Session,
        table: &Table,
        is_reset: bool,
    ) -> Result<(), String> {
        for (state, device) in &mut self.0 {
            let mut reset =
                sync(device, reader).map_err(|error| format!("the device {state}: {error}"))?;
            let [mirror, truth] = device.mirror_and_truth(reader, &table.name, &table.published);
            if mirror != truth {
                let stray = mirror.iter().find(|row| !truth.contains(row));
                let missing = truth.iter().find(|row| !mirror.contains(row));
                let [stray, missing] = [stray, missing].map(|row| row.map_or("nothing", |row| row));
                return Err(format!(
                    "the device {state} is WRONG: it has {stray}, lacks {missing}"
                ));
            }
            if reset.remove(&table.name) != is_reset {
                let verb = if is_reset { "is not" } else { "is" };
                return Err(format!("the device {state} {verb} reset"));
            }
            // A first download has yet to start the other table, or has just done so.
            if !reset.is_empty() && *state != "in its first download" {
                return Err(format!("the device {state} is reset for {reset:?}"));
            }
        }
        Ok(())
    }
}
