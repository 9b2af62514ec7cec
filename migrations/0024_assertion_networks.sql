-- The network that an assertion came from, if no user has approved its client.
ALTER TABLE assertion_record ADD COLUMN network TEXT;
CREATE INDEX assertion_by_network ON assertion_record (network, expires_at)
WHERE network IS NOT NULL;
