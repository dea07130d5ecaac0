/* Overrides libc's exec functions, and starts each program in the way that the supervisor chooses. */
#include "../hook.h"

#include <stdarg.h>

#define OWN_DESCRIPTORS "/proc/self/fd/"

REAL(execve)

struct attempt {
    struct start start;
    const char *launch;
};

static int call_starter(char **variables, void *context) {
    struct attempt *attempt = context;
    attempt->start.variables = variables;
    long process = 0;
    int error = attempt->start.starter(&attempt->start, &process);
    if (attempt->launch) report_launch(attempt->launch, error ? 0 : process);
    return error;
}

static int follow_answer(const struct answer *answer, void *context) {
    struct attempt attempt = {*(struct start *)context, answer->launch};
    if (answer->route == MISSING) return ENOENT;

    char *const *words = attempt.start.words;
    size_t ours = count_words(answer->command), theirs = count_words(words);
    char *command[answer->route == CHECK ? ours + theirs + 1 : 1];
    if (answer->route == CHECK) {
        memcpy(command, answer->command, ours * sizeof *command);
        for (size_t at = 1; at < theirs; at++) command[ours++] = words[at];
        command[ours] = NULL;
        /* Valgrind opens the program after the exec, so clear close-on-exec if the path names a descriptor. */
        if (!strncmp(attempt.start.path, OWN_DESCRIPTORS, strlen(OWN_DESCRIPTORS)))
            fcntl(atoi(attempt.start.path + strlen(OWN_DESCRIPTORS)), F_SETFD, 0);
        attempt.start.path = command[0], attempt.start.words = command;
    }
    return with_environment(answer, attempt.start.variables, theirs ? words[0] : "", call_starter, &attempt);
}

#define BUILD_SCRIPTS_VARIABLE "CARGO_CFG_TARGET_ARCH"
static int may_run_build_scripts;

__attribute__((constructor)) static void notice_cargo(void) {
    may_run_build_scripts = !strcmp(program_invocation_short_name, "cargo") && !value_in(environ, BUILD_SCRIPTS_VARIABLE);
}

/* Build scripts, like compilers, are not checked. Cargo sets BUILD_SCRIPTS_VARIABLE only when it runs one. */
static int is_build_script(const struct start *start) {
    return may_run_build_scripts && value_in(start->variables, BUILD_SCRIPTS_VARIABLE);
}

/* Returns the bytes that `words` count towards ARG_MAX, or a huge size if any one word is too long. */
static size_t size_in_kernel(char *const words[]) {
    size_t total = 0, longest = 32 * (size_t)getpagesize();
    for (; words && *words; words++) {
        if (strlen(*words) >= longest) return SIZE_MAX / 2;
        total += strlen(*words) + 1 + sizeof *words;
    }
    return total;
}

/* `resolved` is the program's real path, or NULL if the file can't be executed. Returns 0 or an errno value. */
int start_program(const struct start *given, const char *resolved) {
    long process;
    struct start copy = *given, *start = &copy;
    if (resolved && request(RUNNING_ON_VALGRIND, 0, 0, 0)) {
        /* Valgrind can't recover from an exec that the kernel refuses, so check the size limit ourselves. */
        if (size_in_kernel(start->words) + size_in_kernel(start->variables) > (size_t)sysconf(_SC_ARG_MAX)) return E2BIG;
        /* The kernel would resolve /proc/.../exe to Valgrind's executable, and not to the program. */
        if (!strncmp(start->path, "/proc/", 6) && ends_with(start->path, strlen(start->path), "/exe")) start->path = resolved;
    }
    /* If GRIND_LAUNCH is already set, a nested cargo-grind is starting the program and will check it. */
    if (!resolved || !attach() || value_in(start->variables, "GRIND_LAUNCH")) return start->starter(start, &process);
    if (is_build_script(start)) return follow_answer(&(struct answer){.route = LEAVE}, start);
    return ask_about_program(start, resolved, follow_answer, start);
}

/* Logs an "exec" mark first. An exec cuts Valgrind's log short, which would otherwise look like a kill. */
static int replace_process(const struct start *start, long *process) {
    (void)process;
    write_mark("exec %u", count_errors());
    find_execve()(start->path, start->words, start->variables);
    int error = errno;
    write_mark("exec-failed");
    return error;
}

static int restart_if_checked(const struct answer *answer, void *start) {
    return answer->route == CHECK ? follow_answer(answer, start) : 0;
}

/* Re-executes this process under Valgrind if it is a project program that was started natively, in a way that
 * the hook can't intercept: as a script's interpreter, by a static program, or by a raw system call. */
void restart_if_project_program(char **words) {
    ask_about_self(words, restart_if_checked, &(struct start){"exec", "", words, environ, replace_process, NULL});
}

