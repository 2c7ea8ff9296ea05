CREATE TABLE projects (id int PRIMARY KEY, name text);
CREATE TABLE managers (user_id text, project_id int REFERENCES projects, PRIMARY KEY (user_id, project_id));
CREATE TABLE boards (id int PRIMARY KEY, project_id int NOT NULL REFERENCES projects, name text);
CREATE TABLE members (user_id text, board_id int REFERENCES boards ON DELETE CASCADE, PRIMARY KEY (user_id, board_id));
CREATE TABLE labels (id int PRIMARY KEY, board_id int NOT NULL REFERENCES boards ON DELETE CASCADE, name text);
CREATE TABLE lists (id int PRIMARY KEY, board_id int NOT NULL REFERENCES boards ON DELETE CASCADE, name text);
CREATE TABLE cards (id int PRIMARY KEY, list_id int REFERENCES lists ON DELETE SET NULL, name text);
CREATE TABLE tasks (id int PRIMARY KEY, card_id int NOT NULL REFERENCES cards ON DELETE CASCADE, name text);
CREATE TABLE comments (id int PRIMARY KEY, card_id int NOT NULL REFERENCES cards ON DELETE CASCADE, name text);
CREATE TABLE card_labels (card_id int REFERENCES cards ON DELETE CASCADE, label_id int REFERENCES labels ON DELETE CASCADE,
                          PRIMARY KEY (card_id, label_id));

INSERT INTO projects SELECT generate_series(0, 2);
INSERT INTO boards SELECT n, n % 3 FROM generate_series(0, 5) n;
INSERT INTO labels SELECT n, n % 6 FROM generate_series(0, 11) n;
INSERT INTO lists SELECT n, n % 6 FROM generate_series(0, 11) n;
INSERT INTO cards SELECT n, n % 12 FROM generate_series(0, 23) n;
INSERT INTO tasks SELECT n, n % 24 FROM generate_series(0, 47) n;
INSERT INTO comments SELECT n, n % 24 FROM generate_series(0, 47) n;
INSERT INTO card_labels SELECT n, n % 12 FROM generate_series(0, 23) n;
INSERT INTO managers VALUES ('ann', 0);
INSERT INTO members VALUES ('ann', 1), ('ben', 1), ('ben', 2);

-- A user has the boards that she is a member of, and all boards of the projects that she manages.
CREATE FUNCTION my_boards(who text) RETURNS SETOF int STABLE
BEGIN ATOMIC
    SELECT board_id FROM members WHERE user_id = who
    UNION ALL SELECT id FROM boards JOIN managers USING (project_id) WHERE user_id = who;
END;
CREATE FUNCTION my_projects(who text) RETURNS SETOF int STABLE
BEGIN ATOMIC
    SELECT project_id FROM managers WHERE user_id = who
    UNION ALL SELECT project_id FROM boards JOIN members ON board_id = id WHERE user_id = who;
END;
