CREATE EXTENSION IF NOT EXISTS pg_syncfeed;
CALL sync_track('shelves', owner => 'user_id');
CALL sync_track('books', owner => 'user_id', parent => 'shelf_id');
