#include "import/patterns.h"

#include "base/error.h"
#include "checker/checker.h"
#include "names/reserved.h"

static bool contains_pattern(const string_view *patterns, size_t count, string_view pattern) {
    for (size_t i = 0; i < count; i++) {
        if (string_equals(pattern, patterns[i])) {
            return true;
        }
    }
    return false;
}

dibs_status patterns_add_export(pattern_plan *plan, const name_rule *rule, dibs_rule store_rule,
                                const export_header *header, dibs_error *error) {
    size_t builtin_count = 0;
    const string_view *const builtin = reserved_get_builtin(header->settings.rule, &builtin_count);
    plan->rule = rule;
    plan->builtin = reserved_get_builtin(store_rule, &plan->builtin_count);
    if (builtin_count == 0) {
        plan->builtin_count = 0; /* the exported store had no built-in patterns to remove */
    }
    for (size_t i = 0; i < header->reserved_count; i++) {
        const string_view pattern = header->reserved[i];
        char form[NAME_BUFFER_SIZE];
        size_t form_size = 0;
        dibs_error cause;
        dibs_status status = reserved_make_form(rule, pattern, form, &form_size, &cause);
        if (status == DIBS_OK) {
            status = string_list_add(&plan->exported, pattern, &cause);
        }
        if (status == DIBS_NO_MEMORY) {
            return FAIL_NO_MEMORY(error);
        }
        if (status != DIBS_OK && !contains_pattern(builtin, builtin_count, pattern)) {
            return FAIL(error, DIBS_BAD_INPUT, "%s", cause.message);
        }
    }
    return DIBS_OK;
}

/* The sets hold normalized forms, so two spellings of one pattern are equal. */
typedef struct {
    pattern_plan *plan;
    dibs_set *exported, *removed, *result;
    dibs_error *error;
} pattern_diff;

typedef dibs_status (*form_visitor)(pattern_diff *diff, string_view pattern, string_view form);

static dibs_status visit_forms(pattern_diff *diff, const string_view *patterns, size_t count,
                               form_visitor visit) {
    dibs_status status = DIBS_OK;
    for (size_t i = 0; status == DIBS_OK && i < count; i++) {
        char text[NAME_BUFFER_SIZE];
        string_view form = {text, 0};
        status = reserved_make_form(diff->plan->rule, patterns[i], text, &form.size, diff->error);
        if (status == DIBS_OK) {
            status = visit(diff, patterns[i], form);
        }
    }
    return status;
}

static dibs_status add_form(const pattern_diff *diff, dibs_set *set, string_view form) {
    return dibs_set_add(set, form) == DIBS_OK ? DIBS_OK : FAIL_NO_MEMORY(diff->error);
}

static dibs_status mark_exported(pattern_diff *diff, string_view, string_view form) {
    return add_form(diff, diff->exported, form);
}

static dibs_status mark_removed_builtin(pattern_diff *diff, string_view, string_view form) {
    return dibs_set_contains(diff->exported, form) ? DIBS_OK : add_form(diff, diff->removed, form);
}

static dibs_status classify_pattern(pattern_diff *diff, string_view pattern, string_view form) {
    if (dibs_set_contains(diff->removed, form)) {
        return string_list_add(&diff->plan->removed, pattern, diff->error);
    }
    if (dibs_set_contains(diff->result, form)) {
        return DIBS_OK;
    }
    const dibs_status status = add_form(diff, diff->result, form);
    return status != DIBS_OK ? status : string_list_add(&diff->plan->result, pattern, diff->error);
}

static dibs_status compute_changes(pattern_plan *plan, const string_view *current,
                                   size_t current_count, dibs_error *error) {
    const string_view *const exported = string_list_get_items(&plan->exported);
    const size_t exported_count = string_list_count(&plan->exported);
    pattern_diff diff = {.plan = plan, .error = error};
    const bool has_sets = dibs_set_create(&diff.exported, nullptr) == DIBS_OK &&
                          dibs_set_create(&diff.removed, nullptr) == DIBS_OK &&
                          dibs_set_create(&diff.result, nullptr) == DIBS_OK;
    dibs_status status = has_sets ? visit_forms(&diff, exported, exported_count, mark_exported)
                                  : FAIL_NO_MEMORY(error);
    if (status == DIBS_OK) {
        status = visit_forms(&diff, plan->builtin, plan->builtin_count, mark_removed_builtin);
    }
    if (status == DIBS_OK) {
        status = visit_forms(&diff, current, current_count, classify_pattern);
    }
    plan->kept_count = string_list_count(&plan->result);
    if (status == DIBS_OK) {
        status = visit_forms(&diff, exported, exported_count, classify_pattern);
    }
    dibs_set_free(diff.exported);
    dibs_set_free(diff.removed);
    dibs_set_free(diff.result);
    return status;
}

dibs_status patterns_plan_new_store(pattern_plan *plan, store_definition *definition,
                                    dibs_error *error) {
    const dibs_status status =
        compute_changes(plan, definition->reserved, definition->reserved_count, error);
    definition->reserved = string_list_get_items(&plan->result);
    definition->reserved_count = string_list_count(&plan->result);
    return status;
}

dibs_status patterns_plan_update(pattern_plan *plan, store *target, dibs_error *error) {
    string_list current = {};
    dibs_status status = checker_read_patterns(target, &current, error);
    if (status == DIBS_OK) {
        status = compute_changes(plan, string_list_get_items(&current), string_list_count(&current),
                                 error);
    }
    string_list_free(&current);
    return status;
}

dibs_status patterns_apply_update(pattern_plan *plan, store *target, dibs_error *error) {
    const size_t added_count = string_list_count(&plan->result) - plan->kept_count;
    const reserved_list_change change = {
        .removed = string_list_get_items(&plan->removed),
        .removed_count = string_list_count(&plan->removed),
        .added =
            added_count > 0 ? string_list_get_items(&plan->result) + plan->kept_count : nullptr,
        .added_count = added_count,
    };
    return patterns_count_changes(plan) == 0 ? DIBS_OK : store_reserve(target, &change, error);
}

size_t patterns_count_changes(const pattern_plan *plan) {
    return string_list_count(&plan->result) - plan->kept_count + string_list_count(&plan->removed);
}

void patterns_free(pattern_plan *plan) {
    string_list_free(&plan->exported);
    string_list_free(&plan->removed);
    string_list_free(&plan->result);
}
