#include "formats/columns.h"

#include <dibs/rule.h>

#include <stdlib.h>
#include <unicode/uchar.h>

#include "base/error.h"
#include "base/utf8.h"

static const char *const CERTAIN_NAMES[] = {
    "username",
    "usernames",
    "login",
    "loginname",
    "userlogin",
    "handle",
    "screenname",
    "uname",
    "benutzername",
    "nom d'utilisateur",
    "nombre de usuario",
    "loginid",
    "samaccountname",
};

/* "nick" is omitted, since it is as often a username. */
static const char *const LIKELY_NAMES[] = {
    "user",  "name",         "account",  "accountname", "nickname",
    "email", "emailaddress", "benutzer", "utilisateur", "usuario",
};

static const char *const UNRELATED_NAMES[] = {
    "id",          "uid",      "uuid",      "userid",    "accountid", "owner",
    "ownerid",     "created",  "createdat", "firstname", "lastname",  "fullname",
    "displayname", "password", "role",      "status",    "column1",
};

static const char *const HEADER_KEYWORDS[] = {
    "name",     "user",   "login",  "account", "member", "handle",   "nick",     "mail",
    "customer", "player", "people", "list",    "pseudo", "nutzer",   "usu",      "имя",
    "логин",    "名",     "alias",  "author",  "slug",   "gamertag", "identifi", "column",
};

static const char *const TOTALS_LABELS[] = {"total", "totals", "grandtotal",
                                            "sum",   "summe",  "gesamt"};

/* Consumes and returns the next case-folded code point that is no separator, or 0 at the end. */
static int32_t consume_letter(string_view *text) {
    *text = string_skip(*text, string_span(*text, " _-."));
    int32_t code_point = 0;
    if (text->size > 0) {
        *text = string_skip(*text, utf8_decode_first(*text, &code_point));
    }
    return code_point < 0x80 ? code_point | (code_point >= 'A' && code_point <= 'Z' ? 0x20 : 0)
                             : u_foldCase(code_point, U_FOLD_CASE_DEFAULT);
}

/* Consumes `word` from the start of `text`. Returns false at the first letter that differs. */
static bool consume_word(string_view *text, string_view word) {
    for (int32_t letter; (letter = consume_letter(&word)) != 0;) {
        if (letter != consume_letter(text)) {
            return false;
        }
    }
    return true;
}

static bool column_names_match(string_view a, string_view b) {
    return consume_word(&a, b) && consume_letter(&a) == 0;
}

static bool matches_any_word(string_view column_name, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (column_names_match(column_name, string_wrap(words[i]))) {
            return true;
        }
    }
    return false;
}

static bool contains_keyword(string_view text) {
    for (; text.size > 0; consume_letter(&text)) {
        for (size_t i = 0; i < COUNT_OF(HEADER_KEYWORDS); i++) {
            string_view rest = text;
            if (consume_word(&rest, string_wrap(HEADER_KEYWORDS[i]))) {
                return true;
            }
        }
    }
    return false;
}

bool header_has_feature(string_view text, header_feature feature) {
    text.size = size_min(text.size, DIBS_NAME_MAX);
    text = string_trim(text);
    string_consume_prefix(&text, "\"");
    int32_t initial = 0;
    if (text.size > 0) {
        utf8_decode_first(text, &initial);
    }
    switch (feature) {
    case FEATURE_UPPERCASE_INITIAL:
        return u_isupper(initial);
    case FEATURE_NON_ASCII_INITIAL:
        return initial >= 0x80;
    case FEATURE_SPACE:
        return string_contains_byte(text, ' ');
    case FEATURE_NO_AT_SIGN:
        return !string_contains_byte(text, '@');
    default:
        return contains_keyword(text);
    }
}

bool cell_is_totals_label(string_view cell) {
    const bool has_separator = string_span_until(cell, "_-.") < cell.size; /* as in a username */
    return !has_separator &&
           matches_any_word(string_trim(cell), TOTALS_LABELS, COUNT_OF(TOTALS_LABELS));
}

bool column_option_is_name(const char *option) {
    return option != nullptr && option[strspn(option, "0123456789")] != '\0';
}

