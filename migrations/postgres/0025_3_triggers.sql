-- What SQLite's triggers do, gathered by event. Their reasons are in SQLite's migrations.

-- Once for each transaction, since many changes to one row in one transaction get slower and slower.
CREATE FUNCTION access_changed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF current_setting('postern.has_new_epoch', true) IS DISTINCT FROM 'yes' THEN
        PERFORM set_config('postern.has_new_epoch', 'yes', true);
        UPDATE server_record SET access_epoch = access_epoch + 1;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER user_access AFTER DELETE OR UPDATE OF name, disabled, admin, group_names ON user_record
FOR EACH ROW EXECUTE FUNCTION access_changed();
CREATE TRIGGER client_access AFTER UPDATE OF disabled ON client_record
FOR EACH ROW EXECUTE FUNCTION access_changed();
CREATE TRIGGER grant_access
AFTER DELETE OR UPDATE OF user_id, client_id, service, binding, withdrawals, scope ON grant_record
FOR EACH ROW EXECUTE FUNCTION access_changed();
CREATE TRIGGER token_access
AFTER UPDATE OF hash, kind, grant_id, scope, issued_at, expires_at, dpop_jkt ON token_record
FOR EACH ROW EXECUTE FUNCTION access_changed();
CREATE TRIGGER token_removed AFTER DELETE ON token_record
FOR EACH ROW WHEN (old.kind != 'refresh' AND old.expires_at > unixepoch())
EXECUTE FUNCTION access_changed();
CREATE TRIGGER connection_access AFTER DELETE ON connection_record
FOR EACH ROW EXECUTE FUNCTION access_changed();

CREATE FUNCTION user_added() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM setup_record;
    DELETE FROM invitation_record WHERE name = new.name;
    RETURN NULL;
END $$;
CREATE TRIGGER user_added AFTER INSERT ON user_record
FOR EACH ROW EXECUTE FUNCTION user_added();

CREATE FUNCTION user_removed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO retired_name (name) VALUES (old.name);
    INSERT INTO abandoned_notebook (user_id) VALUES (old.id) ON CONFLICT DO NOTHING;
    DELETE FROM code_record WHERE grant_id IS NULL AND user_id = old.id;
    DELETE FROM invitation_record WHERE inviter = old.name;
    DELETE FROM reset_record WHERE user_name = old.name OR maker = old.name;
    DELETE FROM grant_record WHERE user_id = old.id;
    DELETE FROM refusal_record WHERE user_id = old.id;
    DELETE FROM tool_record WHERE user_id = old.id;
    DELETE FROM browser_session_record WHERE user_id = old.id;
    DELETE FROM identity_record WHERE user_id = old.id;
    DELETE FROM sent_form_record WHERE user_id = old.id;
    DELETE FROM connection_record WHERE user_id = old.id;
    DELETE FROM factor_record WHERE user_id = old.id;
    DELETE FROM recovery_code_record WHERE user_id = old.id;
    DELETE FROM upstream_attempt_record WHERE user_id = old.id;
    DELETE FROM offer_record WHERE user_id = old.id;
    RETURN NULL;
END $$;
CREATE TRIGGER user_removed AFTER DELETE ON user_record
FOR EACH ROW EXECUTE FUNCTION user_removed();

CREATE FUNCTION user_cut_off() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM code_record WHERE grant_id IS NULL AND user_id = old.id;
    DELETE FROM browser_session_record WHERE user_id = old.id;
    DELETE FROM reset_record WHERE user_name = old.name OR maker = old.name;
    RETURN NULL;
END $$;
CREATE TRIGGER user_cut_off AFTER UPDATE OF disabled, password_hash ON user_record
FOR EACH ROW WHEN (new.disabled = 1 OR new.password_hash IS DISTINCT FROM old.password_hash)
EXECUTE FUNCTION user_cut_off();

CREATE FUNCTION inviter_changed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM invitation_record WHERE inviter = old.name;
    RETURN NULL;
END $$;
CREATE TRIGGER inviter_changed AFTER UPDATE OF disabled, admin, password_hash ON user_record
FOR EACH ROW WHEN (new.disabled = 1 OR new.admin = 0
    OR new.password_hash IS DISTINCT FROM old.password_hash)
EXECUTE FUNCTION inviter_changed();

CREATE FUNCTION role_changed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM reset_record WHERE maker = old.name OR (user_name = old.name AND new.admin = 1);
    RETURN NULL;
