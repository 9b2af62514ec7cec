-- Links that set a new password.

CREATE TABLE reset_record (
    user_name TEXT PRIMARY KEY, -- so a new link replaces the last
    hash BLOB NOT NULL UNIQUE, -- SHA-256 of the link's token
    maker TEXT, -- an admin's name; NULL for the command line
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER user_removed_ends_resets AFTER DELETE ON user_record BEGIN
    DELETE FROM reset_record WHERE user_name = old.name OR maker = old.name;
END;

CREATE TRIGGER user_changed_ends_resets AFTER UPDATE OF disabled, password_hash ON user_record
WHEN new.disabled OR new.password_hash IS NOT old.password_hash BEGIN
    DELETE FROM reset_record WHERE user_name = old.name OR maker = old.name;
END;

CREATE TRIGGER role_changed_ends_resets AFTER UPDATE OF admin ON user_record
WHEN new.admin != old.admin BEGIN
    -- A link that was made for an ordinary account must not come to open an admin's.
    DELETE FROM reset_record WHERE maker = old.name OR (user_name = old.name AND new.admin = 1);
END;
