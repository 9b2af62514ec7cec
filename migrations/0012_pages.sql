-- What the pages need in order to tell the truth after a form, a grant or a client is gone.

CREATE TABLE sent_form_record (
    -- Each user's latest forms that must not act again (authz/login/form_once.h).
    id INTEGER PRIMARY KEY,
    user_id TEXT NOT NULL,
    hash BLOB NOT NULL UNIQUE -- of a MAC of the form and the browser's cookie
) STRICT;
CREATE INDEX sent_form_by_user ON sent_form_record (user_id);

CREATE TRIGGER sender_removed AFTER DELETE ON user_record BEGIN
    DELETE FROM sent_form_record WHERE user_id = old.id;
END;

ALTER TABLE user_record ADD COLUMN last_used_at INTEGER; -- of the grants that have ended

CREATE TRIGGER used_grant_removed AFTER DELETE ON grant_record WHEN old.last_used_at NOT NULL BEGIN
    UPDATE user_record SET last_used_at = old.last_used_at
    WHERE id = old.user_id AND coalesce(last_used_at, 0) < old.last_used_at;
END;

CREATE TABLE removed_client_record (
    -- The names of the latest 10,000 clients that were removed after use, for the audit page.
    id INTEGER PRIMARY KEY,
    client_id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL
) STRICT;

CREATE TRIGGER named_client_removed AFTER DELETE ON client_record
WHEN old.name NOT NULL AND (old.used OR old.kind = 'preregistered') BEGIN
    DELETE FROM removed_client_record
    WHERE client_id = old.client_id OR id <= (SELECT max(id) - 9999 FROM removed_client_record);
    INSERT INTO removed_client_record (client_id, name) VALUES (old.client_id, old.name);
END;
