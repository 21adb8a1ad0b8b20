#include "daemon/gate/quota/lots.h"

#include <inttypes.h>

#define MAX_NUMBER (INT64_C(1) << 60)

int64_t lot_bound(int64_t number)
{
    return CLAMP(number, 0, MAX_NUMBER);
}

void standing_add_lot(Standing *standing, Lot lot)
{
    GArray *lots = standing->lots;
    int64_t earliest = lots->len > 0 ? g_array_index(lots, Lot, lots->len - 1).end : 0;

    lot = (Lot){CLAMP(lot.end, earliest, MAX_NUMBER), MIN(lot.amount, MAX_NUMBER - standing->spent)};
    if (lot.amount <= 0)
        return;
    standing->spent += lot.amount;
    g_array_append_val(lots, lot);
}

void lots_append_text(GString *text, const GArray *lots)
{
    for (size_t i = 0; i < lots->len; i++) {
        Lot lot = g_array_index(lots, Lot, i);

        g_string_append_printf(text, "%" PRId64 " %" PRId64 " ", lot.end, lot.amount);
    }
}

GArray *lots_from_text(const char *text)
{
    Standing standing = {.lots = g_array_new(FALSE, FALSE, sizeof(Lot))};

    for (char *rest = (char *)text;;) {
        Lot lot = {.end = g_ascii_strtoll(rest, &rest, 10)};

        lot.amount = g_ascii_strtoll(rest, &rest, 10);
        if (lot.amount <= 0)
            return standing.lots;
        standing_add_lot(&standing, lot);
    }
}
