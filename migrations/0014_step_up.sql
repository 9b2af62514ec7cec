-- What it takes to widen and narrow a grant, and to end the codes of a revoked one.

-- The part of `scope` that the user allowed after a refused call, without the client's knowledge.
ALTER TABLE grant_record ADD COLUMN added_scope TEXT NOT NULL DEFAULT '';

-- The consent form was sent twice, so the client may have received this code twice.
ALTER TABLE code_record ADD COLUMN resent INTEGER NOT NULL DEFAULT 0;

CREATE TABLE former_refusal AS SELECT * FROM refusal_record;
DROP TABLE refusal_record;

CREATE TABLE refusal_record (
    -- A call refused for want of scope, until the user answers it. It describes its app and
    -- outlives its grant, because some clients revoke and unregister before they log in again.
    grant_id INTEGER NOT NULL,
    scope TEXT NOT NULL, -- what was missing
    what TEXT NOT NULL,
    at INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    client_id TEXT NOT NULL,
    client_name TEXT,
    client_kind TEXT NOT NULL,
    redirect_uri TEXT,
    service TEXT NOT NULL,
    binding TEXT NOT NULL,
    UNIQUE (grant_id, scope)
) STRICT;
CREATE INDEX refusal_by_user ON refusal_record (user_id);

INSERT INTO refusal_record
SELECT g.id, r.scope, r.what, r.at, g.user_id, g.client_id, c.name, c.kind, g.redirect_uri,
    g.service, g.binding
FROM former_refusal r JOIN client_record c USING (client_id)
JOIN grant_record g ON g.id = (SELECT max(id) FROM grant_record
    WHERE user_id = r.user_id AND client_id = r.client_id AND service = r.service);
DROP TABLE former_refusal;

CREATE TRIGGER grant_revoked BEFORE DELETE ON grant_record
WHEN EXISTS (SELECT 1 FROM token_record WHERE grant_id = old.id) BEGIN
    -- A waiting code would bring the grant back. A grant with no token left was not revoked: it
    -- is being cleared away, perhaps while its client logs in again.
    DELETE FROM code_record WHERE grant_id IS NULL AND user_id = old.user_id
        AND client_id = old.client_id AND service = old.service;
END;

CREATE TRIGGER grant_scope_changed AFTER UPDATE OF scope ON grant_record BEGIN
    UPDATE server_record SET access_epoch = access_epoch + 1;
END;
