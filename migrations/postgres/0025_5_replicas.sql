-- What replicas tell each other (store/replicas/). One process keeps this in memory, so SQLite has
-- none of these tables, and a backup leaves them out.

CREATE TABLE throttle_record (
    id bigint PRIMARY KEY, -- a bucket of authz/login/throttle.c
    empty_at bigint NOT NULL
);

CREATE TABLE form_claim_record (
    -- The forms that are being handled.
    hash bytea PRIMARY KEY,
    lane bigint NOT NULL,
    expires_at bigint NOT NULL
);

CREATE TABLE form_reply_record (
    -- The reply to each user's latest form, under a key that only the same request yields.
    user_id text COLLATE "C" PRIMARY KEY,
    hash bytea NOT NULL,
    encrypted bytea NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX form_reply_by_hash ON form_reply_record (hash);

CREATE TABLE replica_record (
    id text COLLATE "C" PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    version text COLLATE "C" NOT NULL,
    configuration bytea NOT NULL, -- a MAC of it
    clock_offset bigint NOT NULL,
    lapses_at bigint NOT NULL,
    recorded_last bigint NOT NULL DEFAULT 0 -- service_record holds its services
);

CREATE TABLE vault_key_record (
    -- The vault key of the replicas that run.
    id bigint PRIMARY KEY CHECK (id = 1),
    key_id text COLLATE "C" NOT NULL
);
