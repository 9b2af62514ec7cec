-- A sign-in at the provider is kept for an hour after it ends, so that reloading its last page
-- says the same again and still leads to the app.

ALTER TABLE sso_attempt_record ADD COLUMN spent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sso_attempt_record ADD COLUMN status INTEGER; -- of the page that showed its failure
ALTER TABLE sso_attempt_record ADD COLUMN problem TEXT; -- likewise
