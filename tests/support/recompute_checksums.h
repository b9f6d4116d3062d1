/* Gives altered set files the checksums that a forger would, by docs/set-format.md. */
#ifndef SUPPORT_RECOMPUTE_CHECKSUMS_H
#define SUPPORT_RECOMPUTE_CHECKSUMS_H

#include <stddef.h>

/* The header ends in the sizes of the tables, and its checksum. */
enum {
    SET_HEADER_SIZE = 104,
    SET_TABLES = 3,
    SET_SIZES_OFFSET = SET_HEADER_SIZE - 8 - 8 * SET_TABLES,
    SET_FRAME_SIZE = SET_HEADER_SIZE + 8 /* all but the tables */
};

/* Takes at least SET_FRAME_SIZE bytes. It sums as much of the tables as is there. */
void recompute_set_checksums(char *file, size_t size);

#endif
