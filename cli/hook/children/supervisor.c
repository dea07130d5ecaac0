/* Asks cargo-grind's supervisor how to start a program, and tells it which libraries this process has loaded.
 *
 * Each request uses a new connection, and is a list of NUL-terminated words. The reply is a 32-bit length
 * followed by such a list. `src/tool/valgrind/hook/supervisor.rs` describes the words.
 *
 * This code runs between fork and exec, and in the child of vfork, so it allocates only on the stack. */
#include "../hook.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A shared file, mapped at start-up, for reports from a process that can't reach the socket, as after setuid or
 * chroot. Each entry is 'P' (program started) or 'L' (library loaded), then a path and a NUL. */
static struct {
    uint32_t used;
    char entries[16380];
} *unreported;

void find_supervisor(const char *folder) {
    Dl_info own;
    if (strlen(folder) + sizeof "/socket" > sizeof((struct sockaddr_un *)0)->sun_path) return;
    if (!dladdr(find_supervisor, &own) || strlen(own.dli_fname) >= sizeof hook_path) return;
    strcpy(hook_path, own.dli_fname);
    strcpy(supervisor, folder);

    char path[sizeof supervisor + 16];
    int file = open(strcat(strcpy(path, folder), "/unreported"), O_RDWR | O_CLOEXEC);
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof *unreported, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) unreported = mapped;
    close(file);
}

/* An entry that does not fit is dropped. `used` still grows, so the supervisor can see the overflow. */
static void note_unreported(char kind, const char *path) {
    if (!unreported) return;
    size_t length = strlen(path) + 2, at = __atomic_fetch_add(&unreported->used, length, __ATOMIC_SEQ_CST);
    if (at + length > sizeof unreported->entries) return;
    unreported->entries[at] = kind;
    strcpy(unreported->entries + at + 1, path);
}

static int connect_to_supervisor(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strcat(strcpy(address.sun_path, supervisor), "/socket");
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (connection >= 0 && connect(connection, (struct sockaddr *)&address, sizeof address)) {
        if (errno == EINTR) continue;
        close(connection);
        return -1;
    }
    return connection;
}

static int send_words(int connection, const char *const words[]) {
    for (; words && *words; words++) {
        for (size_t sent = 0, length = strlen(*words) + 1; sent < length;) {
            ssize_t more = send(connection, *words + sent, length - sent, MSG_NOSIGNAL);
            if (more < 0 && errno != EINTR) return 0;
            if (more > 0) sent += more;
        }
    }
    return 1;
}

static int receive(int connection, void *into, size_t length) {
    for (size_t received = 0; received < length;) {
        ssize_t more = recv(connection, (char *)into + received, length - received, 0);
        if (more == 0 || (more < 0 && errno != EINTR)) return 0;
        if (more > 0) received += more;
    }
    return 1;
}

/* Splits `reply` into `words`. Each empty word becomes the NULL that ends a list. */
static struct answer read_answer(char *reply, size_t length, char **words) {
    size_t count = 0;
    for (char *word = reply; word < reply + length; word += strlen(word) + 1) words[count++] = *word ? word : NULL;
    if (!strcmp(reply, "watch")) return (struct answer){.route = WATCH};
    if (!strcmp(reply, "missing")) return (struct answer){.route = MISSING};
    if (strcmp(reply, "check")) return (struct answer){.route = LEAVE};
    return (struct answer){CHECK, words[1], words + 2, words + 3 + count_words(words + 2)};
}

enum { NO_ANSWER = -1 };

/* Returns what `take` returns for the answer, or NO_ANSWER. */
static int ask(const char *const request[], char *const arguments[], answer_taker *take, void *context) {
    int connection = connect_to_supervisor();
    if (connection < 0) return NO_ANSWER;
    uint32_t length = 0;
    int is_answered = send_words(connection, request) && send_words(connection, (const char *const *)arguments) &&
                      !shutdown(connection, SHUT_WR) && receive(connection, &length, sizeof length);
    char reply[length + 1];
    is_answered = is_answered && length && receive(connection, reply, length);
    close(connection);
    if (!is_answered) return NO_ANSWER;

    size_t count = 0;
    for (size_t at = 0; at < length; at++) count += !reply[at];
    char *words[count];
    struct answer answer = read_answer(reply, length, words);
    return take ? take(&answer, context) : 0;
}

static const char *running_test(void) { return strchr(test_variable, '=') + 1; }

/* `resolved` is the program's real path. `take` must not return NO_ANSWER. */
int ask_about_program(const struct start *start, const char *resolved, answer_taker *take, void *context) {
    const char *request[] = {start->verb, running_test(), start->path, resolved, NULL};
    int result = ask(request, start->words, take, context);
    if (result != NO_ANSWER) return result;
    note_unreported('P', resolved);
    return take(&(struct answer){.route = LEAVE}, context);
}

int ask_about_self(char *const words[], answer_taker *take, void *context) {
    return ask((const char *[]){"running", running_test(), NULL}, words, take, context);
}

/* Tells the supervisor the process id of a Valgrind that was spawned. `process` is 0 if the launch failed. */
void report_launch(const char *launch, long process) {
    char digits[DECIMAL_DIGITS];
    ask((const char *[]){"launched", launch, decimal(digits, process), NULL}, NULL, NULL, NULL);
}

/* Has the supervisor scan our mappings. If that fails, records the library that contains `inside_newest`. */
void report_libraries(const void *inside_newest) {
    int saved_errno = errno;
    Dl_info library;
    char resolved[PATH_MAX];
    if (ask((const char *[]){"loaded", NULL}, NULL, NULL, NULL) == NO_ANSWER && inside_newest &&
        dladdr(inside_newest, &library) && realpath(library.dli_fname, resolved))
        note_unreported('L', resolved);
    errno = saved_errno;
}
