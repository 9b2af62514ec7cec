#include "store/accounts/invitations.h"

#include "core/crypto/random.h"
#include "store/accounts/user_row.h"
#include "store/audit/actor.h"
#include "store/settled_time.h"

#define SELECT_LIVE                                                                                \
    "SELECT name, group_names, admin, inviter, expires_at FROM invitation_record"                  \
    " WHERE expires_at > ?1"

struct invite_request {
    struct arena *arena;
    const struct invitation *invitation;
    struct digest hash;
};

static enum store_result invite(struct database *database, void *context)
{
    const struct invite_request *request = context;
    const struct invitation *invitation = request->invitation;
    if (sql_scalar(database,
                   "SELECT EXISTS (SELECT 1 FROM retired_name WHERE name = ?1)"
                   " OR EXISTS (SELECT 1 FROM user_record WHERE name = ?1)",
                   SQL_VALUES(sql_text(invitation->name))))
        return STORE_CONFLICT;
    sql_run(database,
            "DELETE FROM invitation_record WHERE name IN"
            " (SELECT name FROM invitation_record WHERE expires_at <= ?1 LIMIT 16)",
            SQL_VALUES(sql_integer(sql_settled_now(database))));
    const char *groups = strings_join(request->arena, invitation->groups, " ");
    sql_run(database,
            "INSERT INTO invitation_record"
            " (name, hash, group_names, admin, inviter, expires_at)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (name) DO UPDATE"
            " SET hash = ?2, group_names = ?3, admin = ?4, inviter = ?5, expires_at = ?6",
            SQL_VALUES(sql_text(invitation->name), sql_digest(&request->hash), sql_text(groups),
                       sql_integer(invitation->admin), sql_text(invitation->inviter),
                       sql_integer(sql_now(database) + INVITATION_SECONDS)));
    const char *detail =
        arena_format(request->arena, "as %s in %s", invitation->admin ? "an admin" : "a user",
                     *groups ? groups : "no group");
    sql_audit_by(database, invitation->inviter,
                 (struct audit_event){
                     .event = "invitation.created", .user = invitation->name, .detail = detail});
    return STORE_OK;
}

enum store_result store_invite(struct store *store, struct arena *arena,
                               const struct invitation *invitation, const char **token)
{
    *token = random_secret(arena, "");
    return store_write_as_admin(
        store, invitation->inviter, invite,
        &(struct invite_request){arena, invitation, digest_of(slice_of(*token))});
}

static struct invitation read_invitation(struct row *row, struct arena *arena)
{
    return (struct invitation){
        .name = row_text(row, 0, arena),
        .groups = strings_split(arena, row_text(row, 1, arena)),
        .admin = row_integer(row, 2),
        .inviter = row_text(row, 3, arena),
        .expires_at = row_integer(row, 4),
    };
}

bool sql_is_invited(struct database *database, const char *name)
{
    return sql_first(database, SELECT_LIVE " AND name = ?2",
                     SQL_VALUES(sql_integer(sql_now(database)), sql_text(name)));
}

struct invitation_listing {
    struct arena *arena;
    struct invitation **tail;
};

static enum store_result list_invitations(struct database *database, void *context)
{
    struct invitation_listing *listing = context;
    for (struct row *row = sql_first(database, SELECT_LIVE " ORDER BY name",
                                     SQL_VALUES(sql_integer(sql_now(database))));
         row; row = sql_next(row)) {
        struct invitation *invitation = arena_new(listing->arena, sizeof *invitation);
        *invitation = read_invitation(row, listing->arena);
        *listing->tail = invitation;
        listing->tail = &invitation->next;
    }
    return STORE_OK;
}

enum store_result store_list_invitations(struct store *store, struct arena *arena,
                                         struct invitation **first)
{
    *first = NULL;
    return store_read(store, list_invitations, &(struct invitation_listing){arena, first});
}

struct withdrawal {
    const char *name;
    const char *actor;
};

static enum store_result withdraw(struct database *database, void *context)
{
    const struct withdrawal *withdrawal = context;
    if (!sql_changes(database, "DELETE FROM invitation_record WHERE name = ?1",
                     SQL_VALUES(sql_text(withdrawal->name))))
        return STORE_NOT_FOUND;
    sql_audit_by(database, withdrawal->actor,
                 (struct audit_event){.event = "invitation.withdrawn", .user = withdrawal->name});
    return STORE_OK;
}

enum store_result store_withdraw_invitation(struct store *store, const char *name,
                                            const char *actor)
{
    return store_write_as_admin(store, actor, withdraw, &(struct withdrawal){name, actor});
}

struct link_request {
    struct arena *arena;
    const struct digest *hash;
    struct invitation *invitation;
    struct user *user;
};

static enum store_result find_invitation(struct database *database, void *context)
{
    const struct link_request *request = context;
    struct row *row =
        sql_first(database, SELECT_LIVE " AND hash = ?2",
                  SQL_VALUES(sql_integer(sql_now(database)), sql_digest(request->hash)));
    if (!row)
        return STORE_NOT_FOUND;
    *request->invitation = read_invitation(row, request->arena);
    return STORE_OK;
}

enum store_result store_find_invitation(struct store *store, struct arena *arena,
                                        const struct digest *hash, struct invitation *invitation)
{
    return store_read(store, find_invitation,
                      &(struct link_request){arena, hash, invitation, NULL});
}

/* A trigger deletes the invitation when the user is added. */
static enum store_result accept_invitation(struct database *database, void *context)
{
    const struct link_request *request = context;
    const struct invitation *invitation = request->invitation;
    struct user *user = request->user;
    if (find_invitation(database, context) != STORE_OK)
        return STORE_NOT_FOUND;
    user->name = invitation->name;
    user->groups = invitation->groups;
    user->admin = invitation->admin;
    if (sql_add_user(database, request->arena, user) != STORE_OK)
        return STORE_NOT_FOUND;
    const char *detail = arena_format(request->arena, "invited %s",
                                      actor_phrase(request->arena, invitation->inviter));
    sql_audit(database, &(struct audit_event){
                            .event = "invitation.accepted", .user = user->name, .detail = detail});
    return STORE_OK;
}

enum store_result store_accept_invitation(struct store *store, struct arena *arena,
                                          const struct digest *hash, struct user *user)
{
    struct invitation invitation = {0};
    return store_write(store, accept_invitation,
                       &(struct link_request){arena, hash, &invitation, user});
}
