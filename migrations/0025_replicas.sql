-- What replicas need. SQLite has the same tables as PostgreSQL, so that one set of statements
-- serves both. From here on, a change to the schema also needs a file in postgres/.

CREATE TABLE sealed_key_record (
    -- The signing keys of a site on PostgreSQL. With SQLite they are files, and this is empty.
    created_at INTEGER PRIMARY KEY,
    sealed BLOB NOT NULL -- see store/oauth/sealed_keys.c
) STRICT;

-- Counts the sweep's removals of audit rows, so that two replicas do not both remove one excess.
ALTER TABLE continuity_record ADD COLUMN audit_batches INTEGER NOT NULL DEFAULT 0;

DROP INDEX assertion_unapproved;
CREATE INDEX assertion_unapproved ON assertion_record (expires_at) WHERE unapproved = 1;

-- A grant's current refresh token is its newest, which token_by_grant finds.
DROP INDEX refresh_by_grant;

-- The gate caches these columns too. No view writes them, but the shell can.
CREATE TRIGGER token_edited AFTER UPDATE OF hash, kind, grant_id, scope, issued_at, dpop_jkt
ON token_record BEGIN
    UPDATE server_record SET access_epoch = access_epoch + 1;
END;

CREATE TRIGGER grant_edited AFTER UPDATE OF user_id, client_id, service, binding ON grant_record BEGIN
    UPDATE server_record SET access_epoch = access_epoch + 1;
END;

CREATE TRIGGER user_renamed AFTER UPDATE OF name ON user_record BEGIN
    UPDATE server_record SET access_epoch = access_epoch + 1;
END;
