-- The stable interface for psql: SQLite's views, with the same columns and the same writes. Times
-- are timestamptz. `\d+ VIEW` prints the comments.

CREATE VIEW users AS
SELECT id, name, admin, disabled, to_timestamp(created_at) AS created_at, group_names
FROM user_record;

CREATE VIEW clients AS
SELECT client_id, name, kind, disabled, to_timestamp(created_at) AS created_at FROM client_record;

CREATE VIEW grants AS
SELECT g.id, u.name AS "user", g.client_id, g.service, g.scope,
    to_timestamp(g.created_at) AS created_at, to_timestamp(g.last_used_at) AS last_used_at, g.label,
    CASE WHEN g.flow IS NOT NULL THEN g.flow WHEN g.client_id IS NULL THEN 'personal'
        WHEN g.user_id IS NULL THEN 'machine' ELSE 'code' END AS flow,
    g.dpop_jkt
FROM grant_record g LEFT JOIN user_record u ON u.id = g.user_id;

CREATE VIEW tokens AS
SELECT t.id, t.kind, t.grant_id, u.name AS "user", g.client_id, g.service, t.scope,
    to_timestamp(t.issued_at) AS issued_at, to_timestamp(t.expires_at) AS expires_at,
    CASE t.kind WHEN 'refresh' THEN g.dpop_jkt ELSE t.dpop_jkt END AS dpop_jkt
FROM token_record t JOIN grant_record g ON g.id = t.grant_id
LEFT JOIN user_record u ON u.id = g.user_id
WHERE t.expires_at > unixepoch() AND t.used_at_ms IS NULL;

CREATE VIEW audit AS
SELECT to_timestamp(at) AS at, event, "user", client_id, service, detail, id FROM audit_record;

CREATE VIEW identities AS
SELECT u.name AS "user", i.issuer, i.subject, i.email, to_timestamp(i.signed_in_at) AS signed_in_at
FROM identity_record i JOIN user_record u ON u.id = i.user_id;

CREATE VIEW connections AS
SELECT u.name AS "user", c.service, c.kind, nullif(c.name, '') AS name,
    to_timestamp(c.created_at) AS created_at
FROM connection_record c JOIN user_record u ON u.id = c.user_id;

CREATE VIEW factors AS
SELECT u.name AS "user", f.kind, f.label, to_timestamp(f.created_at) AS created_at,
    to_timestamp(f.last_used_at) AS last_used_at
FROM factor_record f JOIN user_record u ON u.id = f.user_id;

CREATE VIEW workloads AS
SELECT client_id, name, workload_issuer AS issuer, workload_subject AS subject, service, scope,
    workload_reuse AS reuse
FROM client_record WHERE workload_issuer IS NOT NULL;

COMMENT ON VIEW users IS $$One account. The views are the stable interface; every table is private.
Write the column "user" in quotes: without them it is your own role's name.
Leave no transaction open after a write: the server's writes wait for it.
UPDATE users SET disabled = 1 WHERE name = 'alice';  shuts a user out until it is 0 again
DELETE FROM users WHERE name = 'alice';  removes all that is theirs; the name stays taken$$;
COMMENT ON VIEW clients IS $$One app. kind: dynamic, cimd or preregistered
UPDATE clients SET disabled = 1 WHERE client_id = '...';  bars it until it is 0 again
DELETE FROM clients WHERE client_id = '...';  revokes its grants; it may register again$$;
COMMENT ON VIEW grants IS $$One approval of one client for one service.
DELETE FROM grants WHERE "user" = 'alice';  revokes them, their tokens and their consent$$;
COMMENT ON VIEW tokens IS $$Tokens that have neither expired nor been rotated.
DELETE FROM tokens WHERE id = 7;  revokes the token's whole grant
UPDATE tokens SET expires_at = now() WHERE id = 7;  shortens that token alone$$;
COMMENT ON VIEW audit IS $$What happened, in the order of id. Read-only.
The detail of tool.called is JSON: detail::json ->> 'tool', ->> 'outcome' and ->> 'ms'.$$;
COMMENT ON VIEW identities IS 'Who each single sign-on account is at the provider. Read-only.';
COMMENT ON VIEW connections IS $$What users have stored for services; the values are never shown.
DELETE FROM connections WHERE "user" = 'alice' AND service = 'github';  disconnects her$$;
COMMENT ON VIEW factors IS $$Each user's second factors. kind: totp or passkey. Read-only.$$;
COMMENT ON VIEW workloads IS $$Machine clients that use their platform's tokens. Read-only.$$;

