-- The files of format 25 make the whole schema. First come the functions of SQLite that postern's
-- statements, or the manual's, use.

CREATE FUNCTION instr(whole text, part text) RETURNS integer IMMUTABLE
RETURN strpos(whole, part);

-- Only for patterns whose one special character is the star.
CREATE FUNCTION glob(pattern text, subject text) RETURNS boolean IMMUTABLE
RETURN subject LIKE replace(pattern, '*', '%');

CREATE FUNCTION group_concat_step(so_far text, item text, separator text) RETURNS text IMMUTABLE
RETURN coalesce(so_far || separator || item, so_far, item);
CREATE AGGREGATE group_concat(text, text) (SFUNC = group_concat_step, STYPE = text);

-- Only for arrays.
CREATE FUNCTION json_each(document text, path text DEFAULT '$') RETURNS TABLE (value text)
IMMUTABLE ROWS 4 BEGIN ATOMIC
    SELECT jsonb_array_elements_text(jsonb_path_query_first(document::jsonb, path::jsonpath));
END;

CREATE FUNCTION unixepoch(moment timestamptz DEFAULT statement_timestamp()) RETURNS bigint STABLE
RETURN floor(extract(epoch FROM moment));

-- As in datetime('now', '-30 days').
CREATE FUNCTION datetime(moment timestamptz, shift interval DEFAULT '0') RETURNS timestamptz STABLE
RETURN date_trunc('second', moment + shift);

-- Held until the transaction ends. store/postgres/transaction.c takes the same lock.
CREATE FUNCTION take_write_lock() RETURNS void
RETURN pg_advisory_xact_lock(1886614638);
