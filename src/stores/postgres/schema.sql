-- The tables of a store, in the schema `dibs`. They are created in one transaction with the first
-- records, and schema.c adds the indexes of `names` after those are loaded.
--
-- In a record, NULL stands for empty or 0, and takes no space.

DO $$ BEGIN
    -- IF NOT EXISTS would need the CREATE privilege even if the schema exists.
    IF to_regnamespace('dibs') IS NULL THEN
        CREATE SCHEMA dibs;
    END IF;
END $$;

CREATE TABLE dibs.settings (
    format bigint NOT NULL,
    identity bigint NOT NULL,
    rule bigint NOT NULL,
    rule_version bigint NOT NULL,
    min_length bigint NOT NULL,
    max_length bigint NOT NULL,
    cooldown_ms bigint NOT NULL
);

CREATE TABLE dibs.names (
    key bytea NOT NULL,
    spelling bytea, -- NULL if it is the key
    owner bytea,
    since_ms bigint,
    held_until_ms bigint,
    cooling_until_ms bigint,
    renamed_from bigint,
    stamp bigint -- the record's version; NULL, which reads as 1, until a write after the import
);

CREATE TABLE dibs.reserved (pattern bytea PRIMARY KEY);

-- The change log: a row for each commit, indexed by its transaction id. After a crash or a failover
-- ids can be reused, but both also empty these two tables, which ends the epoch of every cursor.
CREATE UNLOGGED TABLE dibs.changes (
    xid bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint,
    kinds bigint[] NOT NULL, -- 1 claimed, 2 otherwise written, 3 reserved list, 4 bulk load
    keys bytea[]
);
CREATE INDEX ON dibs.changes (xid);

-- One row describes the change log's current epoch. In another, whose `origin` is 'purge clock',
-- `pruned` and `next_pruned` are times instead of transaction ids: see dibs.write().
CREATE UNLOGGED TABLE dibs.feed (
    epoch bigint NOT NULL,
    origin text NOT NULL,
    pruned bigint NOT NULL DEFAULT 0, -- changes below this id may be deleted
    next_pruned bigint NOT NULL DEFAULT 0,
    next_due timestamptz NOT NULL DEFAULT now()
);
