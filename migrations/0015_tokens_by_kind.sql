-- A grant's access tokens and its refresh tokens are numbered and bounded separately, so the oldest
-- and the newest of one kind must be found without going through the other.
DROP INDEX token_by_grant;
CREATE INDEX token_by_grant ON token_record (grant_id, kind);
