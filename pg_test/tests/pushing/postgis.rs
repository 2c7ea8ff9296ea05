//! PostGIS casts a geometry to GeoJSON, which rounds it.

use super::*;

#[test]
#[ignore = "needs PostGIS, which scripts/test-all installs"]
fn a_geometry_is_left_alone_when_it_is_pushed_back_and_is_read_from_geojson() {
    let (_cluster, mut db) = library();
    db.run("CREATE EXTENSION postgis; ALTER TABLE books ADD place geometry(Point, 3857), ADD area geography");
    db.run("UPDATE books SET place = ST_SetSRID(ST_MakePoint(pi(), 1 / 3e5::float8), 3857), area = 'POINT(1 2)'");
    let mut device = Device::new("ann");
    device.sync(&mut db);
    let (mut row, stored) =
        (device.mirror["books"][r#"{"id":1}"#].clone(), "SELECT books FROM books WHERE id = 1");
    let before = db.one(stored);
    assert_eq!(outcomes(&mut db, json!([upsert("books", 1, row.clone())])), ["applied"]);
    assert_eq!(db.one(stored), before);

    row["place"]["coordinates"] = json!([5, 6]);
    assert_eq!(outcomes(&mut db, json!([upsert("books", 1, row)])), ["applied"]);
    assert_eq!(db.one("SELECT ST_AsEWKT(place) FROM books WHERE id = 1"), "SRID=3857;POINT(5 6)");
    assert_eq!(
        outcomes(&mut db, not_atomic(&[upsert("books", 1, json!({"place": {"type": "Blob"}}))])),
        ["XX000"]
    );
}
