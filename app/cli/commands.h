/* Every command of the binary. */
#pragma once

#include "app/cli/command.h"

extern const struct command command_serve;
extern const struct command command_check;
extern const struct command command_status;
extern const struct command command_reload;
extern const struct command command_audit;
extern const struct command command_lab;
extern const struct command command_stdio;
extern const struct command command_user_add;
extern const struct command command_user_invite;
extern const struct command command_user_list;
extern const struct command command_user_passwd;
extern const struct command command_user_reset;
extern const struct command command_user_groups;
extern const struct command command_user_promote;
extern const struct command command_user_demote;
extern const struct command command_user_disable;
extern const struct command command_user_enable;
extern const struct command command_user_remove;
extern const struct command command_client_add;
extern const struct command command_client_list;
extern const struct command command_client_remove;
extern const struct command command_token_create;
extern const struct command command_token_list;
extern const struct command command_token_revoke;
extern const struct command command_grant_list;
extern const struct command command_grant_revoke;
extern const struct command command_secret_set;
extern const struct command command_secret_list;
extern const struct command command_secret_remove;
extern const struct command command_key_list;
extern const struct command command_key_rotate;
extern const struct command command_backup;
extern const struct command command_restore;
extern const struct command command_doctor;

/* `words` follow the program's name. */
enum exit_status commands_run(struct strings words);