END $$;
CREATE TRIGGER role_changed AFTER UPDATE OF admin ON user_record
FOR EACH ROW WHEN (new.admin != old.admin)
EXECUTE FUNCTION role_changed();

CREATE FUNCTION user_disabled() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO audit_record (at, event, "user", service, detail)
    SELECT unixepoch(), 'connection.removed', old.name, service, 'oauth, as the user was disabled'
    FROM connection_record WHERE user_id = old.id AND kind = 'oauth';
    DELETE FROM connection_record WHERE user_id = old.id AND kind = 'oauth';
    RETURN NULL;
END $$;
CREATE TRIGGER user_disabled AFTER UPDATE OF disabled ON user_record
FOR EACH ROW WHEN (new.disabled = 1)
EXECUTE FUNCTION user_disabled();

CREATE FUNCTION client_removed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM grant_record WHERE client_id = old.client_id;
    DELETE FROM code_record WHERE grant_id IS NULL AND client_id = old.client_id;
    DELETE FROM client_keys_record WHERE client_id = old.client_id;
    DELETE FROM assertion_record WHERE client_id = old.client_id AND old.kind != 'cimd';
    DELETE FROM offer_record WHERE client_id = old.client_id;
    IF old.name IS NOT NULL AND (old.used != 0 OR old.kind = 'preregistered') THEN
        DELETE FROM removed_client_record
        WHERE client_id = old.client_id OR id <= (SELECT max(id) - 9999 FROM removed_client_record);
        INSERT INTO removed_client_record (client_id, name) VALUES (old.client_id, old.name);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER client_removed AFTER DELETE ON client_record
FOR EACH ROW EXECUTE FUNCTION client_removed();

CREATE FUNCTION client_disabled() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM code_record WHERE grant_id IS NULL AND client_id = old.client_id;
    RETURN NULL;
END $$;
CREATE TRIGGER client_disabled AFTER UPDATE OF disabled ON client_record
FOR EACH ROW WHEN (new.disabled = 1)
EXECUTE FUNCTION client_disabled();

CREATE FUNCTION change_weight(place text, change bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF change != 0 THEN
        INSERT INTO network_record AS n (network, weight) VALUES (place, change)
        ON CONFLICT (network) DO UPDATE SET weight = n.weight + change;
        DELETE FROM network_record WHERE network = place AND weight = 0;
        UPDATE server_record SET unused_weight = unused_weight + change;
    END IF;
END $$;

CREATE FUNCTION client_weighed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF (new.network, new.weight) IS DISTINCT FROM (old.network, old.weight) THEN
        PERFORM change_weight(new.network, new.weight);
        PERFORM change_weight(old.network, -old.weight);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER client_weighed AFTER INSERT OR UPDATE OR DELETE ON client_record
FOR EACH ROW EXECUTE FUNCTION client_weighed();

CREATE FUNCTION grant_revoked() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF EXISTS (SELECT 1 FROM token_record WHERE grant_id = old.id) THEN
        DELETE FROM code_record WHERE grant_id IS NULL AND user_id = old.user_id
            AND client_id = old.client_id AND service = old.service;
    END IF;
    RETURN old;
END $$;
CREATE TRIGGER grant_revoked BEFORE DELETE ON grant_record
FOR EACH ROW EXECUTE FUNCTION grant_revoked();

CREATE FUNCTION grant_removed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM token_record WHERE grant_id = old.id;
    DELETE FROM code_record WHERE grant_id = old.id;
    UPDATE user_record SET last_used_at = old.last_used_at
    WHERE id = old.user_id AND coalesce(last_used_at, 0) < old.last_used_at;
    RETURN NULL;
END $$;
CREATE TRIGGER grant_removed AFTER DELETE ON grant_record
FOR EACH ROW EXECUTE FUNCTION grant_removed();

CREATE FUNCTION token_withdrawn() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    UPDATE grant_record SET withdrawals = withdrawals + 1 WHERE id = old.grant_id;
    RETURN NULL;
END $$;
CREATE TRIGGER token_withdrawn AFTER UPDATE OF expires_at ON token_record
FOR EACH ROW WHEN (new.expires_at < old.expires_at)
EXECUTE FUNCTION token_withdrawn();

CREATE FUNCTION login_removed() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO revocation_record (serial, user_id, service, destination, sealed)
    VALUES (old.serial, old.user_id, old.service, old.destination, old.sealed);
    RETURN NULL;
END $$;
CREATE TRIGGER login_removed AFTER DELETE ON connection_record
FOR EACH ROW WHEN (old.kind = 'oauth')
EXECUTE FUNCTION login_removed();
