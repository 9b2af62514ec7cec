-- What each user has stored for a service: secrets that they typed, or tokens from its upstream.

CREATE TABLE connection_record (
    user_id TEXT NOT NULL,
    service TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('secret', 'oauth')),
    name TEXT NOT NULL, -- of a secret; empty for oauth
    destination TEXT NOT NULL, -- a digest of the command or upstream origin that may get it
    key_id TEXT NOT NULL, -- tells the vault key that sealed it; the same in every row
    sealed BLOB NOT NULL, -- opens only with the five columns from user_id to destination
    serial INTEGER NOT NULL, -- random; new whenever the user connects
    version INTEGER NOT NULL DEFAULT 0, -- counts the refreshes since then
    claimed_until_ms INTEGER NOT NULL DEFAULT 0, -- by the process that is refreshing it
    created_at INTEGER NOT NULL,
    PRIMARY KEY (user_id, service, kind, name)
) STRICT;

CREATE TABLE revocation_record (
    -- Upstream tokens that were disconnected, by any process, until the server has revoked them.
    serial INTEGER PRIMARY KEY,
    user_id TEXT NOT NULL,
    service TEXT NOT NULL,
    destination TEXT NOT NULL,
    sealed BLOB NOT NULL
) STRICT;

-- What `postern secret set` needs to know of the configuration.
ALTER TABLE server_record ADD COLUMN vault_key_file TEXT; -- NULL: vault.key
ALTER TABLE service_record ADD COLUMN destination TEXT; -- NULL: it has no connections
ALTER TABLE service_record ADD COLUMN secret_names TEXT NOT NULL DEFAULT '';
ALTER TABLE service_record ADD COLUMN is_upstream INTEGER NOT NULL DEFAULT 0;

CREATE VIEW connections AS SELECT
    -- What users have stored for services; the values are never shown. kind: secret, which has a
    -- name, or oauth.
    -- DELETE FROM connections WHERE user = 'alice' AND service = 'github';  disconnects her
    u.name AS user, c.service, c.kind, nullif(c.name, '') AS name,
    datetime(c.created_at, 'unixepoch') AS created_at
FROM connection_record c JOIN user_record u ON u.id = c.user_id;

CREATE TRIGGER connections_delete INSTEAD OF DELETE ON connections BEGIN
    INSERT INTO audit_record (at, event, user, service, detail)
    VALUES (unixepoch(), 'connection.removed', old.user, old.service,
            old.kind || coalesce(' ' || old.name, '') || ', in SQL');
    DELETE FROM connection_record WHERE service = old.service AND kind = old.kind
        AND name = coalesce(old.name, '')
        AND user_id = (SELECT id FROM user_record WHERE name = old.user);
END;

CREATE TRIGGER connection_removed AFTER DELETE ON connection_record BEGIN
    INSERT INTO revocation_record (serial, user_id, service, destination, sealed)
    SELECT old.serial, old.user_id, old.service, old.destination, old.sealed
    WHERE old.kind = 'oauth';
    UPDATE server_record SET access_epoch = access_epoch + 1;
END;

CREATE TRIGGER user_removed_disconnects AFTER DELETE ON user_record BEGIN
    DELETE FROM connection_record WHERE user_id = old.id;
END;

CREATE TRIGGER user_disabled_disconnects AFTER UPDATE OF disabled ON user_record
WHEN new.disabled BEGIN
    -- Secrets stay: postern cannot revoke them, and they serve nobody while the user is disabled.
    INSERT INTO audit_record (at, event, user, service, detail)
    SELECT unixepoch(), 'connection.removed', old.name, service, 'oauth, as the user was disabled'
    FROM connection_record WHERE user_id = old.id AND kind = 'oauth';
    DELETE FROM connection_record WHERE user_id = old.id AND kind = 'oauth';
END;
