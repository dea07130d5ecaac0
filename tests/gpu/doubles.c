/* Doubles some numbers on the GPU. Its argument, if it has one, names a bug to commit.
 * It needs only the driver, which compiles the kernel. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long device_address;
int cuInit(unsigned flags);
int cuDeviceGet(int *device, int number);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuModuleUnload(void *module);
int cuMemAlloc_v2(device_address *address, size_t size);
int cuMemFree_v2(device_address address);
int cuMemcpyHtoD_v2(device_address to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, device_address from, size_t size);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra);

#define MUST(call) \
    do { \
        int status = call; \
        if (status != 0) { \
            fprintf(stderr, "%s gave %d\n", #call, status); \
            exit(3); \
        } \
    } while (0)

enum { COUNT = 256 };

/* numbers[thread] *= 2 */
static const char KERNEL[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry twice(.param .u64 numbers) {\n"
    "  .reg .b32 %thread, %value;\n  .reg .b64 %at, %offset;\n"
    "  ld.param.u64 %at, [numbers];\n  cvta.to.global.u64 %at, %at;\n"
    "  mov.u32 %thread, %tid.x;\n  mul.wide.u32 %offset, %thread, 4;\n  add.s64 %at, %at, %offset;\n"
    "  ld.global.u32 %value, [%at];\n  shl.b32 %value, %value, 1;\n  st.global.u32 [%at], %value;\n"
    "  ret;\n}\n";

static const char *bug = "";

static int has_bug(const char *name) { return strcmp(bug, name) == 0; }

static void double_on_the_device(const unsigned *input, unsigned *output) {
    void *module, *function;
    device_address numbers;
    void *arguments[] = {&numbers};
    MUST(cuModuleLoadData(&module, KERNEL));
    MUST(cuModuleGetFunction(&function, module, "twice"));
    MUST(cuMemAlloc_v2(&numbers, COUNT * sizeof *input));
    MUST(cuMemcpyHtoD_v2(numbers, input, COUNT * sizeof *input));
    MUST(cuLaunchKernel(function, 1, 1, 1, COUNT + has_bug("device-overrun"), 1, 1, 0, NULL, arguments, NULL));
    MUST(cuCtxSynchronize());
    MUST(cuMemcpyDtoH_v2(output, numbers, COUNT * sizeof *output));
    if (!has_bug("device-leak")) MUST(cuMemFree_v2(numbers));
    MUST(cuModuleUnload(module));
}

static int is_doubled(void) {
    unsigned *input = malloc(COUNT * sizeof *input);
    unsigned *output = calloc(COUNT - has_bug("short-buffer"), sizeof *output);
    for (unsigned at = 0; at < COUNT; at++) input[at] = at;
    if (has_bug("freed-buffer")) free(input);
    double_on_the_device(input, output);
    int is_right = output[COUNT / 2] == COUNT;
    if (!has_bug("freed-buffer")) free(input);
    free(output);
    /* The driver may keep a pointer to a buffer that it was given, so this is another. */
    if (has_bug("host-leak")) puts(strdup(bug));
    return is_right;
}

int main(int count, char **arguments) {
    int device;
    void *context;
    if (count > 1) bug = arguments[1];
    MUST(cuInit(0));
    MUST(cuDeviceGet(&device, 0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxSetCurrent(context));
    int is_right = is_doubled();
    MUST(cuDevicePrimaryCtxRelease_v2(device));
    puts(is_right ? "doubled" : "wrong result");
    return !is_right;
}
