/* Second factors that have stopped working, and accounts that still owe one. */
#include "app/doctor/doctor.h"
#include "authz/factor/codes.h"
#include "core/crypto/webauthn.h"
#include "store/accounts/user_admin.h"

#define RESET_CURE                                                                                 \
    "or they sign in with a recovery code and add the factor again. Without one, run postern "     \
    "user reset NAME --second-factor"

/* The users with one kind of trouble. */
struct tally {
    size_t count;
    const char *first;
};

static void count_user(struct tally *tally, const struct user *user, bool has_trouble)
{
    if (has_trouble && tally->count++ == 0)
        tally->first = user->name;
}

static void warn(struct doctor *doctor, struct tally tally, const char *trouble, const char *cure)
{
    if (!tally.count)
        return;
    const char *others =
        tally.count > 1 ? arena_format(doctor->arena, " and %zu more", tally.count - 1) : "";
    verdict_warn(&doctor->verdicts, "factors",
                 arena_format(doctor->arena, "%s: %s%s", trouble, tally.first, others), cure);
}

void doctor_check_factors(struct doctor *doctor, struct store *store, const char *directory,
                          const struct policy *policy)
{
    struct arena *arena = doctor->arena;
    struct user_entry *users = NULL;
    if (store_list_users(store, arena, &(struct user_filter){0}, &users) != STORE_OK)
        return;
    struct error ignored;
    struct sealer *sealer = sealer_reopen(directory, &ignored);
    struct url url;
    bool has_url = doctor->served.public_url && url_parse(arena, doctor->served.public_url, &url);
    struct tally owing = {0};
    struct tally unreadable = {0};
    struct tally moved = {0};
    for (; users; users = users->next) {
        const struct user *user = &users->user;
        struct factor_list held;
        if (user->disabled || !users->has_password || (policy && policy->sso.passwords_off) ||
            store_list_factors(store, arena, user->id, &held) != STORE_OK)
            continue;
        bool is_unreadable = false;
        bool is_moved = false;
        for (const struct factor *factor = held.first; factor; factor = factor->next) {
            if (factor->kind == FACTOR_TOTP)
                is_unreadable |= sealer && !codes_open_secret(sealer, arena, factor).data;
            else
                is_moved |= has_url && !text_equal(factor->rp_id, webauthn_rp_id(url.host));
        }
        count_user(&owing, user,
                   !held.first && policy && policy_requires_factor(policy, user->admin));
        count_user(&unreadable, user, is_unreadable);
        count_user(&moved, user, is_moved);
    }
    if (sealer)
        sealer_close(sealer);
    warn(doctor, owing, "a required second factor is not set up yet",
         "have them sign in: until then, whoever knows the password can add one");
    warn(doctor, unreadable, "an authenticator app was set up under another mac.key",
         "put the earlier mac.key back, " RESET_CURE);
    warn(doctor, moved, "a passkey was made for another host name",
         "go back to the earlier public URL, " RESET_CURE);
}
