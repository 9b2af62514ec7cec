#include "core/policy/limits.h"

#include "core/json/scan.h"

#include <string.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define ANY_SIZE 1, INT32_MAX

const struct limit_definition limit_definitions[] = {
    {"headerBytes", offsetof(struct limits, header_bytes), 16 * KIB, 4 * KIB, MIB},
    {"formBytes", offsetof(struct limits, form_bytes), 64 * KIB, ANY_SIZE},
    {"messageBytes", offsetof(struct limits, message_bytes), 32 * MIB, ANY_SIZE},
    {"jsonDepth", offsetof(struct limits, json_depth), 256, 16, JSON_DEPTH_CEILING},
    {"connections", offsetof(struct limits, connections), 20000, ANY_SIZE},
    {"anonymousConnections", offsetof(struct limits, anonymous_connections), 2048, ANY_SIZE},
    {"quietSeconds", offsetof(struct limits, quiet_seconds), 120, ANY_SIZE},
    {"streamBytes", offsetof(struct limits, stream_bytes), 4 * MIB, ANY_SIZE},
    {"bufferedBytes", offsetof(struct limits, buffered_bytes), 256 * MIB, ANY_SIZE},
    {"calls", offsetof(struct limits, calls), 32768, ANY_SIZE},
    {"callsPerUser", offsetof(struct limits, calls_per_user), 1024, ANY_SIZE},
    {"heldBytes", offsetof(struct limits, held_bytes), 512 * MIB, ANY_SIZE},
    {"heldBytesPerUser", offsetof(struct limits, held_bytes_per_user), 128 * MIB, ANY_SIZE},
    {"replayBytes", offsetof(struct limits, replay_bytes), 4 * MIB, ANY_SIZE},
    {"sessionsPerUser", offsetof(struct limits, sessions_per_user), 256, ANY_SIZE},
    {"parkedCalls", offsetof(struct limits, parked_calls), 64, ANY_SIZE},
    {"children", offsetof(struct limits, children), 64, ANY_SIZE},
    {"childrenPerUser", offsetof(struct limits, children_per_user), 16, ANY_SIZE},
    {"childrenOverall", offsetof(struct limits, children_overall), 512, ANY_SIZE},
    {"unusedRegistrations", offsetof(struct limits, unused_registrations), 10000, ANY_SIZE},
    {"pendingLogins", offsetof(struct limits, pending_logins), 256, ANY_SIZE},
    {"deviceRequests", offsetof(struct limits, device_requests), 4096, ANY_SIZE},
    {"grantsPerUser", offsetof(struct limits, grants_per_user), 1000, ANY_SIZE},
    {"tokensPerGrant", offsetof(struct limits, tokens_per_grant), 256, ANY_SIZE},
    {"tokensPerMachine", offsetof(struct limits, tokens_per_machine), 1000000, ANY_SIZE},
    {"proofsPerUser", offsetof(struct limits, proofs_per_user), 250000, ANY_SIZE},
    {"notesPerUser", offsetof(struct limits, notes_per_user), 10000, ANY_SIZE},
    {"noteBytes", offsetof(struct limits, note_bytes), 1 * MIB, ANY_SIZE},
    {"auditRows", offsetof(struct limits, audit_rows), 1000000, ANY_SIZE},
    {0},
};

struct limits limits_default(void)
{
    struct limits limits = {0};
    for (const struct limit_definition *limit = limit_definitions; limit->key; limit++)
        memcpy((char *)&limits + limit->offset, &limit->default_value, sizeof limit->default_value);
    return limits;
}

int64_t limit_value(const struct limits *limits, const struct limit_definition *limit)
{
    int64_t value;
    memcpy(&value, (const char *)limits + limit->offset, sizeof value);
    return value;
}
