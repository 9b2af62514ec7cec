-- Second factors: passkeys, authenticator apps (TOTP) and recovery codes.

CREATE TABLE factor_record (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('totp', 'passkey')),
    -- In base64url: the TOTP secret, encrypted under a key from mac.key, or the public key as DER.
    key_text TEXT NOT NULL,
    counter INTEGER NOT NULL, -- the last TOTP time step that was used, or the signature counter
    created_at INTEGER NOT NULL,
    last_used_at INTEGER,
    -- The rest is for passkeys.
    label TEXT,
    credential_id TEXT UNIQUE,
    rp_id TEXT, -- the host name that it was made for
    verifies_user INTEGER NOT NULL, -- WebAuthn's uvInitialized
    challenge_at_ms INTEGER NOT NULL DEFAULT 0 -- when the last challenge that it signed was issued
) STRICT;
CREATE INDEX factor_by_user ON factor_record (user_id);
CREATE INDEX factor_by_host ON factor_record (rp_id);

CREATE TABLE recovery_code_record (
    user_id TEXT NOT NULL,
    hash BLOB NOT NULL, -- SHA-256 of the user's id and the code
    PRIMARY KEY (user_id, hash)
) STRICT, WITHOUT ROWID;

ALTER TABLE user_record ADD COLUMN failed_codes INTEGER NOT NULL DEFAULT 0; -- in a row
ALTER TABLE user_record ADD COLUMN code_failed_at INTEGER NOT NULL DEFAULT 0;

ALTER TABLE browser_session_record ADD COLUMN has_factor INTEGER NOT NULL DEFAULT 0;

CREATE VIEW factors AS SELECT
    -- Each user's second factors. kind: totp or passkey. Read-only.
    -- `postern user reset NAME --second-factor` removes them.
    u.name AS user, f.kind, f.label,
    datetime(f.created_at, 'unixepoch') AS created_at,
    datetime(f.last_used_at, 'unixepoch') AS last_used_at
FROM factor_record f JOIN user_record u ON u.id = f.user_id;

CREATE TRIGGER user_removed_loses_factors AFTER DELETE ON user_record BEGIN
    DELETE FROM factor_record WHERE user_id = old.id;
    DELETE FROM recovery_code_record WHERE user_id = old.id;
END;
