-- The functions of a store. Frequent statements are functions because the server caches their
-- plans, whereas a prepared statement would be lost behind a transaction pooler. Their SET clauses
-- keep a plan that was made for an empty table efficient for a full one. Each query in a function
-- starts an executor, which costs more than most of them do, so a probe guards the expensive ones,
-- and an assignment to `ignored` replaces PERFORM.
--
-- schema.c runs this file on a new store, and on one whose functions are of an earlier revision. So
-- every revision of format 1 has the same objects with the same signatures: clients of earlier
-- revisions call them, `pg_restore --clean` of an earlier dump must be able to drop the schema, and
-- replacing a function needs no lock that pg_dump holds. CREATE OR REPLACE cannot rename a
-- parameter.

CREATE OR REPLACE FUNCTION dibs.now_ms() RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint $$;

-- Fails on a standby, on an incomplete store and on another store. Returns the origin: a text that
-- changes when the server restarts or any table is restored, since a dump or a copy of the files
-- includes the change log. An epoch with the current origin proves that completeness was checked.
--
-- `expected` is the store's identity XOR the client's revision. Functions of an earlier revision
-- reject it, which is how a client detects them without an additional statement.
--
-- The completeness check, which schema.c also runs alone before it replaces the functions, reads
-- everything with the caller's snapshot, the catalog too. A restore loads each table with one COPY,
-- which commits all rows or none, and builds a table's indexes after that. But it can be told to
-- build them first, and it continues after a failed COPY. So a table is complete if it has its
-- indexes and a row. An empty one needs evidence that it was empty in the dump: a comment, which
-- writers maintain and which is restored before any data. The comment is on the function that
-- writes the table, since commenting on a table would wait for VACUUM.
CREATE OR REPLACE FUNCTION dibs.vouch(expected bigint) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    revision CONSTANT bigint := 1; -- FUNCTIONS_REVISION in connection.h
    current_origin text;
    store_identity bigint;
    epoch_origins text[];
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE 'the server is a standby, whose answers can be out of date';
    END IF;
    -- With a variable in it, this query would be planned again in every write.
    SELECT identity, concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), tableoid, xmin,
            pg_relation_filenode('dibs.names'), pg_relation_filenode('dibs.reserved')),
        ARRAY(SELECT origin FROM dibs.feed)
    INTO store_identity, current_origin, epoch_origins FROM dibs.settings;
    IF (current_origin = ANY (epoch_origins)) IS NOT TRUE THEN
    -- <completeness_check>
    DECLARE
        advice CONSTANT text := 'Wait for the restore to finish, or repeat it if it failed';
        row_count bigint := (SELECT count(*) FROM dibs.settings);
        header record;
        target record;
        has_rows boolean;
        empty_comment text;
    BEGIN
        IF row_count <> 1 THEN
            RAISE 'the store is incomplete: dibs.settings has % rows instead of 1. %',
                row_count, advice USING ERRCODE = 'DB003';
        END IF;
        SELECT identity, xmin, pg_relation_filenode(tableoid) <> tableoid AS was_truncated
        INTO header FROM dibs.settings;
        FOR target IN
            SELECT name, writer, name::regclass::oid AS oid, i.indexrelid, c.xmin AS key_xmin,
                obj_description(to_regproc(writer), 'pg_proc') AS comment,
                index_count > (SELECT count(*) FROM pg_index WHERE indrelid = name::regclass)
                    OR writer IS NOT NULL AND c.oid IS NULL AS lacks_index
            FROM (VALUES ('dibs.names', 'dibs.write', 2), ('dibs.reserved', 'dibs.reserve', 1),
                ('dibs.changes', NULL, 1)) required (name, writer, index_count)
            LEFT JOIN pg_constraint c ON c.conrelid = name::regclass AND c.contype = 'p'
            LEFT JOIN pg_index i ON i.indexrelid = c.conindid
            -- The transaction that creates the store has not built its indexes yet.
            WHERE header.xmin IS DISTINCT FROM pg_current_xact_id_if_assigned()::xid
            ORDER BY lacks_index DESC
        LOOP
            IF target.lacks_index THEN
                RAISE 'the store is incomplete: % lacks an index. %', target.name, advice
                    USING ERRCODE = 'DB003';
            END IF;
            CONTINUE WHEN target.writer IS NULL;
            EXECUTE format('SELECT EXISTS (SELECT FROM %s)', target.name) INTO has_rows;
            empty_comment := format('%s may be empty in store %s', target.name, header.identity);
            CONTINUE WHEN has_rows OR target.comment = empty_comment;

            -- Without a comment, as from dibs 0.1.0, the catalog shows how the table was loaded.
            CONTINUE WHEN target.comment IS NULL AND CASE
                -- By the transaction that created or restored the whole store.
                WHEN target.key_xmin = header.xmin THEN true
                -- By a parallel restore, whose TRUNCATE commits with the COPY.
                WHEN pg_relation_filenode(target.oid) <> target.oid
                    AND pg_relation_filenode(target.indexrelid) = target.indexrelid THEN true
                WHEN pg_relation_filenode(target.oid) = target.oid AND header.was_truncated
                    THEN false
                -- Before its key was built, and with no trace of a COPY that was rolled back.
                ELSE age(target.key_xmin) < age(header.xmin)
                    AND (pg_stat_get_tuples_deleted(target.oid) > 0
                        OR pg_stat_get_tuples_inserted(target.oid)
                            + pg_relation_size(target.oid) = 0)
            END;
            RAISE 'the store is incomplete: % is empty. %. If the table should be empty, run: '
                'COMMENT ON FUNCTION % IS %', target.name, advice, target.writer,
                quote_literal(empty_comment) USING ERRCODE = 'DB003';
        END LOOP;
    END;
    -- </completeness_check>
    END IF;
    IF (store_identity # expected) NOT BETWEEN 0 AND revision THEN
        RAISE 'the store was replaced by another since it was opened' USING ERRCODE = 'DB001';
    END IF;
    RETURN current_origin;
END $$;

-- Makes this transaction's commit durable, and enables the warning for a commit that no standby
-- confirmed. `patience_ms` is the lock timeout. The client sets dibs.durability to 'none', 'fsync'
-- (the default) or 'standby'.
CREATE OR REPLACE FUNCTION dibs.prepare_commit(identity bigint, patience_ms bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    durability text := current_setting('dibs.durability', true);
    ignored text;
BEGIN
    IF durability IS DISTINCT FROM 'none' AND current_setting('fsync') = 'off' THEN
        RAISE 'the server runs with fsync off, so a power cut could undo a write. Turn fsync on, '
            'or add dibs_durability=unchecked to the URL if its storage is durable without it'
            USING ERRCODE = 'DB004';
    END IF;
    IF durability = 'standby' AND (current_setting('synchronous_standby_names') = ''
            OR current_setting('max_wal_senders') = '0') THEN
        RAISE 'the URL names several hosts, but the primary has no synchronous standby, so a '
            'failover could undo a write and grant the name again. Set synchronous_standby_names, '
            'or add dibs_durability=unchecked to the URL to accept that' USING ERRCODE = 'DB004';
    END IF;
    PERFORM set_config('lock_timeout', patience_ms::text, true),
        set_config('client_min_messages', 'warning', true),
        set_config('synchronous_commit', CASE current_setting('synchronous_commit')
            WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true);
    LOCK dibs.names, dibs.reserved IN ACCESS SHARE MODE; -- no TRUNCATE may follow the check
    ignored := dibs.vouch(identity);
END $$;

-- `place` is the 1-based index in `keys`. If no key is found, returns one row with only `now_ms`.
CREATE OR REPLACE FUNCTION dibs.get(identity bigint, keys bytea[])
RETURNS TABLE (key bytea, spelling bytea, owner bytea, since_ms bigint, held_until_ms bigint,
    cooling_until_ms bigint, renamed_from bigint, stamp bigint, place bigint, now_ms bigint)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    start_ms bigint := dibs.now_ms();
    ignored text;
BEGIN
    RETURN QUERY SELECT stored.*, requested.ordinal, start_ms
        FROM unnest(keys) WITH ORDINALITY requested (key, ordinal),
        LATERAL (SELECT * FROM dibs.names n WHERE n.key = requested.key LIMIT 1) stored;
    IF NOT FOUND THEN
        now_ms := start_ms;
        RETURN NEXT;
    END IF;
    -- Last, with dibs.names locked: a table that was reloaded after the snapshot reads as empty.
    ignored := dibs.vouch(identity);
END $$;

-- A cursor is a snapshot: it has seen the ids below `unseen`, except those `pending`, which ascend.
-- The first row is the next cursor, as its epoch and snapshot. Returns no rows if begin_epoch() is
-- due, as when a change has an id beyond the snapshot, which only a restore can have inserted.
--
-- A write that follows a claim has read the claim's version before it began, so its id is higher:
-- in the order of ids, a key's last change is never a superseded claim.
CREATE OR REPLACE FUNCTION dibs.poll(identity bigint, known_epoch bigint, unseen bigint,
    pending bigint[])
RETURNS TABLE (kind bigint, key bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    next_xid bigint := pg_snapshot_xmax(pg_current_snapshot())::text::bigint;
    oldest_xid bigint := coalesce(pending[1], unseen);
    newest_xid bigint; -- NULL if no change can be new to the cursor
    current_origin text;
    state dibs.feed;
BEGIN
    -- dibs.changes is locked before dibs.settings and dibs.feed. `pg_restore --clean` locks them in
    -- that order, and with --single-transaction would otherwise be aborted by a deadlock.
    IF NOT pg_is_in_recovery() THEN
        SELECT xid INTO newest_xid FROM dibs.changes WHERE xid >= least(oldest_xid, next_xid)
        ORDER BY xid DESC LIMIT 1;
    END IF;
    current_origin := dibs.vouch(identity);
    SELECT * INTO state FROM dibs.feed WHERE origin = current_origin;
    IF NOT FOUND OR newest_xid >= next_xid THEN
        RETURN;
    END IF;
    kind := state.epoch;
    key := pg_snapshot_send(pg_current_snapshot());
    RETURN NEXT;
    IF known_epoch <> state.epoch OR oldest_xid < state.pruned THEN
        RETURN QUERY VALUES (3::bigint, NULL::bytea), (4, NULL);
    ELSIF newest_xid IS NOT NULL THEN
        RETURN QUERY SELECT unnest(kinds), unnest(keys) FROM (
            SELECT * FROM dibs.changes WHERE xid = ANY (pending)
            UNION ALL SELECT * FROM dibs.changes WHERE xid >= unseen ORDER BY xid) commits;
    END IF;
END $$;

-- Begins the epoch `fresh`, and takes no lock that pg_dump holds. A dump's changes can have ids
-- that this server has yet to use, so those are deleted first, in batches that fit a short timeout:
-- the client polls and calls again. Concurrent writers lose nothing, since every cursor of the
-- epoch is later than the deletion.
CREATE OR REPLACE FUNCTION dibs.begin_epoch(identity bigint, fresh bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    batch_size CONSTANT bigint := 4096;
    deleted_count bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(1684628083, 1);
    IF EXISTS (SELECT FROM dibs.poll(identity, 0, 0, '{}')) THEN
        RETURN;
    END IF;
    DELETE FROM dibs.feed WHERE origin <> 'purge clock';
    DELETE FROM dibs.changes WHERE ctid = ANY (ARRAY(SELECT ctid FROM dibs.changes
        WHERE xid >= pg_snapshot_xmin(pg_current_snapshot())::text::bigint LIMIT batch_size));
    GET DIAGNOSTICS deleted_count = ROW_COUNT;
    IF deleted_count = batch_size THEN
        RETURN;
    END IF;
    INSERT INTO dibs.feed SELECT 0, 'purge clock' WHERE NOT EXISTS (SELECT FROM dibs.feed);
    INSERT INTO dibs.feed VALUES (fresh, dibs.vouch(identity));

    -- Calls without mutations add the comments that the completeness check reads.
    IF obj_description('dibs.write'::regproc, 'pg_proc') IS NULL THEN
        PERFORM dibs.write('{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', 1, 0);
    END IF;
    IF obj_description('dibs.reserve'::regproc, 'pg_proc') IS NULL THEN
        PERFORM dibs.reserve(NULL, NULL);
    END IF;
END $$;

-- Advances `pruned` to the xmin of ten minutes ago, so it never passes a more recent cursor,
-- however long a transaction stays open. Waits for no lock. A `next_due` that is far in the future
-- was set under a wrong clock.
CREATE OR REPLACE FUNCTION dibs.prune() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    current_origin text := dibs.vouch(identity) FROM dibs.settings;
BEGIN
    UPDATE dibs.feed SET pruned = next_pruned, next_due = now() + interval '10 minutes',
        next_pruned = pg_snapshot_xmin(pg_current_snapshot())::text::bigint
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM dibs.feed WHERE origin = current_origin
        AND (next_due <= now() OR next_due > now() + interval '20 minutes')
        FOR UPDATE SKIP LOCKED));
    DELETE FROM dibs.changes WHERE ctid = ANY (ARRAY(SELECT ctid FROM dibs.changes
        WHERE xid < (SELECT min(pruned) FROM dibs.feed WHERE origin = current_origin)
        ORDER BY xid LIMIT 256 FOR UPDATE SKIP LOCKED));
END $$;

-- Applies each atomic write whose expected versions match, sets the version of its records to
-- `fresh`, and returns the ordinals of the others. The arrays have an element for each mutation:
-- `stamps` has its expected version, and `units` the ordinal of its atomic write.
--
-- No two calls can deadlock. Step 1 waits for locks in key order, and has changed nothing. Step 2
-- waits in key order for rows that others have changed, never for those they have only locked.
-- Steps 3 and 4 do not wait. Step 5 waits only for a call that has no wait left.
CREATE OR REPLACE FUNCTION dibs.write(keys bytea[], spellings bytea[], owners bytea[],
    sinces bigint[], holds bigint[], coolings bigint[], renames bigint[], stamps bigint[],
    units bigint[], removals bigint[], fresh bigint, bulk bigint)
RETURNS SETOF bigint LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    expects_records boolean := 0 <> ANY (stamps);
    conflicted bigint[] := '{}';
    hour_ms CONSTANT bigint := 3600000;
    now_ms bigint := dibs.now_ms();
    confirmed_ms bigint;
    sampled_ms bigint;
    cutoff_ms bigint;
    old_comment text;
    new_comment text;
BEGIN
    -- 1. Lock the records that are expected to exist.
    IF expects_records THEN
        conflicted := ARRAY(SELECT ordinal FROM (
            SELECT * FROM unnest(keys, stamps, units) e (key, stamp, ordinal)
            WHERE stamp IS NOT NULL ORDER BY key OFFSET 0) e
        WHERE e.stamp IS DISTINCT FROM (
            SELECT coalesce(n.stamp, 1) FROM dibs.names n WHERE n.key = e.key FOR UPDATE));
    END IF;

    -- 2. Insert those expected to be absent, even for a removal: that makes the commit write WAL.
    WITH requested AS (
        SELECT *
        FROM unnest(keys, spellings, owners, sinces, holds, coolings, renames, stamps, units)
            e (key, spelling, owner, since, hold, cooling, renamed, stamp, ordinal)
        WHERE stamp IS NULL
    ), inserted AS (
        INSERT INTO dibs.names
        SELECT key, spelling, owner, since, hold, cooling, renamed, fresh
        FROM requested ORDER BY key
        ON CONFLICT (key) DO NOTHING RETURNING key
    )
    SELECT conflicted || ARRAY(
        SELECT ordinal FROM requested WHERE key NOT IN (SELECT key FROM inserted)) INTO conflicted;

    -- 3. Undo the inserts of conflicted writes, and apply the remaining mutations of the others.
    IF cardinality(conflicted) > 0 THEN
        DELETE FROM dibs.names WHERE stamp = fresh AND key = ANY (ARRAY(
            SELECT key FROM unnest(keys, units) e (key, ordinal)
            WHERE ordinal IN (SELECT unnest(conflicted))));
    END IF;
    IF 1 = ANY (removals) THEN
        DELETE FROM dibs.names WHERE key = ANY (ARRAY(
            SELECT key FROM unnest(keys, units, removals) e (key, ordinal, removal)
            WHERE removal = 1 AND ordinal NOT IN (SELECT unnest(conflicted))));
    END IF;
    IF expects_records THEN
        INSERT INTO dibs.names SELECT key, spelling, owner, since, hold, cooling, renamed, fresh
        FROM unnest(keys, spellings, owners, sinces, holds, coolings, renames, stamps, units,
            removals)
            e (key, spelling, owner, since, hold, cooling, renamed, stamp, ordinal, removal)
        WHERE stamp IS NOT NULL AND removal IS NULL AND ordinal NOT IN (SELECT unnest(conflicted))
        ON CONFLICT (key) DO UPDATE SET
            (spelling, owner, since_ms, held_until_ms, cooling_until_ms, renamed_from, stamp) =
            (excluded.spelling, excluded.owner, excluded.since_ms, excluded.held_until_ms,
             excluded.cooling_until_ms, excluded.renamed_from, excluded.stamp);
    END IF;

    IF bulk = 1 THEN
        INSERT INTO dibs.changes (kinds) VALUES ('{4}');
    ELSIF cardinality(keys) > 0
            AND array_remove(conflicted || holds || coolings || removals, NULL) = '{}' THEN
        -- Only claims, all applied: the common case needs no aggregation.
        INSERT INTO dibs.changes (kinds, keys)
        VALUES (array_fill(1::bigint, ARRAY[cardinality(keys)]), keys);
    ELSE
        INSERT INTO dibs.changes (kinds, keys)
        SELECT array_agg(CASE num_nonnulls(hold, cooling, removal) WHEN 0 THEN 1 ELSE 2 END),
            array_agg(key)
        FROM unnest(keys, holds, coolings, units, removals) e (key, hold, cooling, ordinal, removal)
        WHERE ordinal NOT IN (SELECT unnest(conflicted)) HAVING count(*) > 0;
    END IF;

    -- 4. Purge records that expired an hour before the confirmed time. The purge clock holds a
    -- sample of the server's clock in `next_pruned`. A commit an hour later confirms it, by moving
    -- it to `pruned`; one that finds it in the future discards it. So the first commits under a
    -- wrong clock confirm only a time from before the jump.
    SELECT min(pruned), min(next_pruned) INTO confirmed_ms, sampled_ms
    FROM dibs.feed WHERE origin = 'purge clock';
    IF now_ms NOT BETWEEN sampled_ms - 1000 AND sampled_ms + hour_ms THEN
        UPDATE dibs.feed SET next_pruned = now_ms,
            pruned = CASE WHEN now_ms > sampled_ms THEN sampled_ms ELSE least(pruned, now_ms) END
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM dibs.feed
            WHERE origin = 'purge clock' AND next_pruned = sampled_ms FOR UPDATE SKIP LOCKED));
    END IF;
    IF fresh % 16 = 0 THEN
        PERFORM dibs.prune();
    END IF;
    cutoff_ms := least(coalesce(confirmed_ms, 0), now_ms) - hour_ms;
    PERFORM FROM dibs.names WHERE greatest(held_until_ms, cooling_until_ms) <= cutoff_ms
    ORDER BY greatest(held_until_ms, cooling_until_ms) LIMIT 1;
    IF FOUND THEN
        DELETE FROM dibs.names WHERE key = ANY (ARRAY(
            SELECT key FROM dibs.names WHERE greatest(held_until_ms, cooling_until_ms) <= cutoff_ms
            ORDER BY greatest(held_until_ms, cooling_until_ms)
            LIMIT cardinality(keys) + 64 FOR UPDATE SKIP LOCKED));
    END IF;

    -- 5. Maintain the comment that the completeness check reads. The row that proves the table
    -- non-empty is locked, so a transaction that deletes it reaches this step later.
    old_comment := (SELECT description FROM pg_description
        WHERE (objoid, classoid, objsubid) = ('dibs.write'::regproc, 'pg_proc'::regclass, 0));
    IF FOUND OR 1 = ANY (removals) OR old_comment IS DISTINCT FROM 'dibs.names has rows' THEN
        PERFORM FROM dibs.names WHERE key = ANY (keys) LIMIT 1 FOR KEY SHARE SKIP LOCKED;
        IF NOT FOUND THEN
            PERFORM FROM dibs.names ORDER BY key LIMIT 1 FOR KEY SHARE SKIP LOCKED;
        END IF;
        new_comment := CASE WHEN FOUND THEN 'dibs.names has rows'
            ELSE (SELECT 'dibs.names may be empty in store ' || identity FROM dibs.settings) END;
        IF new_comment IS DISTINCT FROM old_comment THEN
            EXECUTE format('COMMENT ON FUNCTION dibs.write IS %L', new_comment);
        END IF;
    END IF;
    IF cardinality(conflicted) > 0 THEN
        RETURN QUERY SELECT unnest(conflicted);
    END IF;
END $$;

-- Inserting and deleting the empty pattern serializes the calls, and makes the commit write WAL.
-- With NULL arrays it only maintains the comment that the completeness check reads.
CREATE OR REPLACE FUNCTION dibs.reserve(removed bytea[], added bytea[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO dibs.reserved VALUES ('');
    DELETE FROM dibs.reserved WHERE pattern IN (SELECT unnest(removed || ''::bytea));
    INSERT INTO dibs.reserved SELECT unnest(added) ON CONFLICT DO NOTHING;
    INSERT INTO dibs.changes (kinds) SELECT '{3}' WHERE added IS NOT NULL;
    EXECUTE format('COMMENT ON FUNCTION dibs.reserve IS %L',
        CASE WHEN EXISTS (SELECT FROM dibs.reserved) THEN 'dibs.reserved has rows'
        ELSE (SELECT 'dibs.reserved may be empty in store ' || identity FROM dibs.settings) END);
END $$;
