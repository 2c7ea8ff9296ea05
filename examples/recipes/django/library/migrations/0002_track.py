"""Puts shelves and their books in the feed."""

from django.contrib.postgres.operations import CreateExtension
from django.db import migrations


class Migration(migrations.Migration):
    # Outside a transaction, the indexes are built without blocking writes.
    atomic = False
    dependencies = [("library", "0001_initial")]
    operations = [
        CreateExtension("pg_syncfeed"),
        migrations.RunSQL(
            "CALL sync_track('library_shelf', owner => 'user_id')",
            reverse_sql="CALL sync_untrack('library_shelf')",
        ),
        migrations.RunSQL(
            "CALL sync_track('library_book', owner => 'user_id', parent => 'shelf_id')",
            reverse_sql=["CALL sync_untrack('library_book')", "ALTER TABLE library_book DROP COLUMN user_id"],
        ),
    ]
