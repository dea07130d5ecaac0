/* Overrides the libc functions that start a program in a new process. */
#include "../hook.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

REAL(posix_spawn)
REAL(system)
REAL(popen)

struct spawn {
    pid_t *process;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *words, *const *variables;
};

/* The child of posix_spawn normally reports a failed exec through memory that it shares with its parent. Under
 * Valgrind the child gets a copy of that memory, so the parent would see success. During a spawn, this points
 * to a MAP_SHARED page through which the child can report the error. */
static __thread int *spawn_error __attribute__((tls_model("initial-exec")));

/* Called from _exit. The child of posix_spawn reaches _exit only if it has failed to exec. */
void report_failed_spawn(void) {
    if (!spawn_error) return;
    *spawn_error = errno ? errno : ECHILD;
    write_mark("exec-failed");
}

static int spawn_process(const struct start *start, long *process) {
    const struct spawn *spawn = start->context;
    int *shared = MAP_FAILED;
    if (request(RUNNING_ON_VALGRIND, 0, 0, 0))
        shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared != MAP_FAILED) spawn_error = shared;

    pid_t child = 0;
    int error = find_posix_spawn()(&child, start->path, spawn->actions, spawn->attributes, start->words, start->variables);
    if (shared != MAP_FAILED) {
        spawn_error = NULL;
        if (!error && (error = *shared)) waitpid(child, NULL, 0);
        munmap(shared, sizeof *shared);
    }
    if (!error && spawn->process) *spawn->process = child;
    *process = child;
    return error;
}

/* Appends a relative `path` to the folder in `into`. An absolute `path` replaces the contents of `into`. */
static void join_path(char into[PATH_MAX], const char *path) {
    if (*path == '/') *into = 0;
    if (strlen(into) + strlen(path) + 2 <= PATH_MAX) strcat(strcat(into, *into ? "/" : ""), path);
}

/* Returns the real path of the file that the child will run, allowing for any chdir in its file actions. libc
 * has no function that reads file actions, so the struct below copies their layout from glibc's spawn_int.h. */
static const char *resolve(const char *path, const posix_spawn_file_actions_t *actions, char resolved[PATH_MAX]) {
    *resolved = 0;
#ifdef __GLIBC__
    enum { CHDIR = 3, FCHDIR = 4 };
    const struct {
        int kind;
        union {
            const char *folder;
            int descriptor;
            struct { int descriptor; char *path; int flags; mode_t mode; } open;
        };
    } *action = actions ? (void *)actions->__actions : NULL;
    for (int at = 0; actions && at < actions->__used; at++) {
        if (action[at].kind == CHDIR) join_path(resolved, action[at].folder);
        if (action[at].kind == FCHDIR) path_of_descriptor(resolved, action[at].descriptor);
    }
#endif
    join_path(resolved, path);
    /* A second buffer of PATH_MAX bytes would not fit on a small thread's stack. */
    char from_here[strlen(resolved) + 1];
    return real_program(strcpy(from_here, resolved), resolved);
}

static int spawn_at(const char *path, struct spawn *spawn, const char *resolved) {
    return start_program(&(struct start){"spawn", path, spawn->words, spawn->variables, spawn_process, spawn}, resolved);
}

INTERPOSED int posix_spawn(pid_t *process, const char *path, const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {
    char resolved[PATH_MAX];
    return spawn_at(path, &(struct spawn){process, actions, attributes, words, variables}, resolve(path, actions, resolved));
}

/* Checks that `path` is executable first, so that a PATH search does not spawn a process for each folder. */
static int spawn_if_present(const char *path, void *context) {
    char resolved[PATH_MAX];
    struct spawn *spawn = context;
    return resolve(path, spawn->actions, resolved) ? spawn_at(path, spawn, resolved) : errno;
}

INTERPOSED int posix_spawnp(pid_t *process, const char *file, const posix_spawn_file_actions_t *actions,
                            const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {
    if (strchr(file, '/')) return posix_spawn(process, file, actions, attributes, words, variables);
    return search_path(file, spawn_if_present, &(struct spawn){process, actions, attributes, words, variables});
}

/* Returns whether the shell should get the hook. system and popen always start the shell natively, so this
 * cancels any launch of Valgrind. If the shell must be checked, its own hook restarts it. */
static int wants_hook(const struct answer *answer, void *unused) {
    (void)unused;
    if (answer->launch) report_launch(answer->launch, 0);
    return answer->route != LEAVE;
}

/* system and popen give their shell this process's environment, which may lack the hook. If it does, returns a
 * malloc'd command that runs `command` in a second shell with the hook. Otherwise returns NULL. */
static char *command_with_hook(const char *command) {
    char shell[PATH_MAX], *text = NULL;
    size_t length;
    if (!command || !attach() || !realpath("/bin/sh", shell)) return NULL;
    struct start start = {.verb = "spawn", .path = "/bin/sh"};
    if (!ask_about_program(&start, shell, wants_hook, NULL) || has_hook(environ)) return NULL;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) return NULL;
    fprintf(stream, "export GRIND_ADDED=\"${LD_PRELOAD:+LD_PRELOAD=$LD_PRELOAD}\"; ");
    fprintf(stream, "export GRIND_SUPERVISOR=%s %s LD_PRELOAD=\"$LD_PRELOAD:%s\"; ", supervisor, test_variable, hook_path);
    fputs("exec /bin/sh -c '", stream);
    for (; *command; command++) *command == '\'' ? fputs("'\\''", stream) : fputc(*command, stream);
    fputs("' sh", stream);
    fclose(stream);
    return text;
}

INTERPOSED int system(const char *command) {
    char *changed = command_with_hook(command);
    int status = find_system()(changed ? changed : command);
    free(changed);
    return status;
}

INTERPOSED FILE *popen(const char *command, const char *mode) {
    char *changed = command_with_hook(command);
    FILE *stream = find_popen()(changed ? changed : command, mode);
    free(changed);
    return stream;
}
