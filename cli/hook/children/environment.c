/* Passes the hook on to each new program, even if the parent gives that program a custom environment.
 *
 * A parent that leaves our variables out may check that its child does not have them. So we add them only to
 * start the child, and the hook in the child removes them again. */
#include "../hook.h"

#include <sys/mman.h>

char hook_path[256], supervisor[256];
char test_variable[sizeof "GRIND_TEST=" + TEST_DIGITS] = "GRIND_TEST=0000000000";
/* Points to the value of GRIND_TEST in this process's environment. We update it in place for children. */
static char *inherited_digits;

static int is_named(const char *variable, const char *name) {
    while (*name && *name == *variable) name++, variable++;
    return !*name && *variable == '=';
}

/* Replaces getenv, because shells define their own getenv, which does not work until they have started. */
const char *value_in(char *const variables[], const char *name) {
    for (; variables && *variables; variables++)
        if (is_named(*variables, name)) return strchr(*variables, '=') + 1;
    return NULL;
}

size_t count_words(char *const words[]) {
    size_t count = 0;
    while (words && words[count]) count++;
    return count;
}

static int is_for_launch(const char *variable) {
    return is_named(variable, "GRIND_LAUNCH") || is_named(variable, "GRIND_LOGS") || is_named(variable, "GRIND_ADDED") ||
           is_named(variable, "GRIND_HIDDEN");
}

static int loads_hook(const char *variable) {
    return is_named(variable, "GRIND_SUPERVISOR") || is_named(variable, "GRIND_TEST") || is_named(variable, "LD_PRELOAD");
}

/* Returns where the hook's path starts in `preload`, a value of LD_PRELOAD, or NULL if it is not there. */
static const char *find_hook(const char *preload) {
    for (const char *at = preload; at && (at = strstr(at, hook_path)); at++)
        if (strchr(": ", at[strlen(hook_path)])) return at;
    return NULL;
}

int has_hook(char *const variables[]) {
    return value_in(variables, "GRIND_SUPERVISOR") && find_hook(value_in(variables, "LD_PRELOAD"));
}

/* Reads GRIND_TEST, and hides the variables that were added only to start this program. `environ` gets a new
 * array: the original must keep its length, because some runtimes find the auxiliary vector at its end. */
void take_over_environment(void) {
    char *digits = (char *)value_in(environ, "GRIND_TEST"), *added = (char *)value_in(environ, "GRIND_ADDED");
    if (digits && strlen(digits) == TEST_DIGITS) strcpy(strchr(test_variable, '=') + 1, inherited_digits = digits);
    if (!added && !value_in(environ, "GRIND_LAUNCH")) return;

    size_t size = (count_words(environ) + 1) * sizeof *environ;
    char **kept = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), **next = kept;
    if (kept == MAP_FAILED) return;
    for (char **variable = environ; *variable; variable++) {
        if (is_named(*variable, "GRIND_HIDDEN")) *next++ = strchr(*variable, '=') + 1;
        /* Go reads the original array, and must not pass these variables on, so rename them there. */
        if (is_for_launch(*variable)) **variable = '_';
        else if (!added || !loads_hook(*variable)) *next++ = *variable;
    }
    if (added && *added) *next = added;
    environ = kept;
}

void set_test_variable(unsigned test) {
    char *digits = strchr(test_variable, '=') + 1;
    for (int at = TEST_DIGITS - 1; at >= 0; at--, test /= 10) digits[at] = '0' + test % 10;
    if (inherited_digits) memcpy(inherited_digits, digits, TEST_DIGITS);
}

static char *joined(char *into, const char *first, const char *second) { return strcat(strcpy(into, first), second); }

static int without_hook(char *const variables[], char **list, environment_taker *take, void *context) {
    const char *preload = value_in(variables, "LD_PRELOAD"), *hook = find_hook(preload);
    if (!hook) return take((char **)variables, context);
    char rest[sizeof "LD_PRELOAD=" + strlen(preload)], **next = list;
    strcat(strncat(strcpy(rest, "LD_PRELOAD="), preload, hook - preload), hook + strlen(hook_path));
    for (; *variables; variables++)
        if (!loads_hook(*variables)) *next++ = *variables;
    if (strpbrk(rest, "/.")) *next++ = rest;
    *next = NULL;
    return take(list, context);
}

/* Calls `take` with `variables`, with our own added or removed to suit `answer->route`. `name` is argv[0]. */
int with_environment(const struct answer *answer, char *const variables[], const char *name,
                     environment_taker *take, void *context) {
    enum { OURS = 6 };
    char *list[count_words(variables) + count_words(answer->variables) + OURS], **next = list;
    /* For CHECK, an empty `answer->variables` means that the hook can't be loaded into the program. */
    int takes_hook = answer->route == WATCH || (answer->route == CHECK && *answer->variables);
    if (!takes_hook) return without_hook(variables, list, take, context);

    char launch[sizeof "GRIND_LAUNCH=" + strlen(name)];
    if (answer->route == CHECK) {
        for (char **variable = answer->variables; *variable; variable++)
            *next++ = strcmp(*variable, "GRIND_LAUNCH") ? *variable : joined(launch, "GRIND_LAUNCH=", name);
    }
    const char *preload = value_in(variables, "LD_PRELOAD");
    size_t length = preload ? strlen(preload) : 0;
    char folder[32 + sizeof supervisor], added[32 + length], new_preload[32 + length + sizeof hook_path];
    int is_adding = !has_hook(variables);
    if (is_adding) {
        *next++ = joined(folder, "GRIND_SUPERVISOR=", supervisor);
        *next++ = test_variable;
        *next++ = preload ? joined(added, "GRIND_ADDED=LD_PRELOAD=", preload) : "GRIND_ADDED=";
        *next++ = joined(new_preload, "LD_PRELOAD=", preload ? preload : "");
        if (!find_hook(preload)) strcat(strcat(new_preload, ":"), hook_path);
    }
    /* Valgrind fails to start if TMPDIR is not writable, so pass such a TMPDIR only to the program. */
    const char *temporary = value_in(variables, "TMPDIR");
    int hides_temporary = answer->route == CHECK && temporary && access(temporary, W_OK | X_OK);
    char hidden[32 + (hides_temporary ? strlen(temporary) : 0)];
    if (hides_temporary) *next++ = joined(hidden, "GRIND_HIDDEN=TMPDIR=", temporary);
    for (; variables && *variables; variables++) {
        int is_replaced = (is_adding && loads_hook(*variables)) || (hides_temporary && is_named(*variables, "TMPDIR"));
        if (!is_for_launch(*variables) && !is_replaced) *next++ = *variables;
    }
    *next = NULL;
    return take(list, context);
}
