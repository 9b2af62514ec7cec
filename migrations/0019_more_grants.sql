-- The device grant (RFC 8628), and the JWT bearer grant (RFC 7523) for people and for workloads.

CREATE TABLE device_record (
    -- A device's request. Allowing it adds a row with the same hash to code_record, so whatever
    -- ends a waiting authorization code ends this approval too.
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE, -- random; how the pages name it
    hash BLOB NOT NULL UNIQUE, -- SHA-256 of the device code
    user_code_mac BLOB NOT NULL UNIQUE, -- keyed, since a user code is short
    client_id TEXT NOT NULL,
    service TEXT, -- NULL if the user is to choose
    binding TEXT,
    scope TEXT, -- as requested
    address TEXT NOT NULL, -- of the device, for the consent page
    network TEXT NOT NULL, -- likewise; the one that holds the most gives way at the limit
    expires_at INTEGER NOT NULL,
    polled_at_ms INTEGER NOT NULL DEFAULT 0,
    answered_by TEXT, -- a user's id
    allowed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX device_by_network ON device_record (network, client_id);
CREATE INDEX device_by_expiry ON device_record (expires_at);

-- A leaky bucket of wrong user codes, kept as the time at which it is empty again.
ALTER TABLE user_record ADD COLUMN user_code_misses_until INTEGER NOT NULL DEFAULT 0;

-- The `iss` and `sub` of the tokens by which a workload proves that it is this client.
ALTER TABLE client_record ADD COLUMN workload_issuer TEXT;
ALTER TABLE client_record ADD COLUMN workload_subject TEXT;
ALTER TABLE client_record ADD COLUMN workload_reuse INTEGER NOT NULL DEFAULT 0;
CREATE INDEX client_by_workload ON client_record (workload_issuer, workload_subject)
WHERE workload_issuer IS NOT NULL;

CREATE TABLE issuer_keys_record (
    -- The keys of an issuer of assertions. Deleting a row has them fetched again.
    url TEXT PRIMARY KEY, -- of the issuer's metadata, or of its JWK Set
    issuer TEXT, -- as its metadata spells it
    keys TEXT, -- from the last fetch that was answered
    fresh_until INTEGER NOT NULL,
    tried_at INTEGER NOT NULL,
    problem TEXT, -- of the last fetch
    misses INTEGER NOT NULL -- fetches in a row that verified nothing
) STRICT;

-- device, id-jag or workload. NULL for the flows that the other columns tell apart.
ALTER TABLE grant_record ADD COLUMN flow TEXT;

DROP VIEW grants;
CREATE VIEW grants AS SELECT
    -- One approval of one client for one service. A personal token's grant has no client_id, and
    -- a machine client's has no user. flow: code, device, id-jag, personal, machine or workload
    -- DELETE FROM grants WHERE user = 'alice';  revokes them, their tokens and their consent
    g.id, u.name AS user, g.client_id, g.service, g.scope,
    datetime(g.created_at, 'unixepoch') AS created_at,
    datetime(g.last_used_at, 'unixepoch') AS last_used_at, -- to the minute; NULL for never
    g.label, -- of a personal token
    CASE WHEN g.flow IS NOT NULL THEN g.flow WHEN g.client_id IS NULL THEN 'personal'
        WHEN g.user_id IS NULL THEN 'machine' ELSE 'code' END AS flow
FROM grant_record g LEFT JOIN user_record u ON u.id = g.user_id;

CREATE TRIGGER grants_delete INSTEAD OF DELETE ON grants BEGIN
    INSERT INTO audit_record (at, event, user, client_id, service, detail)
    VALUES (unixepoch(), 'grant.revoked', old.user, old.client_id, old.service,
            'grant ' || old.id || ': in SQL');
    DELETE FROM grant_record WHERE id = old.id;
END;

CREATE VIEW workloads AS SELECT
    -- The machine clients that prove themselves by their platform's tokens. Read-only.
    client_id, name, workload_issuer AS issuer, workload_subject AS subject, service, scope,
    workload_reuse AS reuse
FROM client_record WHERE workload_issuer IS NOT NULL;
