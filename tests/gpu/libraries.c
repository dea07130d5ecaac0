/* `libraries FILE [unset]` loads one of NVIDIA's libraries, and uses it a little.
 *
 * With `unset`, Memcheck is told that the arguments are uninitialised, and the program ends before the library's
 * destructors run. That makes each of the library's suppressions fire. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

static void *library, *handle;
static int is_unset;

/* Each function takes only pointers and integers, and returns 0 for success. */
typedef int Function(size_t, size_t, size_t, size_t, size_t, size_t);

static int try_call(const char *name, size_t given[6]) {
    Function *function = (Function *)dlsym(library, name);
    if (!function) fprintf(stderr, "%s\n", dlerror()), exit(2);
    if (is_unset) VALGRIND_MAKE_MEM_UNDEFINED(given, 6 * sizeof *given);
    int status = function(given[0], given[1], given[2], given[3], given[4], given[5]);
    VALGRIND_MAKE_MEM_DEFINED(&status, sizeof status);
    if (status != 0) printf("%s gave %d\n", name, status);
    return status;
}
#define TRY(name, ...) try_call(name, (size_t[6]){__VA_ARGS__})
#define CALL(name, ...) (TRY(name, __VA_ARGS__) ? exit(3) : (void)0)
#define AT(value) (size_t)&(value)
#define HANDLE (size_t)handle

static const char SOURCE[] = "extern \"C\" __global__ void twice(float *x) { x[threadIdx.x] *= 2; }";
static char PTX[] = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry nothing() { ret; }\n";
static const char IR[] =
    "target datalayout = \"e-p:64:64:64-i64:64-i128:128-v16:16-v32:32-n16:32:64\"\n"
    "target triple = \"nvptx64-nvidia-cuda\"\ndefine void @nothing() { ret void }\n"
    "!nvvmir.version = !{!0}\n!0 = !{i32 2, i32 0}\n";

static void use_driver(void) {
    int version;
    void *context;
    if (is_unset) {
        VALGRIND_MAKE_MEM_NOACCESS(&version, sizeof version);
        VALGRIND_MAKE_MEM_NOACCESS(&context, sizeof context);
    }
    CALL("cuInit", 0);
    CALL("cuDriverGetVersion", AT(version));
    CALL("cuDevicePrimaryCtxRetain", AT(context));
    VALGRIND_MAKE_MEM_DEFINED(&context, sizeof context);
    CALL("cuCtxSetCurrent", (size_t)context);
    /* The driver passes this text on to its JIT, which is a library of its own. */
    if (is_unset) VALGRIND_MAKE_MEM_UNDEFINED(PTX + strlen(PTX) / 2, strlen(PTX) / 2);
    CALL("cuModuleLoadData", AT(handle), AT(PTX));
}

static void use_runtime(void) {
    int version;
    CALL("cudaRuntimeGetVersion", AT(version));
    CALL("cudaStreamCreate", AT(handle));
    CALL("cudaStreamDestroy", HANDLE);
}

static void use_npp(void) {
    enum { COUNT = 100 };
    size_t context[6] = {0}, size;
    /* This function also takes a struct, which goes on the stack. */
    typedef struct { size_t words[6]; } Context;
    int (*function)(size_t, size_t *, Context) = dlsym(library, "nppsSumGetBufferSize_32f_Ctx");
    size_t *result = &size;
    if (is_unset) VALGRIND_MAKE_MEM_UNDEFINED(&result, sizeof result);
    function(COUNT, result, *(Context *)context);
}

static void use_nvrtc(void) {
    const char *options[] = {"-G"};
    CALL("nvrtcCreateProgram", AT(handle), AT(SOURCE), AT("twice.cu"));
    CALL("nvrtcCompileProgram", HANDLE, 1, AT(options));
    CALL("nvrtcDestroyProgram", AT(handle));
}

static void use_nvvm(void) {
    const char *options[] = {"-g"};
    CALL("nvvmCreateProgram", AT(handle));
    CALL("nvvmAddModuleToProgram", HANDLE, AT(IR), strlen(IR), AT("nothing"));
    CALL("nvvmCompileProgram", HANDLE, 1, AT(options));
    CALL("nvvmDestroyProgram", AT(handle));
}

static void use_jit_link(void) {
    enum { INPUT_PTX = 2 };
    const char *options[] = {"-arch=sm_80", "-g"};
    CALL("nvJitLinkCreate", AT(handle), 2, AT(options));
    CALL("nvJitLinkAddData", HANDLE, INPUT_PTX, AT(PTX), sizeof PTX, AT("nothing"));
    CALL("nvJitLinkComplete", HANDLE);
    CALL("nvJitLinkDestroy", AT(handle));
}

static void use_fatbin(void) {
    CALL("nvFatbinCreate", AT(handle), AT(handle), 0);
    CALL("nvFatbinAddPTX", HANDLE, AT(PTX), sizeof PTX, AT("80"), AT("nothing"), AT(""));
    CALL("nvFatbinDestroy", AT(handle));
}

static void use_curand(void) {
    enum { PSEUDO_DEFAULT = 100 };
    CALL("curandCreateGenerator", AT(handle), PSEUDO_DEFAULT);
    CALL("curandDestroyGenerator", HANDLE);
}

/* A library has a function of its own here, or else a call that fills in `handle`, and perhaps one that frees it. Some
 * of those calls need more of a GPU than the stand-in has, so they may fail. */
static const struct { const char *file; void (*use)(void); const char *create, *destroy; } LIBRARIES[] = {
    {"libcuda.", .use = use_driver},
    {"libnvrtc", .use = use_nvrtc},
    {"libnvvm", .use = use_nvvm},
    {"libnvJitLink", .use = use_jit_link},
    {"libnvfatbin", .use = use_fatbin},
    {"libcurand", .use = use_curand},
    {"libnpps", .use = use_npp},
    {"libcudart", .use = use_runtime},
    {"libcublasLt", .create = "cublasLtMatmulPreferenceCreate", "cublasLtMatmulPreferenceDestroy"},
    {"libcufft", .create = "cufftCreate", "cufftDestroy"},
    {"libcusparse", .create = "cusparseCreate", "cusparseDestroy"},
    {"libcusolver", .create = "cusolverDnCreateParams", "cusolverDnDestroyParams"},
    {"libcudnn", .create = "cudnnCreateTensorDescriptor", "cudnnDestroyTensorDescriptor"},
    {"libcutensor", .create = "cutensorCreate", "cutensorDestroy"},
    {"libnvjpeg", .create = "nvjpegCreateSimple", "nvjpegDestroy"},
    {"libcupti", .create = "cuptiGetTimestamp"},
    {"libnccl", .create = "ncclGetVersion"},
    {"libcufile", .create = "cuFileGetVersion"},
};

int main(int count, char **words) {
    is_unset = count > 2;
    for (size_t at = 0; count > 1 && at < sizeof LIBRARIES / sizeof *LIBRARIES; at++) {
        if (!strstr(words[1], LIBRARIES[at].file)) continue;
        if (!(library = dlopen(words[1], RTLD_NOW))) return fprintf(stderr, "%s\n", dlerror()), 2;
        if (LIBRARIES[at].use) LIBRARIES[at].use();
        else if (TRY(LIBRARIES[at].create, AT(handle)) == 0 && LIBRARIES[at].destroy) CALL(LIBRARIES[at].destroy, HANDLE);
        if (is_unset) _exit(0);
        return 0;
    }
    return fprintf(stderr, "usage: libraries FILE [unset], with a library that this program knows\n"), 2;
}
