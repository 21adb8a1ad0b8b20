/* lots.h: a counter as it is stored. A file or Redis may hold any numbers, so they are bounded as they are read. */
#pragma once

#include "daemon/gate/quota/ledger.h"

/* Brings a time or an amount into a range that is far above every limit, and in which sums cannot overflow. */
int64_t lot_bound(int64_t number);
/* Appends a lot that was stored, unless it is empty. One that is out of order ends with the one before it. */
void standing_add_lot(Standing *standing, Lot lot);

/* The end and the amount of each Lot, as numbers with spaces after them. */
void lots_append_text(GString *text, const GArray *lots);
/* Reads up to the first thing that is no lot. */
GArray *lots_from_text(const char *text);
