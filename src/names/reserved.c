#include "names/reserved.h"

#include "base/error.h"
#include "base/utf8.h"
#include "names/matcher.h"

#define NAME(text) {text, sizeof(text) - 1}

/* It has no patterns, because a substring such as `admin` also occurs in words such as badminton.
 */
/* clang-format off */
static const dibs_name BUILTIN[] = {
    /* Staff and official roles */
    NAME("admin"), NAME("admins"), NAME("administrator"), NAME("administrators"),
    NAME("administration"), NAME("billing"), NAME("customercare"), NAME("customerservice"),
    NAME("customersupport"), NAME("helpdesk"), NAME("legal"), NAME("moderation"), NAME("moderator"),
    NAME("moderators"), NAME("official"), NAME("operator"), NAME("owner"), NAME("payments"),
    NAME("root"), NAME("safety"), NAME("siteadmin"), NAME("staff"), NAME("superadmin"),
    NAME("superuser"), NAME("sysadmin"), NAME("sysop"), NAME("system"), NAME("team"),
    NAME("techsupport"), NAME("trustandsafety"), NAME("verified"), NAME("verification"),
    /* Placeholders for a missing user */
    NAME("anonymous"), NAME("deleted"), NAME("everyone"), NAME("guest"), NAME("nobody"),
    NAME("none"), NAME("null"), NAME("undefined"), NAME("unknown"),
    /* Top-level routes and files */
    NAME("about"), NAME("account"), NAME("accounts"), NAME("api"), NAME("app"), NAME("apps"),
    NAME("assets"), NAME("auth"), NAME("blog"), NAME("callback"), NAME("careers"), NAME("cart"),
    NAME("cdn"), NAME("checkout"), NAME("config"), NAME("contact"), NAME("cookies"),
    NAME("dashboard"), NAME("docs"), NAME("download"), NAME("downloads"), NAME("explore"),
    NAME("faq"), NAME("favicon.ico"), NAME("feed"), NAME("feedback"), NAME("graphql"),
    NAME("healthz"), NAME("help"), NAME("home"), NAME("index"), NAME("invite"), NAME("jobs"),
    NAME("login"), NAME("logout"), NAME("messages"), NAME("metrics"), NAME("new"),
    NAME("notifications"), NAME("oauth"), NAME("password"), NAME("policy"), NAME("press"),
    NAME("pricing"), NAME("privacy"), NAME("profile"), NAME("register"), NAME("reset"),
    NAME("robots.txt"), NAME("rss"), NAME("search"), NAME("session"), NAME("sessions"),
    NAME("settings"), NAME("signin"), NAME("signout"), NAME("signup"), NAME("sitemap"),
    NAME("sitemap.xml"), NAME("static"), NAME("status"), NAME("subscribe"), NAME("terms"),
    NAME("unsubscribe"), NAME("upload"), NAME("uploads"), NAME("user"), NAME("username"),
    NAME("users"), NAME("verify"), NAME("webhook"), NAME("webhooks"), NAME("well-known"),
    /* The mailboxes of RFC 2142 */
    NAME("abuse"), NAME("ftp"), NAME("hostmaster"), NAME("info"), NAME("marketing"), NAME("news"),
    NAME("noc"), NAME("postmaster"), NAME("sales"), NAME("security"), NAME("support"),
    NAME("usenet"), NAME("uucp"), NAME("webmaster"), NAME("www"),
    /* Other mailboxes and hosts that software trusts */
    NAME("autoconfig"), NAME("autodiscover"), NAME("do-not-reply"), NAME("email"), NAME("imap"),
    NAME("isatap"), NAME("localhost"), NAME("mailer-daemon"), NAME("no-reply"), NAME("pop3"),
    NAME("smtp"), NAME("ssladmin"), NAME("webmail"), NAME("wpad"),
};
/* clang-format on */

const dibs_name *reserved_get_builtin(dibs_rule rule, size_t *count) {
    /* The owner of a domain may legitimately sign up with its admin@ address. */
    *count = rule == DIBS_RULE_EMAIL ? 0 : COUNT_OF(BUILTIN);
    return BUILTIN;
}

static size_t collapse_wildcards(char *form, size_t size) {
    size_t output_size = 0;
    for (size_t i = 0; i < size; i++) {
        if (form[i] != '*' || output_size == 0 || form[output_size - 1] != '*') {
            form[output_size++] = form[i];
        }
    }
    return output_size;
}

