/* Maps the frames image (frames.c), and remaps it to stop Valgrind from merging the errors of different tests.
 *
 * Valgrind merges an error into an earlier one if their four innermost frames are equal and their stack traces
 * have the same debug-info epoch (VG_(eq_ExeContext) in m_execontext.c). Replacing a mapped file gives a
 * separate epoch to each stored trace that passes through it (discard_DebugInfos_which_overlap_with in
 * debuginfo.c). We alternate between two identical copies of the image at the same address, so a thread that
 * outlives its test can still return through the image's functions. */
#include "../hook.h"
#include "thread_start.h"

#include <link.h>
#include <sys/mman.h>

/* The image's path. Its last character selects the copy: '0', '1' or 'F'. */
static char image_path[PATH_MAX];
static struct {
    ElfW(Ehdr) file;
    char rest[1024];
} head;
/* The image's address, or NULL if mapping it failed. Stack traces then do not identify their tests, and
 * cargo-grind reruns tests to find out which one caused a finding. */
static char *base;

#define EACH_SEGMENT(segment) \
    for (ElfW(Phdr) *segment = (ElfW(Phdr) *)((char *)&head + head.file.e_phoff), \
                    *end = segment + head.file.e_phnum; segment < end; segment++) \
        if (segment->p_type == PT_LOAD)

static int map_copy(char copy) {
    image_path[strlen(image_path) - 1] = copy;
    int file = open(image_path, O_RDONLY | O_CLOEXEC), is_mapped = file >= 0;
    EACH_SEGMENT(segment) {
        size_t skew = segment->p_vaddr % getpagesize();
        int access = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0);
        is_mapped = is_mapped && mmap(base + segment->p_vaddr - skew, segment->p_filesz + skew, access,
                                      MAP_PRIVATE | MAP_FIXED, file, segment->p_offset - skew) != MAP_FAILED;
    }
    close(file);
    /* Look up an address to make Valgrind read the symbols now. Newer versions read them on first use, and
     * abort if the file has been replaced by then (check_CFSI_related_invariants in debuginfo.c). */
    char place[64];
    request(MAP_IP_TO_SRCLOC, (uintptr_t)base + head.file.e_entry, (uintptr_t)place, 0);
    return is_mapped;
}

void load_frames(void) {
    const char *stem = getenv("GRIND_FRAMES");
    if (!stem || strlen(stem) + 2 > sizeof image_path) return;
    int file = open(strcat(strcpy(image_path, stem), "0"), O_RDONLY | O_CLOEXEC);
    int is_read = read(file, &head, sizeof head) == sizeof head;
    close(file);
    if (!is_read) return;

    size_t length = 0;
    EACH_SEGMENT(segment) length = segment->p_vaddr + segment->p_memsz;
    base = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED || !map_copy('0')) base = NULL;
}

void *run_under_frames(const struct thread_start *start) {
    if (!base) return start->body(start->argument);
    return ((void *(*)(const struct thread_start *))(base + head.file.e_entry))(start);
}

static int map_other_copy(void) { return base && map_copy(image_path[strlen(image_path) - 1] == '0' ? '1' : '0'); }

void unmerge_errors(void) {
    if (!map_other_copy()) write_mark("merging");
}

/* Maps copy 'F' in a forked child, so its stack traces differ from those recorded before the fork. Valgrind
 * shows an old trace with the name of the copy that replaced its own, so we first map the other normal copy. */
int map_forked_frames(void) { return map_other_copy() && map_copy('F'); }
