-- Work that outlasts its token has to notice what happens to the grant's other tokens.

-- Counts the times that one of the grant's tokens was shortened or revoked on its own.
ALTER TABLE grant_record ADD COLUMN withdrawals INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER token_withdrawn AFTER UPDATE OF expires_at ON token_record
WHEN new.expires_at < old.expires_at BEGIN
    UPDATE grant_record SET withdrawals = withdrawals + 1 WHERE id = old.grant_id;
END;

CREATE TRIGGER withdrawal_counted AFTER UPDATE OF withdrawals ON grant_record BEGIN
    UPDATE server_record SET access_epoch = access_epoch + 1;
END;
