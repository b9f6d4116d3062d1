/* How imported exports change a store's reserved list: their patterns are added, and the built-in
 * patterns that they lack are removed. All other patterns of the store stay. */
#ifndef IMPORT_PATTERNS_H
#define IMPORT_PATTERNS_H

#include "formats/export_format.h"
#include "names/rule.h"
#include "stores/store.h"

/* Zeroed, it changes nothing. */
typedef struct {
    const name_rule *rule;
    string_list exported;
    const string_view *builtin; /* these are removed unless they were exported */
    size_t builtin_count;
    string_list removed;
    string_list result; /* `kept_count` patterns that stay, and then the added ones */
    size_t kept_count;
} pattern_plan;

/* Validates and copies an export's patterns, and borrows `rule`. Returns DIBS_BAD_INPUT for a
 * pattern that is invalid under that rule, but skips it if it is a built-in one. */
[[nodiscard]] dibs_status patterns_add_export(pattern_plan *plan, const name_rule *rule,
                                              dibs_rule store_rule, const export_header *header,
                                              dibs_error *error);

/* After the last export, one of these computes the changes. The first replaces the patterns of
 * `definition` with a list that the plan owns. */
[[nodiscard]] dibs_status patterns_plan_new_store(pattern_plan *plan, store_definition *definition,
                                                  dibs_error *error);
[[nodiscard]] dibs_status patterns_plan_update(pattern_plan *plan, store *target,
                                               dibs_error *error);

[[nodiscard]] dibs_status patterns_apply_update(pattern_plan *plan, store *target,
                                                dibs_error *error);
size_t patterns_count_changes(const pattern_plan *plan);
void patterns_free(pattern_plan *plan);

#endif
