/* How to read a file of names. Its format and compression are recognised from its content. */
#ifndef DIBS_LIST_H
#define DIBS_LIST_H

#include <dibs/common.h>

/* Zero means the default, in every field. */
typedef struct {
    const char *column;       /* of the names in a table: a column name, or a number from 1 */
    const char *owner_column; /* of their owners; by default they have none */
    const char *encoding;     /* any that ICU knows; UTF-8, or what a byte order mark says */
    bool no_header;           /* the first row is data, whatever it looks like */
    bool plain;               /* each line is one name, whatever it looks like */
    uint64_t spare[4];
} dibs_list_options;

#endif
