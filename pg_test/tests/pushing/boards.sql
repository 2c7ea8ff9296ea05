-- Ann is on boards 1 and 2, and may only read the second. Ben is on 1 and 3. Board 1 has list 10 and
-- card 100, and so on. Whoever makes a board becomes its member.
CREATE TABLE boards (id int PRIMARY KEY, name text, made_by text);
CREATE TABLE members (user_id text, board_id int REFERENCES boards, may_write boolean DEFAULT true, muted boolean DEFAULT false,
                      PRIMARY KEY (user_id, board_id));
CREATE TABLE lists (id int PRIMARY KEY, board_id int REFERENCES boards, name text);
CREATE TABLE cards (id int PRIMARY KEY, list_id int REFERENCES lists, name text CHECK (name <> ''), is_draft boolean DEFAULT false,
                    author text, votes int DEFAULT 0);

INSERT INTO boards SELECT n, 'board ' || n FROM generate_series(1, 3) n;
INSERT INTO members VALUES ('ann', 1, true), ('ann', 2, false), ('ben', 1, true), ('ben', 3, true);
INSERT INTO lists SELECT id * 10, id, 'list ' || id FROM boards;
INSERT INTO cards SELECT id * 10, id, 'card ' || board_id, false, 'ben' FROM lists;

CREATE FUNCTION admit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO members VALUES (NEW.made_by, NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER admit AFTER INSERT ON boards FOR EACH ROW WHEN (NEW.made_by IS NOT NULL) EXECUTE FUNCTION admit();

CREATE FUNCTION my_boards(who text) RETURNS SETOF int STABLE
BEGIN ATOMIC SELECT board_id FROM members WHERE user_id = who; END;
CREATE FUNCTION writable_boards(who text) RETURNS SETOF int STABLE
BEGIN ATOMIC SELECT board_id FROM members WHERE user_id = who AND may_write; END;

CALL sync_track('boards', 'id', groups => 'my_boards');
CALL sync_track('members', 'user_id');
CALL sync_share('members', 'board_id', 'my_boards');
CALL sync_track('lists', 'board_id', groups => 'my_boards');
CALL sync_track('cards', 'board_id', groups => 'my_boards', parent => 'list_id', filter => 'NOT is_draft');
