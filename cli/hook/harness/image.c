/* Maps the frames image, and maps it again to keep one test's errors apart from the next's.
 *
 * Valgrind merges an error into an earlier one if their four innermost frames are equal and their
 * stacks are of one epoch (VG_(eq_ExeContext) in m_execontext.c). A stored stack gets an epoch of
 * its own when a file that it runs through is replaced (discard_DebugInfos_which_overlap_with in
 * debuginfo.c). Two copies of the image take turns at one address, so a thread that outlives its
 * test can still return through it. */
#include "../hook.h"
#include "thread_start.h"

#include <link.h>
#include <sys/mman.h>

/* The path, whose last character picks the copy. */
static char image_path[PATH_MAX];
static struct {
    ElfW(Ehdr) file;
    char rest[1024];
} head;
/* NULL if the image could not be mapped. Tests then have no frames, and are told apart by running
 * them again. */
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
    /* Newer Valgrinds read a file's symbols at their first use, and abort if by then another file
     * has its place (check_CFSI_related_invariants in debuginfo.c). So they are used at once. */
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
    if (!map_other_copy()) say("merging");
}

/* Gives a forked child's stacks a copy of their own, so that they can be told from its parent's.
 * A stack takes the name of the copy that replaces its own, hence the two steps. */
int map_forked_frames(void) { return map_other_copy() && map_copy('F'); }
