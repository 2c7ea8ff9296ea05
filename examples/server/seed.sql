-- The rows that the demo and the tests start with.
INSERT INTO books (id, user_id, title, page, updated_at) VALUES
    ('emma', 'alice', 'Emma', 120, '2024-01-01Z'),
    ('moby-dick', 'alice', 'Moby-Dick', 40, '2024-01-01Z'),
    ('walden', 'bob', 'Walden', 7, '2024-01-01Z');

INSERT INTO contacts (user_id, peer, name) VALUES
    ('alice', 'club', 'Book club'),
    ('alice', 'library', 'Library'),
    ('bob', 'club', 'Book club');

INSERT INTO messages (user_id, peer, body, inbound) VALUES
    ('alice', 'club', 'Next meeting is on Thursday.', true),
    ('alice', 'club', 'How far should we read?', false),
    ('alice', 'club', 'Up to the first sight of the whale.', true),
    ('alice', 'library', 'Your reservation is ready.', true),
    ('bob', 'club', 'Welcome to the club.', true);