/* Whether `byte` occurs in the canonical form of no name that is valid under `rule`. */
static bool is_unmatchable_byte(dibs_rule rule, uint8_t byte) {
    switch (rule) {
    case DIBS_RULE_EXACT:
        return byte == '\0';
    case DIBS_RULE_EMAIL:
        return byte <= ' ' || byte > '~';
    default:
        return byte < ASCII_END && byte != '*' && !is_alphanumeric(byte);
    }
}

/* Whether a `*` was Punycode-encoded as part of a domain label, where it is no longer a wildcard.
 */
static bool has_encoded_wildcard(string_view form) {
    const char *end = form.data + form.size;
    const char *cursor = memrchr(form.data, '@', form.size);
    for (bool is_encoded = false; cursor != nullptr && cursor < end; cursor++) {
        if (*cursor == '@' || *cursor == '.') {
            is_encoded = end - cursor > 4 && memcmp(cursor + 1, "xn--", 4) == 0;
        } else if (*cursor == '*' && is_encoded) {
            return true;
        }
    }
    return false;
}

/* Returns why `form` cannot be reserved, or nullptr. A form that can never match is an error. */
static const char *validate_form(dibs_rule rule, string_view form) {
    if (form.size == 0 || (form.size == 1 && form.data[0] == '*')) {
        return "it needs a letter or a digit, since separators and accents do not count";
    }
    if (form.size > DIBS_NAME_MAX) {
        return "it is too long";
    }
    for (size_t i = 0; i < form.size; i++) {
        if (is_unmatchable_byte(rule, (uint8_t)form.data[i])) {
            return "it has a character that no valid name has, and the only wildcard is *";
        }
    }
    if (rule != DIBS_RULE_EMAIL) {
        return nullptr;
    }
    if (!memchr(form.data, '@', form.size) && !memchr(form.data, '*', form.size)) {
        return "this store holds email addresses, so write NAME@* or *@DOMAIN";
    }
    return has_encoded_wildcard(form) ? "a * cannot stand inside an international label" : nullptr;
}

dibs_status reserved_make_form(const name_rule *rule, string_view pattern,
                               char form[static NAME_BUFFER_SIZE], size_t *size,
                               dibs_error *error) {
    if (pattern.size == 0 || pattern.size > DIBS_NAME_MAX || !utf8_is_valid(pattern)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "a reserved name must be 1 to %d bytes of UTF-8",
                    DIBS_NAME_MAX);
    }
    char raw_form[FORM_BUFFER_SIZE];
    if (rule_make_form(rule, pattern, raw_form, size) != DIBS_OK) {
        return FAIL_NO_MEMORY(error);
    }
    *size = collapse_wildcards(raw_form, *size);
    const char *cause = validate_form(rule->settings.rule, (string_view){raw_form, *size});
    if (cause != nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "\"%.*s\" cannot be reserved: %s", (int)pattern.size,
                    pattern.data, cause);
    }
    memcpy(form, raw_form, *size);
    return DIBS_OK;
}

static dibs_status add_pattern(reserved_matcher *matcher, string_view pattern, dibs_error *error) {
    char form[NAME_BUFFER_SIZE];
    size_t size = 0;
    RETURN_IF_ERROR(reserved_make_form(matcher->rule, pattern, form, &size, error));
    return matcher_add(matcher, (string_view){form, size}) ? DIBS_OK : FAIL_NO_MEMORY(error);
}

dibs_status reserved_create(reserved_matcher **out, const name_rule *rule,
                            const string_view *patterns, size_t count, dibs_error *error) {
    if (count >= UINT32_MAX) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%zu reserved names are too many", count);
    }
    reserved_matcher *matcher = calloc(1, sizeof *matcher);
    if (matcher == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    matcher->rule = rule;
    dibs_status status = matcher_init(matcher, (uint32_t)count) ? DIBS_OK : FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < count && status == DIBS_OK; i++) {
        status = add_pattern(matcher, patterns[i], error);
    }
    if (status != DIBS_OK) {
        reserved_free(matcher);
        return status;
    }
    *out = matcher;
    return DIBS_OK;
}

void reserved_free(reserved_matcher *matcher) {
    if (matcher != nullptr) {
        matcher_destroy(matcher);
    }
    free(matcher);
}