column_rank column_get_rank(string_view column_name, const char *requested_name) {
    column_name = string_trim(column_name);
    if (column_name.size > 0 && column_option_is_name(requested_name) &&
        column_names_match(column_name, string_wrap(requested_name))) {
        return COLUMN_REQUESTED;
    }
    if (matches_any_word(column_name, CERTAIN_NAMES, COUNT_OF(CERTAIN_NAMES))) {
        return COLUMN_CERTAIN;
    }
    if (matches_any_word(column_name, LIKELY_NAMES, COUNT_OF(LIKELY_NAMES))) {
        return COLUMN_LIKELY;
    }
    return matches_any_word(column_name, UNRELATED_NAMES, COUNT_OF(UNRELATED_NAMES))
               ? COLUMN_UNRELATED
               : COLUMN_UNKNOWN;
}

/* Returns how many columns share the highest rank, if that is at least `min_rank`, and sets `index`
 * to the first of them. */
static size_t find_highest_rank(column_list columns, const char *requested_name,
                                column_rank min_rank, size_t *index) {
    size_t count = 0;
    for (size_t i = 0; columns.is_header && i < columns.count; i++) {
        const column_rank rank = column_get_rank(columns.cells[i], requested_name);
        if (rank > min_rank || (rank == min_rank && count == 0)) {
            min_rank = rank;
            *index = i;
            count = 0;
        }
        count += rank == min_rank;
    }
    return count;
}

/* Appends the list of columns to the message, and returns DIBS_BAD_INPUT. */
static dibs_status append_columns_to_error(column_list columns, dibs_error *error) {
    if (error == nullptr) {
        return DIBS_BAD_INPUT;
    }
    error_format(error, "%s. %s", error->message,
                 columns.is_header ? "The columns are" : "Its first row has");
    for (size_t i = 0; i < columns.count && strlen(error->message) + 1 < sizeof error->message;
         i++) {
        const string_view cell = string_trim(columns.cells[i]);
        error_format(error, "%s%s %zu \"%.*s\"", error->message, i == 0 ? "" : ",", i + 1,
                     STRING_EXCERPT(cell));
    }
    return DIBS_BAD_INPUT;
}

static dibs_status select_requested_column(column_list columns, const char *option, size_t *index,
                                           dibs_error *error) {
    size_t count = 0;
    if (column_option_is_name(option)) {
        count = find_highest_rank(columns, option, COLUMN_REQUESTED, index);
    } else {
        *index = strtoull(option, nullptr, 10) - 1;
        count = *index < columns.count;
    }
    if (count == 1) {
        return DIBS_OK;
    }
    error_format(error,
                 count == 0 ? "it has no column \"%s\""
                            : "it has several columns \"%s\"; give a number",
                 option);
    return append_columns_to_error(columns, error);
}

/* In a column such as "name", values such as "Ann Lee" are personal names, not usernames. */
static bool holds_full_names(column_list columns, size_t column) {
    return (columns.multiword_columns & column_get_bit(column)) != 0 &&
           column_get_rank(columns.cells[column], nullptr) < COLUMN_CERTAIN;
}

static dibs_status select_default_column(column_list columns, size_t *index, dibs_error *error) {
    *index = 0;
    if (columns.count == 1 || (find_highest_rank(columns, nullptr, COLUMN_LIKELY, index) == 1 &&
                               !holds_full_names(columns, *index))) {
        return DIBS_OK;
    }
    error_format(error, "it is a table: choose the column of names with --column, or pass --plain "
                        "if each line is one name");
    return append_columns_to_error(columns, error);
}

dibs_status columns_select(column_list columns, const dibs_list_options *options,
                           size_t *name_index, size_t *owner_index, dibs_error *error) {
    const dibs_status status =
        options->column != nullptr
            ? select_requested_column(columns, options->column, name_index, error)
            : select_default_column(columns, name_index, error);
    if (status != DIBS_OK || options->owner_column == nullptr) {
        return status;
    }
    return select_requested_column(columns, options->owner_column, owner_index, error);
}
