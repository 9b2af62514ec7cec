/* Reads the server's record of its orders, since without a certificate nobody can connect. */
#include "app/acme/files.h"
#include "app/doctor/doctor.h"

bool doctor_check_acme(struct doctor *doctor, const char *data_directory)
{
    struct acme_state state;
    if (!(doctor->uses_acme = acme_files_read_state(data_directory, &state)))
        return true;
    int64_t now = clock_seconds(doctor->clock);
    const char *finding = acme_state_describe(doctor->arena, &state, now);
    const char *cure = "wait a moment, with the server running, and run doctor again";
    if (state.cure[0])
        cure = arena_format(doctor->arena, "%s. A reload then brings the next attempt forward",
                            state.cure);
    if (state.expires_at < now)
        return verdict_fail(&doctor->verdicts, "acme", finding, cure);
    if (state.reason[0])
        return verdict_warn(&doctor->verdicts, "acme", finding, cure);
    return verdict_pass("acme", finding);
}