-- PostgreSQL would otherwise pass any write to a view of one table on to that table.
CREATE FUNCTION refuse_write() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    RAISE EXCEPTION 'cannot modify % because it is a view', tg_table_name;
END $$;
CREATE TRIGGER refused INSTEAD OF INSERT ON users
FOR EACH ROW EXECUTE FUNCTION refuse_write();
CREATE TRIGGER refused INSTEAD OF INSERT ON clients
FOR EACH ROW EXECUTE FUNCTION refuse_write();
CREATE TRIGGER refused INSTEAD OF INSERT OR UPDATE OR DELETE ON audit
FOR EACH ROW EXECUTE FUNCTION refuse_write();
CREATE TRIGGER refused INSTEAD OF INSERT OR UPDATE OR DELETE ON workloads
FOR EACH ROW EXECUTE FUNCTION refuse_write();

-- A write in psql takes its turn among the replicas' writers. The triggers must then see what
-- was committed meanwhile, or a removed user could keep a grant.
CREATE FUNCTION wait_for_turn() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE EXCEPTION 'a write to % needs BEGIN ISOLATION LEVEL READ COMMITTED', tg_table_name;
    END IF;
    PERFORM take_write_lock();
    RETURN NULL;
END $$;
CREATE TRIGGER turn BEFORE UPDATE OR DELETE ON users
FOR EACH STATEMENT EXECUTE FUNCTION wait_for_turn();
CREATE TRIGGER turn BEFORE UPDATE OR DELETE ON clients
FOR EACH STATEMENT EXECUTE FUNCTION wait_for_turn();
CREATE TRIGGER turn BEFORE DELETE ON grants
FOR EACH STATEMENT EXECUTE FUNCTION wait_for_turn();
CREATE TRIGGER turn BEFORE UPDATE OR DELETE ON tokens
FOR EACH STATEMENT EXECUTE FUNCTION wait_for_turn();
CREATE TRIGGER turn BEFORE DELETE ON connections
FOR EACH STATEMENT EXECUTE FUNCTION wait_for_turn();

CREATE FUNCTION users_update() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF new.disabled IS NULL OR new.disabled NOT IN (0, 1)
        OR to_jsonb(new) - 'disabled' != to_jsonb(old) - 'disabled' THEN
        RAISE EXCEPTION 'only users.disabled can be changed, to 0 or 1';
    END IF;
    INSERT INTO audit_record (at, event, "user", detail)
    SELECT unixepoch(), CASE new.disabled WHEN 1 THEN 'user.disabled' ELSE 'user.enabled' END,
        name, 'in SQL'
    FROM user_record WHERE id = old.id AND disabled != new.disabled;
    UPDATE user_record SET disabled = new.disabled WHERE id = old.id AND disabled != new.disabled;
    RETURN new;
END $$;
CREATE TRIGGER users_update INSTEAD OF UPDATE ON users
FOR EACH ROW EXECUTE FUNCTION users_update();

CREATE FUNCTION users_delete() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO audit_record (at, event, "user", detail)
    VALUES (unixepoch(), 'user.removed', old.name, 'in SQL');
    DELETE FROM user_record WHERE id = old.id;
    RETURN old;
END $$;
CREATE TRIGGER users_delete INSTEAD OF DELETE ON users
FOR EACH ROW EXECUTE FUNCTION users_delete();

