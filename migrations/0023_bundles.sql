CREATE TABLE offer_record (
    -- A member of a bundle that this user has been asked about for this client, whatever the
    -- answer. The home page offers the other members.
    user_id TEXT NOT NULL,
    client_id TEXT NOT NULL,
    service TEXT NOT NULL, -- the bundle
    scope TEXT NOT NULL, -- the member's read scope
    PRIMARY KEY (user_id, client_id, service, scope)
) STRICT;
CREATE INDEX offer_by_client ON offer_record (client_id);

CREATE TRIGGER user_removed_ends_offers AFTER DELETE ON user_record BEGIN
    DELETE FROM offer_record WHERE user_id = old.id;
END;

CREATE TRIGGER client_removed_ends_offers AFTER DELETE ON client_record BEGIN
    DELETE FROM offer_record WHERE client_id = old.client_id;
END;
