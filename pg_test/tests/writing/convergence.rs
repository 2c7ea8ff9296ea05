//! The same edits, with distinct clocks, give the same rows in whatever order they arrive.

use super::*;

fn orders(items: &[usize]) -> Vec<Vec<usize>> {
    if items.is_empty() {
        return vec![Vec::new()];
    }
    let starting_with = |&first: &usize| {
        let rest: Vec<usize> = items.iter().copied().filter(|&item| item != first).collect();
        orders(&rest).into_iter().map(move |order| [vec![first], order].concat())
    };
    items.iter().flat_map(starting_with).collect()
}

#[test]
fn the_server_and_all_mirrors_end_up_equal_in_every_order() {
    let (_cluster, mut db) = reading_app(", soft_delete => 'deleted_at'");
    let mut random = seeded(3);
    let mut mirrors = [1, 2, 1000].map(|page_size| Device { page_size, ..Device::new("alice") });
    for _ in 0..8 {
        let mut hours: Vec<u32> = (0..24).collect();
        random.shuffle(&mut hours);
        let mut edit = || {
            let (id, row_hour, status_hour) =
                (random.i64(5..7), hours.pop().unwrap(), hours.pop().unwrap());
            let deleted_at = (random.u8(..4) == 0).then(|| at(row_hour));
            let row = json!({"page": random.u8(..), "updated_at": at(row_hour), "deleted_at": deleted_at});
            let status = json!({"status": random.u8(..).to_string(), "status_at": at(status_hour)});
            let groups = random.choice([vec![&row], vec![&status], vec![&row, &status]]).unwrap();
            upsert(
                "books",
                id,
                groups.into_iter().flat_map(|group| group.as_object().unwrap().clone()).collect(),
            )
        };
        let devices: Vec<Vec<Value>> = (0..4).map(|_| vec![edit(), edit()]).collect();
        let mut endings = std::collections::BTreeSet::new();
        for mut order in orders(&[0, 1, 2, 3]) {
            db.run("DELETE FROM books");
            order.insert(random.usize(1..5), order[0]);
            for device in order {
                outcomes(&mut db, &devices[device]);
                mirrors[device % 3].page(&mut db);
            }
            for mirror in &mut mirrors {
                mirror.sync(&mut db);
                mirror.assert_mirrors(
                    &mut db,
                    "books",
                    "SELECT * FROM books WHERE deleted_at IS NULL",
                );
            }
            endings.insert(db.rows(
                "SELECT id, page, updated_at, status, status_at, deleted_at FROM books ORDER BY id",
            ));
        }
        assert_eq!(endings.len(), 1, "{devices:?}\n{endings:?}");
    }
}
