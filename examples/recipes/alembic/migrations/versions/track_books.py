"""Track books"""

from alembic import op

revision = "track_books"
down_revision = "create_books"


def upgrade() -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS pg_syncfeed")
    # Outside the migration's transaction, the index is built without blocking writes.
    with op.get_context().autocommit_block():
        op.execute("CALL sync_track('books', owner => 'user_id')")


def downgrade() -> None:
    op.execute("CALL sync_untrack('books')")