CREATE FUNCTION clients_update() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF new.disabled IS NULL OR new.disabled NOT IN (0, 1)
        OR to_jsonb(new) - 'disabled' != to_jsonb(old) - 'disabled' THEN
        RAISE EXCEPTION 'only clients.disabled can be changed, to 0 or 1';
    END IF;
    INSERT INTO audit_record (at, event, client_id, detail)
    SELECT unixepoch(), CASE new.disabled WHEN 1 THEN 'client.disabled' ELSE 'client.enabled' END,
        client_id, 'in SQL'
    FROM client_record WHERE client_id = old.client_id AND disabled != new.disabled;
    UPDATE client_record SET disabled = new.disabled
    WHERE client_id = old.client_id AND disabled != new.disabled;
    RETURN new;
END $$;
CREATE TRIGGER clients_update INSTEAD OF UPDATE ON clients
FOR EACH ROW EXECUTE FUNCTION clients_update();

CREATE FUNCTION clients_delete() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO audit_record (at, event, client_id, detail)
    VALUES (unixepoch(), 'client.removed', old.client_id, 'in SQL');
    DELETE FROM client_record WHERE client_id = old.client_id;
    RETURN old;
END $$;
CREATE TRIGGER clients_delete INSTEAD OF DELETE ON clients
FOR EACH ROW EXECUTE FUNCTION clients_delete();

CREATE FUNCTION grants_delete() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO audit_record (at, event, "user", client_id, service, detail)
    VALUES (unixepoch(), 'grant.revoked', old."user", old.client_id, old.service,
            'grant ' || old.id || ': in SQL');
    DELETE FROM grant_record WHERE id = old.id;
    RETURN old;
END $$;
CREATE TRIGGER grants_delete INSTEAD OF DELETE ON grants
FOR EACH ROW EXECUTE FUNCTION grants_delete();

CREATE FUNCTION tokens_delete() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM grants WHERE id = old.grant_id;
    RETURN old;
END $$;
CREATE TRIGGER tokens_delete INSTEAD OF DELETE ON tokens
FOR EACH ROW EXECUTE FUNCTION tokens_delete();

CREATE FUNCTION tokens_update() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF to_jsonb(new) - 'expires_at' != to_jsonb(old) - 'expires_at' THEN
        RAISE EXCEPTION 'only tokens.expires_at can be changed';
    END IF;
    IF new.expires_at IS NULL OR NOT isfinite(new.expires_at)
        OR unixepoch(new.expires_at) > unixepoch(old.expires_at) THEN
        RAISE EXCEPTION 'expires_at must be a time like datetime(''now''), no later than it was';
    END IF;
    -- The statement chose its rows before it had its turn, and so cannot see a successor.
    IF old.kind = 'refresh' AND EXISTS (SELECT 1 FROM token_record
        WHERE grant_id = old.grant_id AND kind = 'refresh' AND used_at_ms IS NULL AND id != old.id) THEN
        RAISE serialization_failure
        USING MESSAGE = format('token %s was refreshed meanwhile; run the statement again', old.id);
    END IF;
    INSERT INTO audit_record (at, event, "user", client_id, service, detail)
    VALUES (unixepoch(), 'token.shortened', old."user", old.client_id, old.service,
            'token ' || old.id || ': until '
            || to_char(new.expires_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS') || ', in SQL');
    UPDATE token_record SET expires_at = least(expires_at, unixepoch(new.expires_at))
    WHERE id = old.id;
    RETURN new;
END $$;
CREATE TRIGGER tokens_update INSTEAD OF UPDATE ON tokens
FOR EACH ROW EXECUTE FUNCTION tokens_update();

CREATE FUNCTION connections_delete() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO audit_record (at, event, "user", service, detail)
    VALUES (unixepoch(), 'connection.removed', old."user", old.service,
            old.kind || coalesce(' ' || old.name, '') || ', in SQL');
    DELETE FROM connection_record WHERE service = old.service AND kind = old.kind
        AND name = coalesce(old.name, '')
        AND user_id = (SELECT id FROM user_record WHERE name = old."user");
    RETURN old;
END $$;
CREATE TRIGGER connections_delete INSTEAD OF DELETE ON connections
FOR EACH ROW EXECUTE FUNCTION connections_delete();