/* Returns the real path of `path`, or NULL with errno set if the file can't be executed. For a file that has no
 * name, such as a memfd_create file, it returns the given /proc path. */
const char *real_program(const char *path, char resolved[PATH_MAX]) {
    if (access(path, X_OK)) return NULL;
    return realpath(path, resolved) ? resolved : strcpy(resolved, path);
}

static int exec_path(const char *path, char *const words[], char *const variables[]) {
    char resolved[PATH_MAX];
    return start_program(&(struct start){"exec", path, words, variables, replace_process, NULL}, real_program(path, resolved));
}

INTERPOSED int execve(const char *path, char *const words[], char *const variables[]) {
    errno = exec_path(path, words, variables);
    return -1;
}

INTERPOSED int execv(const char *path, char *const words[]) { return execve(path, words, environ); }

/* Calls `try_path` for each place on PATH where `file` may be, as POSIX says that execvp does. Returns
 * 0 at the first success, or the error to report. */
int search_path(const char *file, int (*try_path)(const char *path, void *context), void *context) {
    if (!*file || strchr(file, '/')) return try_path(file, context);
    if (strlen(file) > NAME_MAX) return ENAMETOOLONG;
    const char *folders = value_in(environ, "PATH");
    int result = ENOENT;
    for (const char *folder = folders ? folders : "/bin:/usr/bin", *end;; folder = end + 1) {
        size_t length = (end = strchrnul(folder, ':')) - folder;
        char path[length + NAME_MAX + 2];
        *path = 0;
        int error = try_path(strcat(strcat(strncat(path, folder, length), length ? "/" : ""), file), context);
        if (error == EACCES) result = error;
        else if (error != ENOENT && error != ENOTDIR && error != ESTALE && error != ENODEV) return error;
        if (!*end) return result;
    }
}

/* If the kernel does not recognise the file's format, runs the file with /bin/sh, as execvp must. */
static int exec_path_or_script(const char *path, void *context) {
    const struct start *start = context;
    int error = exec_path(path, start->words, start->variables);
    if (error != ENOEXEC) return error;
    size_t count = count_words(start->words), used = 2;
    char *words[count + 3];
    words[0] = "/bin/sh", words[1] = (char *)path;
    for (size_t at = 1; at < count; at++) words[used++] = start->words[at];
    words[used] = NULL;
    return exec_path(words[0], words, start->variables);
}

INTERPOSED int execvpe(const char *file, char *const words[], char *const variables[]) {
    errno = search_path(file, exec_path_or_script, &(struct start){.words = words, .variables = variables});
    return -1;
}

INTERPOSED int execvp(const char *file, char *const words[]) { return execvpe(file, words, environ); }

#define WITH_LISTED_WORDS(name, call) \
    INTERPOSED int name(const char *file, const char *first, ...) { \
        va_list rest; \
        size_t count = 2; \
        for (va_start(rest, first); va_arg(rest, char *);) count++; \
        va_end(rest); \
        char *words[count]; \
        words[0] = (char *)first; \
        va_start(rest, first); \
        for (size_t at = 1; at < count; at++) words[at] = va_arg(rest, char *); \
        int failure = call; \
        va_end(rest); \
        return failure; \
    }
WITH_LISTED_WORDS(execl, execv(file, words))
WITH_LISTED_WORDS(execlp, execvp(file, words))
WITH_LISTED_WORDS(execle, execve(file, words, va_arg(rest, char **)))

/* Writes "/proc/self/fd/N" for `descriptor` into `path`, and returns `path`. */
char *path_of_descriptor(char path[DESCRIPTOR_PATH], int descriptor) {
    char digits[DECIMAL_DIGITS];
    return strcat(strcpy(path, OWN_DESCRIPTORS), decimal(digits, descriptor));
}

INTERPOSED int execveat(int folder, const char *name, char *const words[], char *const variables[], int flags) {
    char path[DESCRIPTOR_PATH + strlen(name) + 1], resolved[PATH_MAX];
    struct stat link;
    if (*name == '/' || folder == AT_FDCWD) strcpy(path, name);
    else strcat(strcat(path_of_descriptor(path, folder), *name ? "/" : ""), name);

    if (!*name && !(flags & AT_EMPTY_PATH)) errno = ENOENT;
    else if (*name && flags & AT_SYMLINK_NOFOLLOW && !lstat(path, &link) && S_ISLNK(link.st_mode)) errno = ELOOP;
    else execve(realpath(path, resolved) ? resolved : path, words, variables);
    return -1;
}

INTERPOSED int fexecve(int file, char *const words[], char *const variables[]) {
    return execveat(file, "", words, variables, AT_EMPTY_PATH);
}
