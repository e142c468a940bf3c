#include "words.h"

#include "os/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static tn_locale c_locale; /* the program's locale may use a decimal comma */

bool tn_start_parser(void)
{
    c_locale = c_locale ? c_locale : tn_new_c_locale();
    return c_locale != (tn_locale)0;
}

static bool is_gap(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_digit(const char *at, const char *end)
{
    return at < end && *at >= '0' && *at <= '9';
}

static const char *after_sign(const char *at, const char *end)
{
    return at + (at < end && (*at == '-' || *at == '+'));
}

static bool is_named(const char *at, const char *end, const char *name)
{
    return (size_t)(end - at) == strlen(name) && tn_equal_ignoring_case(at, name, strlen(name));
}

static bool read_slowly(const char *start, const char *end, float *value)
{
    char text[400];
    size_t length = (size_t)(end - start);
    if (length >= sizeof text) {
        return false;
    }
    memcpy(text, start, length);
    text[length] = 0;
    *value = (float)tn_parse_double(text, c_locale);
    return true;
}

/* Rounds to the nearest double and then to the nearest float, as NumPy does. A double holds 15
 * digits and powers of ten up to 1e22 exactly, so one operation on them rounds correctly. */
static bool read_number(const char *start, const char *end, float *value)
{
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const char *first = after_sign(start, end), *at = first;
    uint64_t whole = 0;
    long digits = 0, power = 0;
    for (; is_digit(at, end); at++, digits++) {
        whole = whole * 10 + (uint64_t)(*at - '0');
    }
    for (at += at < end && *at == '.'; is_digit(at, end); at++, digits++, power--) {
        whole = whole * 10 + (uint64_t)(*at - '0');
    }
    if (digits == 0) {
        bool known = is_named(first, end, "nan") || is_named(first, end, "inf") ||
                     is_named(first, end, "infinity");
        return known && read_slowly(start, end, value);
    }
    if (at < end && (*at == 'e' || *at == 'E')) {
        const char *sign = at + 1;
        long exponent = 0;
        if (!is_digit(at = after_sign(sign, end), end)) {
            return false;
        }
        for (; is_digit(at, end); at++) {
            exponent = exponent < 100000 ? exponent * 10 + (*at - '0') : exponent;
        }
        power += *sign == '-' ? -exponent : exponent;
    }
    if (at != end) {
        return false;
    }
    if (digits > 15 || labs(power) > 22) {
        return read_slowly(start, end, value);
    }
    double size = power < 0 ? (double)whole / tens[-power] : (double)whole * tens[power];
    *value = (float)copysign(size, *start == '-' ? -1.0 : 1.0);
    return true;
}

static bool can_add_row(const tn_parse *parse)
{
    return parse->rows < parse->max_rows && parse->words.size - parse->word_bytes > TN_LONGEST_WORD;
}

static float *next_values(const tn_parse *parse)
{
    return parse->values + parse->rows * parse->dimensions;
}

static void add_row(tn_parse *parse, const char *word, size_t length)
{
    parse->entries[parse->rows++] = (tn_entry){parse->word_bytes, (uint32_t)length, 0};
    memcpy(parse->words.data + parse->word_bytes, word, length);
    parse->words.data[parse->word_bytes + length] = '\n';
    parse->word_bytes += length + 1;
}

tn_problem tn_parse_binary(tn_parse *parse)
{
    const char *data = parse->input.data;
    size_t size = parse->input.size, row_size = parse->dimensions * sizeof(float);
    while (can_add_row(parse)) {
        while (parse->consumed < size &&
               (data[parse->consumed] == '\n' || data[parse->consumed] == '\r')) {
            parse->consumed++;
        }
        const char *word = data + parse->consumed;
        size_t left = size - parse->consumed;
        const char *space = memchr(word, ' ', left);
        size_t length = space ? (size_t)(space - word) : left;
        if (length > TN_LONGEST_WORD) {
            return TN_LONG_WORD;
        }
        if (left < length + 1 + row_size) {
            return left && parse->is_last ? TN_TRUNCATED : TN_OK;
        }
        memcpy(next_values(parse), space + 1, row_size);
        add_row(parse, word, length);
        parse->consumed += length + 1 + row_size;
    }
    return TN_OK;
}

/* Parses from the right, because a word can contain spaces. The line has no trailing spaces. */
static tn_problem parse_line(tn_parse *parse, const char *start, const char *end)
{
    float *values = next_values(parse);
    const char *gap = end;
    for (size_t count = 0; count < parse->dimensions; count++) {
        const char *field = end;
        while (field > start && !is_gap(field[-1])) {
            field--;
        }
        parse->field = count;
        if (field == start) {
            return TN_TOO_FEW;
        }
        if (!read_number(field, end, &values[parse->dimensions - 1 - count])) {
            parse->field = count + 1;
            return TN_NOT_A_NUMBER;
        }
        end = gap = field - 1;
        while (end > start && is_gap(end[-1])) {
            end--;
        }
    }
    size_t length = (size_t)((end > start ? end : gap) - start); /* a word may be all spaces */
    if (length > TN_LONGEST_WORD) {
        return TN_LONG_WORD;
    }
    add_row(parse, start, length);
    return TN_OK;
}

tn_problem tn_parse_text(tn_parse *parse)
{
    while (can_add_row(parse) && parse->consumed < parse->input.size) {
        const char *start = parse->input.data + parse->consumed;
        size_t left = parse->input.size - parse->consumed;
        const char *newline = memchr(start, '\n', left), *end = newline ? newline : start + left;
        if (!newline && !parse->is_last) {
            break;
        }
        while (end > start && (is_gap(end[-1]) || end[-1] == '\r')) {
            end--;
        }
        tn_problem problem = end > start ? parse_line(parse, start, end) : TN_OK;
        if (problem) {
            return problem;
        }
        parse->consumed += newline ? (size_t)(newline - start) + 1 : left;
        parse->lines++;
    }
    return TN_OK;
}
