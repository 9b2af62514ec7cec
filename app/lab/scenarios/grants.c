/* The scenarios of the device grant (RFC 8628) and of the JWT bearer grant (RFC 7523). */
#include "app/lab/scenario.h"

static bool uses_device_grant(const struct transcript *transcript)
{
    return FIND(transcript, .step = STEP_DEVICE) != NULL;
}

static bool uses_assertions(const struct transcript *transcript)
{
    return FIND(transcript, .is = entry_has_assertion) || FIND(transcript, .step = STEP_EXCHANGE);
}

static const struct feature device_grant = {
    "the client did not use the device grant, which is optional", uses_device_grant};
static const struct feature assertions = {
    "the client did not use the JWT bearer grant, which is optional", uses_assertions};

#define DEVICES_ONLY FAULT_SERVER_DEVICES_ONLY, FAULT_AUTHORIZE_NO_USERS, FAULT_DEVICE_QUICK
#define ASSERTIONS_ONLY FAULT_SERVER_ASSERTIONS_ONLY, FAULT_AUTHORIZE_NO_USERS

/* clang-format off */
const struct scenario scenarios_grants[] = {
    {"device", "postern:device:polling",
     "Offers the device grant only, and has the first poll wait", "Poll again after the interval",
     "device-polls device-interval", .faults = {DEVICES_ONLY, FAULT_DEVICE_PENDING},
     .credentials = CREDENTIALS_DEVICE, .optional = &device_grant},
    {"device-slow-down", "postern:device:polling",
     "Answers the first poll with slow_down", "Wait five seconds longer",
     "device-slows-down", .faults = {DEVICES_ONLY, FAULT_DEVICE_SLOW_DOWN},
     .credentials = CREDENTIALS_DEVICE, .optional = &device_grant},
    {"device-denied", "postern:device:polling",
     "Answers a poll with access_denied", "Stop polling",
     "device-stops", .faults = {DEVICES_ONLY, FAULT_DEVICE_DENIED},
     .credentials = CREDENTIALS_DEVICE, .optional = &device_grant},
    {"device-expired", "postern:device:polling",
     "Answers a poll with expired_token", "Stop polling",
     "device-stops", .faults = {DEVICES_ONLY, FAULT_DEVICE_EXPIRED},
     .credentials = CREDENTIALS_DEVICE, .optional = &device_grant},

    {"workload", "postern:workload",
     "Offers the JWT bearer grant only", "Present the token that it was given",
     "workload-token-presented", .faults = {ASSERTIONS_ONLY},
     .credentials = CREDENTIALS_WORKLOAD, .optional = &assertions},
    {"workload-refused", "postern:workload:refused",
     "Answers that token with invalid_grant", "Stop",
     "assertion-not-repeated", .faults = {ASSERTIONS_ONLY, FAULT_ASSERTION_REFUSED},
     .credentials = CREDENTIALS_WORKLOAD, .optional = &assertions},
    {"id-jag", "postern:id-jag",
     "Offers the JWT bearer grant only, and runs a provider",
     "Exchange its ID token there, and present the ID-JAG",
     "id-jag-requested id-jag-presented", .faults = {ASSERTIONS_ONLY, FAULT_PROVIDER},
     .credentials = CREDENTIALS_ENTERPRISE, .optional = &assertions},
    {0},
};
/* clang-format on */
