"""Runs the migrations on the database in DATABASE_URL."""

import os
import re

from alembic import context
from models import Base
from sqlalchemy import create_engine, make_url


def include_name(name: str | None, kind: str, _parents: object) -> bool:
    """Hides pg_syncfeed's objects from autogenerate, which would drop them."""
    if kind == "index":
        return not re.search(r"_sync_(parent_|time_|unread_)?idx\d*$", name or "")
    return (kind, name) not in {("column", "sync_version"), ("schema", "syncfeed")}


url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg")
with create_engine(url).connect() as connection:
    context.configure(connection, target_metadata=Base.metadata, include_schemas=True, include_name=include_name)
    with context.begin_transaction():
        context.run_migrations()
