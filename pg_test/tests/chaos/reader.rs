//! One user's devices, which page in turn on one connection.

use fastrand::Rng;
use postgres::Error;
use syncfeed_tests::{Cluster, Device, Session};

use crate::connection::repeat;
use crate::progress::{Event, Progress, Role};
use crate::tables::assert_mirrored;

/// A page that ends the loop must leave the mirror equal to the tables in that page's snapshot.
fn page_and_compare(
    device: &mut Device,
    db: &mut Session,
    progress: &Progress,
) -> Result<(), Error> {
    db.client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
    device.try_page(db)?;
    if !device.has_more {
        assert_mirrored(device, db)?;
        progress.record(Event::Compared);
    }
    db.client.batch_execute("COMMIT")
}

pub fn run(cluster: &Cluster, progress: &Progress, mut random: Rng, user: &str) -> Vec<Device> {
    let mut devices = vec![Device { page_size: 1, ..Device::new(user) }; 3];
    repeat(cluster, progress, Role::Reader, |db| {
        // The last one seldom pages, so that prunes and crashes pass over its cursor.
        let device = &mut devices[if random.u8(..50) == 0 { 2 } else { random.usize(..2) }];
        if random.u8(..4) == 0 {
            device.try_page(db)?;
        } else {
            page_and_compare(device, db, progress)?;
        }
        if device.has_more {
            progress.record(Event::StoppedInMidRound);
            // As the manual asks, or it would never catch up with the writers.
            device.page_size = (device.page_size * 2).min(1000);
        } else {
            device.page_size = random.i32(1..8);
        }
        Ok(())
    });
    devices
}
