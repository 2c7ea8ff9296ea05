//! Real rows: four tables of Pagila, as CSV files in the folder that PAGILA_DIR names.

use std::io::Write;
use std::path::Path;

use syncfeed_tests::*;

const SCHEMA: &str = "
    CREATE TYPE rating AS ENUM ('G', 'PG', 'PG-13', 'R', 'NC-17');
    CREATE TABLE customer (customer_id int PRIMARY KEY, store_id int, first_name text, last_name text, activebool boolean,
                           create_date date, last_update timestamptz);
    CREATE TABLE film (film_id int PRIMARY KEY, title text, description text, release_year int, rental_rate numeric(4, 2),
                       length smallint, rating rating, special_features text[], last_update timestamptz);
    CREATE TABLE rental (rental_id int PRIMARY KEY, rental_date timestamptz, inventory_id int, customer_id int REFERENCES customer ON DELETE CASCADE,
                         return_date timestamptz, staff_id int, last_update timestamptz);
    CREATE TABLE payment (payment_id int, customer_id int REFERENCES customer ON DELETE CASCADE, staff_id int, rental_id int, amount numeric(5, 2),
                          payment_date timestamptz, PRIMARY KEY (payment_date, payment_id)) PARTITION BY RANGE (payment_date);
    CREATE INDEX ON payment (payment_id);
    DO $$ BEGIN FOR month IN 1..7 LOOP
        EXECUTE format('CREATE TABLE payment_%s PARTITION OF payment FOR VALUES FROM (%L) TO (%L)', month,
                       make_date(2022, month, 1), make_date(2022, month + 1, 1));
    END LOOP; END $$";

fn random_change(random: &mut fastrand::Rng) -> String {
    let (customer, rental, payment) =
        (random.u32(1..590), random.u32(1..16_000), random.u32(16_050..32_000));
    match random.u8(..7) {
        0 => format!(
            "UPDATE rental SET customer_id = {customer} WHERE rental_id BETWEEN {rental} AND {rental} + 5"
        ),
        1 => format!(
            "DELETE FROM rental WHERE rental_id = {rental}; DELETE FROM payment WHERE payment_id = {payment}"
        ),
        2 => format!(
            "UPDATE payment SET amount = amount + 0.01, customer_id = {customer} WHERE payment_id = {payment}"
        ),
        3 => format!(
            "UPDATE payment SET payment_date = '2022-0{}-15 12:00:00.5+02' WHERE payment_id = {payment}",
            random.u8(1..8)
        ),
        4 => format!("UPDATE rental SET return_date = NULL WHERE customer_id = {customer}"),
        5 => format!(
            "UPDATE customer SET activebool = NOT activebool WHERE customer_id = {customer}; DELETE FROM customer WHERE customer_id = 595"
        ),
        _ => format!(
            "UPDATE film SET rating = 'R', special_features = special_features || '{{\"a,b\"}}' WHERE film_id = {customer}"
        ),
    }
}

#[test]
#[ignore = "needs PAGILA_DIR"]
fn all_customers_mirror_their_rows_while_those_change() {
    let folder = required_variable("PAGILA_DIR");
    let (cluster, mut db) = database(&[SCHEMA]);
    for table in ["customer", "film", "rental", "payment"] {
        let mut copy =
            db.client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv, HEADER)")).unwrap();
        copy.write_all(&std::fs::read(Path::new(&folder).join(format!("{table}.csv"))).unwrap())
            .unwrap();
        copy.finish().unwrap();
        let audience = if table == "film" { "everyone => true" } else { "owner => 'customer_id'" };
        db.run(&format!("CALL sync_track('{table}', {audience})"));
    }
    db.run("ANALYZE");
    let mut random = seeded(7);
    let mut devices: Vec<Device> =
        db.rows("SELECT customer_id FROM customer").iter().map(|id| Device::new(id)).collect();
    assert_eq!(devices.len(), 599);

    let mut writer = cluster.connect();
    for sizes in [500..1100, 1..30, 1..30] {
        for device in &mut devices {
            writer.run(&format!("BEGIN; {}", random_change(&mut random)));
            device.page_size = random.i32(sizes.clone());
            device.page(&mut db);
            writer.run("COMMIT");
        }
    }
    let mut films = None;
    for mut device in devices {
        device.page_size = 400;
        device.sync(&mut db);
        for table in ["customer", "rental", "payment"] {
            device.assert_mirrors(
                &mut db,
                table,
                &format!("SELECT * FROM {table} WHERE customer_id = {}", device.user),
            );
        }
        let checked = films.get_or_insert_with(|| {
            device.assert_mirrors(&mut db, "film", "SELECT * FROM film");
            device.mirror["film"].clone()
        });
        assert!(device.mirror["film"] == *checked, "the films of {}", device.user);
    }
}
