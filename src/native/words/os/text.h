/* The text functions that the parser needs, and that ISO C lacks. */
#ifndef TN_TEXT_H
#define TN_TEXT_H

#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

typedef locale_t tn_locale;

/* Returns the "C" locale, or a false value without memory. */
static inline tn_locale tn_new_c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static inline double tn_parse_double(const char *text, tn_locale locale)
{
    return strtod_l(text, NULL, locale);
}

static inline bool tn_equal_ignoring_case(const char *left, const char *right, size_t length)
{
    return strncasecmp(left, right, length) == 0;
}

#endif
