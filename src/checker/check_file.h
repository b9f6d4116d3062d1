/* Checks every name of a list, on all cores and in bounded memory. */
#ifndef CHECKER_CHECK_FILE_H
#define CHECKER_CHECK_FILE_H

#include <dibs/checker.h>

#include "formats/reader.h"
#include "formats/results.h"

/* Writes a line for each entry to `output_descriptor`, in input order and as input arrives.
 * A failure can come after some lines have been written. A failed write is DIBS_IO_ERROR. */
dibs_status check_file(dibs_checker *checker, list_reader *list, results_format format,
                       int output_descriptor, bool *all_free, dibs_error *error);

#endif
