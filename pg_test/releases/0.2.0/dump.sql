--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: pg_syncfeed; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS pg_syncfeed WITH SCHEMA public;


--
-- Name: EXTENSION pg_syncfeed; Type: COMMENT; Schema: -; Owner: -
--

COMMENT ON EXTENSION pg_syncfeed IS 'per-user change feeds and read watermarks';


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: members; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.members (
    user_id text NOT NULL,
    board_id integer NOT NULL,
    sync_version bigint DEFAULT 0 NOT NULL,
    last_read_row_id bigint DEFAULT 0 NOT NULL
);


--
-- Name: my_boards(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.my_boards(who text) RETURNS SETOF integer
    LANGUAGE sql STABLE
    BEGIN ATOMIC
 SELECT members.board_id
    FROM public.members
   WHERE (members.user_id = my_boards.who);
END;


--
-- Name: cards; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.cards (
    id integer NOT NULL,
    list_id integer,
    author text,
    title text,
    edited_at bigint,
    deleted_at bigint,
    board_id integer,
    sync_version bigint DEFAULT 0 NOT NULL
);


--
-- Name: cards_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.cards_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: cards_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.cards_id_seq OWNED BY public.cards.id;


--
-- Name: lists; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.lists (
    id integer NOT NULL,
    board_id integer,
    status text,
    sync_version bigint DEFAULT 0 NOT NULL
);


--
-- Name: cards id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cards ALTER COLUMN id SET DEFAULT nextval('public.cards_id_seq'::regclass);


--
-- Data for Name: cards; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.cards VALUES (1, 10, 'alice', NULL, NULL, NULL, 1, 781);


--
-- Data for Name: lists; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.lists VALUES (10, 1, 'open', 780);
INSERT INTO public.lists VALUES (11, 1, 'draft', 780);
INSERT INTO public.lists VALUES (20, 2, 'open', 780);


--
-- Data for Name: members; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.members VALUES ('alice', 1, 779, 0);
INSERT INTO public.members VALUES ('bob', 1, 779, 0);
INSERT INTO public.members VALUES ('bob', 2, 779, 0);


--
-- Data for Name: devices; Type: TABLE DATA; Schema: syncfeed; Owner: -
--

INSERT INTO syncfeed.devices VALUES ('default', 'alice', 'phone', 1, 2924531747351814591, '2026-12-30 11:29:56.666403+00', '[[0,"applied","{\"id\":1}"]]');


--
-- Data for Name: identity; Type: TABLE DATA; Schema: syncfeed; Owner: -
--



--
-- Data for Name: tracked; Type: TABLE DATA; Schema: syncfeed; Owner: -
--

INSERT INTO syncfeed.tracked VALUES ('public', 'lists', '{"time": null, "reads": null, "ready": true, "rules": [], "format": 2, "unread": null, "tracking": {"key": ["id"], "feed": "default", "owner": [{"column": "board_id", "groups": {"name": "my_boards", "takes": "text", "schema": "public"}}], "filter": {"text": "(status <> ''draft''::text)", "columns": ["status"], "is_built_in": true}, "ignore": [], "notify": false, "columns": null, "exclude": [], "soft_delete": null, "skip_unchanged": false, "numbers_as_text": false}, "stamped_in": -7243414959330733597}', DEFAULT);
INSERT INTO syncfeed.tracked VALUES ('public', 'cards', '{"push": {"ops": ["insert", "update"], "author": "author", "groups": {"name": "my_boards", "takes": "text", "schema": "public"}, "columns": ["title", "edited_at"]}, "time": null, "links": [{"owner": "board_id", "state": "ready", "parent": {"key": "id", "owner": "board_id", "table": {"name": "lists", "schema": "public"}}, "reference": "list_id"}], "reads": null, "ready": true, "rules": [{"ties": "incoming", "unit": "ms", "clock": "edited_at", "columns": null, "or_clock": "deleted_at", "max_skew_microseconds": 60000000}], "format": 2, "unread": null, "tracking": {"key": ["id"], "feed": "default", "owner": [{"column": "board_id", "groups": {"name": "my_boards", "takes": "text", "schema": "public"}}], "ignore": [], "notify": false, "columns": null, "exclude": [], "soft_delete": "deleted_at", "skip_unchanged": false, "numbers_as_text": false}, "stamped_in": -7243414959330733597}', DEFAULT);
INSERT INTO syncfeed.tracked VALUES ('public', 'members', '{"time": null, "reads": {"peer": "board_id", "notify": true, "watermark": "last_read_row_id", "normalizer": null, "registered": 851945396616092, "unread_flag": null}, "ready": true, "rules": [], "format": 2, "unread": {"id": "id", "peer": "board_id", "clamp": false, "sender": "author", "inbound": null, "messages": {"name": "cards", "schema": "public"}}, "tracking": {"key": ["user_id", "board_id"], "feed": "default", "owner": [{"column": "user_id", "groups": null}, {"column": "board_id", "groups": {"name": "my_boards", "takes": "text", "schema": "public"}}], "ignore": [], "notify": false, "columns": null, "exclude": [], "soft_delete": null, "skip_unchanged": false, "numbers_as_text": false}, "stamped_in": -7243414959330733597}', DEFAULT);


--
-- Name: cards_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.cards_id_seq', 1, true);


--
-- Name: cards cards_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cards
    ADD CONSTRAINT cards_pkey PRIMARY KEY (id);


--
-- Name: lists lists_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.lists
    ADD CONSTRAINT lists_pkey PRIMARY KEY (id);


--
-- Name: members members_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (user_id, board_id);


--
-- Name: cards_sync_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX cards_sync_idx ON public.cards USING btree (board_id, sync_version, id);


--
-- Name: cards_sync_parent_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX cards_sync_parent_idx ON public.cards USING btree (list_id);


--
-- Name: cards_sync_unread_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX cards_sync_unread_idx ON public.cards USING btree (board_id, id);


--
-- Name: lists_sync_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX lists_sync_idx ON public.lists USING btree (board_id, sync_version, id);


--
-- Name: members_sync_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX members_sync_idx ON public.members USING btree (user_id, sync_version, board_id);


--
-- Name: members_sync_idx1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX members_sync_idx1 ON public.members USING btree (board_id, sync_version, user_id);


--
-- Name: cards zzz_syncfeed_after; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_after AFTER DELETE ON public.cards FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write();

ALTER TABLE public.cards ENABLE ALWAYS TRIGGER zzz_syncfeed_after;


--
-- Name: lists zzz_syncfeed_after; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_after AFTER INSERT OR DELETE OR UPDATE ON public.lists FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write();

ALTER TABLE public.lists ENABLE ALWAYS TRIGGER zzz_syncfeed_after;


--
-- Name: members zzz_syncfeed_after; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_after AFTER DELETE ON public.members FOR EACH ROW EXECUTE FUNCTION syncfeed.after_write();

ALTER TABLE public.members ENABLE ALWAYS TRIGGER zzz_syncfeed_after;


--
-- Name: cards zzz_syncfeed_stamp; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON public.cards FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp();

ALTER TABLE public.cards ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp;


--
-- Name: lists zzz_syncfeed_stamp; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON public.lists FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp();

ALTER TABLE public.lists ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp;


--
-- Name: members zzz_syncfeed_stamp; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_stamp BEFORE INSERT OR UPDATE ON public.members FOR EACH ROW EXECUTE FUNCTION syncfeed.stamp();

ALTER TABLE public.members ENABLE ALWAYS TRIGGER zzz_syncfeed_stamp;


--
-- Name: cards zzz_syncfeed_truncate; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON public.cards FOR EACH STATEMENT EXECUTE FUNCTION syncfeed.truncated();

ALTER TABLE public.cards ENABLE ALWAYS TRIGGER zzz_syncfeed_truncate;


--
-- Name: lists zzz_syncfeed_truncate; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON public.lists FOR EACH STATEMENT EXECUTE FUNCTION syncfeed.truncated();

ALTER TABLE public.lists ENABLE ALWAYS TRIGGER zzz_syncfeed_truncate;


--
-- Name: members zzz_syncfeed_truncate; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER zzz_syncfeed_truncate AFTER TRUNCATE ON public.members FOR EACH STATEMENT EXECUTE FUNCTION syncfeed.truncated();

ALTER TABLE public.members ENABLE ALWAYS TRIGGER zzz_syncfeed_truncate;


--
-- Name: cards cards_list_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cards
    ADD CONSTRAINT cards_list_id_fkey FOREIGN KEY (list_id) REFERENCES public.lists(id);


--
-- PostgreSQL database dump complete
--


