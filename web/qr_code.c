#include "web/qr_code.h"

#include "core/base/buffer.h"

#include <qrencode.h>

#define QUIET_ZONE 4 /* modules of white around the code */

void qr_code_set(struct arena *arena, json_t *values, const char *text)
{
    QRcode *code = QRcode_encodeString8bit(text, 0, QR_ECLEVEL_M);
    if (!code)
        return;
    struct buffer path = {0};
    for (int y = 0; y < code->width; y++)
        for (int x = 0; x < code->width; x++)
            if (code->data[y * code->width + x] & 1)
                buffer_append_text(
                    &path, arena_format(arena, "M%d %dh1v1h-1z", x + QUIET_ZONE, y + QUIET_ZONE));
    json_t *qr =
        json_pack("{si ss}", "size", code->width + 2 * QUIET_ZONE, "path", buffer_text(&path));
    json_object_set_new(values, "qr", qr);
    buffer_wipe(&path);
    QRcode_free(code);
}
