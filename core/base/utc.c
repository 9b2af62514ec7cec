#include "core/base/utc.h"

#include <time.h>

const char *utc_text(struct arena *arena, int64_t seconds)
{
    char text[32] = "";
    struct tm calendar = {0};
    gmtime_r(&(time_t){seconds}, &calendar);
    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &calendar);
    return arena_string(arena, text);
}
