#include "store/accounts/factor_proof.h"

#include "store/accounts/user_row.h"

#include <inttypes.h>

/* RFC 4226 §7.3. After the free failures, each doubles the wait, which leaves 24 guesses a day. */
#define FREE_FAILURES 5
#define FIRST_WAIT_SECONDS 30
#define LONGEST_WAIT_SECONDS 3600

/* A recorded time that is this far ahead was read from a wrong clock, and holds nobody up. */
#define WRONG_CLOCK_MS 3600000

static int64_t throttle_wait(struct database *database, const struct user *user)
{
    struct row *row =
        sql_first(database, "SELECT failed_codes, code_failed_at FROM user_record WHERE id = ?1",
                  SQL_VALUES(sql_text(user->id)));
    int64_t failures = row ? row_integer(row, 0) : 0;
    if (failures < FREE_FAILURES)
        return 0;
    int64_t wait = FIRST_WAIT_SECONDS;
    for (int64_t i = FREE_FAILURES; i < failures && wait < LONGEST_WAIT_SECONDS; i++)
        wait *= 2;
    if (wait > LONGEST_WAIT_SECONDS)
        wait = LONGEST_WAIT_SECONDS;
    return wait - imaxabs(sql_now(database) - row_integer(row, 1));
}

void sql_lift_code_throttle(struct database *database, const char *user_name)
{
    sql_run(database, "UPDATE user_record SET failed_codes = 0 WHERE name = ?1",
            SQL_VALUES(sql_text(user_name)));
}

/* RFC 6238 §5.2: a code is not accepted a second time. */
static bool use_totp(struct database *database, const struct factor_proof *proof)
{
    return sql_changes(database,
                       "UPDATE factor_record SET counter = ?2, last_used_at = ?3"
                       " WHERE id = ?1 AND counter < ?2",
                       SQL_VALUES(sql_text(proof->factor_id), sql_integer(proof->counter),
                                  sql_integer(sql_now(database))));
}

static bool use_recovery_code(struct database *database, const struct user *user,
                              const struct factor_proof *proof)
{
    return sql_changes(database,
                       "DELETE FROM recovery_code_record WHERE user_id = ?1 AND hash = ?2",
                       SQL_VALUES(sql_text(user->id), sql_digest(&proof->code_hash)));
}

/*
 * A signature counter must grow, unless the authenticator keeps none (WebAuthn §7.2). Each
 * challenge must be newer than the last, which makes it single-use with no row kept for it.
 */
static bool use_passkey(struct database *database, const struct factor_proof *proof)
{
    return sql_changes(
        database,
        "UPDATE factor_record SET counter = ?2, challenge_at_ms = ?3, last_used_at = ?4,"
        " verifies_user = verifies_user | ?5 WHERE id = ?1"
        " AND (counter < ?2 OR counter = 0)"
        " AND (challenge_at_ms < ?3 OR challenge_at_ms > ?6)",
        SQL_VALUES(sql_text(proof->factor_id), sql_integer(proof->counter),
                   sql_integer(proof->challenge_at_ms), sql_integer(sql_now(database)),
                   sql_integer(proof->verified_user),
                   sql_integer(sql_now_ms(database) + WRONG_CLOCK_MS)));
}

bool sql_use_proof(struct database *database, const struct user *user, struct factor_proof *proof)
{
    if (proof->kind == PROOF_PASSKEY)
        return use_passkey(database, proof);
    int64_t wait = throttle_wait(database, user);
    if (wait > 0) {
        proof->wait_seconds = wait;
        return false;
    }
    bool is_good = proof->kind == PROOF_TOTP ? use_totp(database, proof)
                                             : use_recovery_code(database, user, proof);
    if (is_good)
        sql_lift_code_throttle(database, user->name);
    else
        sql_run(database,
                "UPDATE user_record SET failed_codes = failed_codes + 1, code_failed_at = ?2"
                " WHERE id = ?1",
                SQL_VALUES(sql_text(user->id), sql_integer(sql_now(database))));
    return is_good;
}
