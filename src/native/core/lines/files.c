#include "lines/files.h"

#include <string.h>

typedef struct {
    const char *start;
    tn_file_kind kind;
} rule;

/* The first rule that matches wins, and the last of each list matches anything. */
static const rule without_a_file[] = {
    {"<frozen importlib._bootstrap", TN_FILE_IMPORTER},
    {"<frozen runpy>", TN_FILE_HIDDEN},
    {"<frozen ", TN_FILE_STANDARD},
    {"<ipython-input-", TN_FILE_USER},
    {"<python-input-", TN_FILE_USER},
    {"<stdin", TN_FILE_USER},
    {"", TN_FILE_GENERATED},
};
static const rule installed[] = {
    {"numpy/", TN_FILE_ARRAYS},  {"cupy/", TN_FILE_ARRAYS},        {"cupyx/", TN_FILE_ARRAYS},
    {"tenure/", TN_FILE_HIDDEN}, {"_tenure_run/", TN_FILE_HIDDEN}, {"", TN_FILE_PACKAGE},
};
static const rule standard[] = {
    {"runpy.py", TN_FILE_HIDDEN},
    {"contextlib.py", TN_FILE_HIDDEN},
    {"", TN_FILE_STANDARD},
};

/* Returns the rest of `text` if it begins with `start`, or else NULL. */
static const char *after(const char *text, const char *start)
{
    for (; *start; text++, start++) {
        if (*text != *start) {
            return NULL;
        }
    }
    return text;
}

static tn_file_kind apply(const rule *rules, const char *text)
{
    while (!after(text, rules->start)) {
        rules++;
    }
    return rules->kind;
}

/* Given "/lib/python3.12/os.py", returns "os.py". */
static const char *in_standard_folder(const char *path)
{
    const char *rest = after(path, "/lib/python3.");
    rest = rest ? rest : after(path, "/lib64/python3.");
    return rest ? after(rest + strspn(rest, "0123456789t"), "/") : NULL;
}

tn_file_kind tn_kind_of_file(const tn_python *python, const char *name)
{
    if (name[0] == '<') {
        return apply(without_a_file, name);
    }
    const char *rest, *module = NULL;
    bool is_ours = false;
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        if ((rest = after(slash, "/site-packages/")) || (rest = after(slash, "/dist-packages/"))) {
            return apply(installed, rest);
        }
        module = module ? module : in_standard_folder(slash);
        is_ours |= after(slash, "/tenure/_") || after(slash, "/_tenure_run/"); /* from a checkout */
    }
    if (module || is_ours) {
        return module ? apply(standard, module) : TN_FILE_HIDDEN;
    }
    rest = python->scripts[0] ? after(name, python->scripts) : NULL;
    bool is_command = rest && !strchr(rest, '/') && !strstr(rest, ".py");
    return is_command ? TN_FILE_HIDDEN : TN_FILE_USER;
}
