-- postern as the OAuth client of upstream servers.

CREATE TABLE upstream_client_record (
    -- Which client postern is at a service's authorization server. Deleting a row is safe.
    service TEXT PRIMARY KEY,
    destination TEXT NOT NULL,
    issuer TEXT NOT NULL, -- the only server that may see this client
    client_id TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    sealed BLOB, -- the registration; NULL for a client that the configuration gives
    confirmed_at INTEGER NOT NULL -- when the server last showed that it knows the client
) STRICT;

CREATE TABLE upstream_attempt_record (
    -- A browser that was sent to an upstream's authorization server.
    hash BLOB PRIMARY KEY, -- of the state, the browser's cookie and the user together
    user_id TEXT NOT NULL,
    service TEXT NOT NULL,
    destination TEXT NOT NULL,
    sealed BLOB NOT NULL,
    stage INTEGER NOT NULL DEFAULT 0, -- 1 once the browser is back, 2 once that is dealt with
    problem TEXT,
    started_at_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX upstream_attempt_by_user ON upstream_attempt_record (user_id, started_at_ms);

-- What the upstream has asked for beyond the login's scope. The next login includes it.
ALTER TABLE connection_record ADD COLUMN wanted_scope TEXT;

ALTER TABLE revocation_record ADD COLUMN attempts INTEGER NOT NULL DEFAULT 0;
ALTER TABLE revocation_record ADD COLUMN retry_at INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER user_removed_ends_upstream_attempts AFTER DELETE ON user_record BEGIN
    DELETE FROM upstream_attempt_record WHERE user_id = old.id;
END;
