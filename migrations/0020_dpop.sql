-- DPoP (RFC 9449) and pushed requests (RFC 9126). A dpop_jkt is a key's thumbprint (RFC 7638).

ALTER TABLE code_record ADD COLUMN dpop_jkt TEXT;
ALTER TABLE token_record ADD COLUMN dpop_jkt TEXT; -- of an access token
ALTER TABLE grant_record ADD COLUMN dpop_jkt TEXT; -- and so of its refresh tokens
-- The grant had bearer refresh tokens before it was bound.
ALTER TABLE grant_record ADD COLUMN was_unbound INTEGER NOT NULL DEFAULT 0;
ALTER TABLE service_record ADD COLUMN requires_dpop INTEGER NOT NULL DEFAULT 0;

CREATE TABLE spent_record (
    -- Proofs and pushed requests that were used, until they expire (store/oauth/single_use.h).
    hash BLOB PRIMARY KEY,
    holder TEXT NOT NULL,
    position INTEGER NOT NULL, -- counts up for each holder
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX spent_by_holder ON spent_record (holder, position);
CREATE INDEX spent_by_expiry ON spent_record (expires_at);

-- Each view gains a last column. Its triggers go with it, and are made again.
DROP VIEW tokens;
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
        WHEN g.user_id IS NULL THEN 'machine' ELSE 'code' END AS flow,
    g.dpop_jkt -- the thumbprint of the DPoP key that the user's client last proved, or NULL
FROM grant_record g LEFT JOIN user_record u ON u.id = g.user_id;

CREATE VIEW tokens AS SELECT
    -- Tokens that have neither expired nor been rotated. kind: access, refresh or personal
    -- DELETE FROM tokens WHERE id = 7;  revokes the token's whole grant
    -- UPDATE tokens SET expires_at = datetime('now') WHERE id = 7;  shortens that token alone
    t.id, t.kind, t.grant_id, u.name AS user, g.client_id, g.service, t.scope,
    datetime(t.issued_at, 'unixepoch') AS issued_at,
    datetime(t.expires_at, 'unixepoch') AS expires_at,
    -- The thumbprint of the DPoP key that it is bound to; NULL for a bearer token.
    CASE t.kind WHEN 'refresh' THEN g.dpop_jkt ELSE t.dpop_jkt END AS dpop_jkt
FROM token_record t JOIN grant_record g ON g.id = t.grant_id
LEFT JOIN user_record u ON u.id = g.user_id
WHERE t.expires_at > unixepoch() AND t.used_at_ms IS NULL;

CREATE TRIGGER grants_delete INSTEAD OF DELETE ON grants BEGIN
    INSERT INTO audit_record (at, event, user, client_id, service, detail)
    VALUES (unixepoch(), 'grant.revoked', old.user, old.client_id, old.service,
            'grant ' || old.id || ': in SQL');
    DELETE FROM grant_record WHERE id = old.id;
END;

CREATE TRIGGER tokens_delete INSTEAD OF DELETE ON tokens BEGIN
    DELETE FROM grants WHERE id = old.grant_id;
END;

CREATE TRIGGER tokens_update INSTEAD OF UPDATE ON tokens BEGIN
    SELECT raise(ABORT, 'only tokens.expires_at can be changed')
    WHERE (new.id, new.kind, new.grant_id, new.user, new.client_id, new.service, new.scope,
           new.issued_at, new.dpop_jkt)
        IS NOT (old.id, old.kind, old.grant_id, old.user, old.client_id, old.service, old.scope,
                old.issued_at, old.dpop_jkt);
    SELECT raise(ABORT, 'expires_at must be a time like datetime(''now''), no later than it was')
    WHERE typeof(new.expires_at) != 'text' OR unixepoch(new.expires_at) IS NULL
        OR unixepoch(new.expires_at) > unixepoch(old.expires_at);
    INSERT INTO audit_record (at, event, user, client_id, service, detail)
    VALUES (unixepoch(), 'token.shortened', old.user, old.client_id, old.service,
            'token ' || old.id || ': until ' || datetime(new.expires_at) || ', in SQL');
    UPDATE token_record SET expires_at = unixepoch(new.expires_at) WHERE id = old.id;
END;
