/* When two names are the same, and which names a new claimant may have. */
#ifndef DIBS_RULE_H
#define DIBS_RULE_H

#include <dibs/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most bytes in a name, in its key, and in an owner. */
enum {
    DIBS_NAME_MAX = 256,
    DIBS_OWNER_MAX = 256
};

typedef enum {
    DIBS_RULE_UNICODE = 0, /* ignores case, and merges whole-script lookalikes of ASCII names */
    DIBS_RULE_ASCII = 1,   /* the same keys, but new names must be ASCII */
    DIBS_RULE_EMAIL = 2,   /* addresses; ignores ASCII case and how a domain is encoded */
    DIBS_RULE_EXACT = 3,   /* the bytes as given */
} dibs_rule;

/* Why a name is invalid. */
typedef enum {
    DIBS_NO_REASON = 0,
    DIBS_TOO_LONG,
    DIBS_BAD_UTF8,
    DIBS_TOO_SHORT,
    DIBS_BAD_CHARACTER,
    DIBS_BAD_SEPARATOR,
    DIBS_BAD_MARK,
    DIBS_MIXED_SCRIPT,
    DIBS_BAD_DIRECTION,
    DIBS_BAD_ADDRESS, /* under the email rule */
} dibs_reason;

enum {
    DIBS_NO_COOLDOWN = -1
};

/* What a store is created with, and keeps for life. Zero means the default, in every field. */
typedef struct {
    dibs_rule rule;
    unsigned min_length; /* in code points; 2 under the unicode and ascii rules, else 1 */
    unsigned max_length; /* 32 under those, 254 under email, 256 under exact */
    int64_t cooldown_ms; /* how long a released name stays taken: 30 days, or DIBS_NO_COOLDOWN */
    uint64_t spare[6];
} dibs_settings;

/* Return the words that the command line prints, such as "unicode" and "too_short". The strings are
 * static. They return NULL for DIBS_NO_REASON, and for a value past the last. */
DIBS_API const char *dibs_rule_text(dibs_rule rule);
DIBS_API const char *dibs_reason_text(dibs_reason reason);

#ifdef __cplusplus
}
#endif

#endif
