-- A dump of a file that syncfeed-mirror 0.1.0 wrote.
PRAGMA application_id = 1937337955;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE _syncfeed_columns (
    table_name TEXT NOT NULL,
    position INTEGER NOT NULL,
    column_name TEXT NOT NULL,
    sqlite_name TEXT NOT NULL,
    -- NULL for a column that appeared after the table's last reset.
    postgres_type TEXT,
    key_position INTEGER,
    PRIMARY KEY (table_name, position)
);
INSERT INTO "_syncfeed_columns" VALUES('t',0,'flag','flag','flag',0);
INSERT INTO "_syncfeed_columns" VALUES('t',1,'price','price','price',1);
INSERT INTO "_syncfeed_columns" VALUES('t',2,'weight','weight','double precision',2);
INSERT INTO "_syncfeed_columns" VALUES('t',3,'late','late',NULL,NULL);
CREATE TABLE _syncfeed_state (
    user_id TEXT NOT NULL,
    feed TEXT NOT NULL,
    cursor TEXT
);
INSERT INTO "_syncfeed_state" VALUES('alice','default','a');
CREATE TABLE _syncfeed_tables (
    table_name TEXT PRIMARY KEY,
    sqlite_name TEXT NOT NULL
);
INSERT INTO "_syncfeed_tables" VALUES('t','t');
CREATE TABLE "t" ("flag" , "price" , "weight" REAL, "late", PRIMARY KEY ("flag", "price", "weight"));
INSERT INTO "t" VALUES(1,'1.50',0.0,'0.5');
INSERT INTO "t" VALUES(0,2,0.0,NULL);
COMMIT;
