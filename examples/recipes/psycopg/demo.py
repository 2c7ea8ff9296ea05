"""Alice's laptop follows what she does on her phone. DATABASE_URL names a database with schema.sql."""

import os

import psycopg
from device import Device


def show(device: Device) -> None:
    books = sorted(f"{book['id']} {book['title']} {book['price']}" for book in device.tables["books"].values())
    [contact] = device.tables["contacts"].values()
    print(f"{', '.join(books)}; read {contact['peer']} up to {contact['last_read_row_id']}")


# Without autocommit, pushes and LISTEN would wait for a commit.
with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
    phone, laptop = Device(db, "alice"), Device(db, "alice", page_size=1)
    # Listen, then pull: the other order could miss a change in between.
    db.execute("LISTEN sync_changed")
    laptop.pull()
    show(laptop)

    print("advanced:", *("yes" if phone.mark_read("bob", row_id) else "no" for row_id in (7, 5)))
    outcomes = phone.push(
        [
            {"table": "books", "op": "delete", "key": {"id": 1}},
            {"table": "books", "op": "upsert", "key": {"id": 2**53 + 1}, "data": {"title": "Ulysses", "price": "9.90"}},
        ]
    )
    print("pushed:", *outcomes)

    list(db.notifies(stop_after=1))
    laptop.pull()
    show(laptop)
