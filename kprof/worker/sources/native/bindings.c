// Put a wrapper on each way to a driver function: linking to it, `dlsym` and `cuGetProcAddress`.
#include "native.h"

#ifdef __x86_64__
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif
#define PARAMETERS \
  Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k
#define CALL(real) &(Call){real, __builtin_return_address(0), {a, b, c, d, e, f, g, h, i, j, k}}
enum { NOT_INITIALIZED = 3, FIRST_WITH_ADD_NODE_V2 = 12030 };

typedef int (*Handler)(Call *);
static int on_get_address(Call *call);

#define DRIVER_FUNCTIONS(X)                                \
  X(cuGetProcAddress, on_get_address)                      \
  X(cuGetProcAddress_v2, on_get_address)                   \
  X(cuModuleLoadData, on_load)                             \
  X(cuModuleLoadDataEx, on_load)                           \
  X(cuModuleLoadFatBinary, on_load)                        \
  X(cuLibraryLoadData, on_load)                            \
  X(cuModuleLoad, on_load_file)                            \
  X(cuLibraryLoadFromFile, on_load_file)                   \
  X(cuModuleUnload, on_unload)                             \
  X(cuLibraryUnload, on_unload)                            \
  X(cuModuleGetFunction, on_get_function)                  \
  X(cuLibraryGetKernel, on_get_kernel)                     \
  X(cuLibraryGetModule, on_get_alias)                      \
  X(cuKernelGetFunction, on_get_alias)                     \
  X(cuLaunchKernel, on_launch)                             \
  X(cuLaunchKernel_ptsz, on_launch)                        \
  X(cuLaunchCooperativeKernel, on_launch_cooperative)      \
  X(cuLaunchCooperativeKernel_ptsz, on_launch_cooperative) \
  X(cuLaunchKernelEx, on_launch_ex)                        \
  X(cuLaunchKernelEx_ptsz, on_launch_ex)                   \
  X(cuGraphAddKernelNode, on_add_kernel_node)              \
  X(cuGraphAddKernelNode_v2, on_add_kernel_node)           \
  X(cuGraphAddNode, on_add_node)                           \
  X(cuGraphAddNode_v2, on_add_node_v2)                     \
  X(cuGraphNodeSetParams, on_set_any_node)                 \
  X(cuGraphExecNodeSetParams, on_set_any_exec_node)        \
  X(cuGraphKernelNodeSetParams, on_set_node)               \
  X(cuGraphKernelNodeSetParams_v2, on_set_node)            \
  X(cuGraphExecKernelNodeSetParams, on_set_exec_node)      \
  X(cuGraphExecKernelNodeSetParams_v2, on_set_exec_node)

// NVRTC's are not exported: a process may link to two versions, and each caller needs its own.
#define ROW(name, handler) {#name, handler},
static const struct {
  const char *name;
  Handler handler;
} wrapped[] = {DRIVER_FUNCTIONS(ROW) ROW(nvrtcCreateProgram, on_create_program)
                   ROW(nvrtcCompileProgram, on_compile_program)};

static Handler handler_of(const char *name) {
  if (name[0] != 'c' && name[0] != 'n') return NULL;
  for (size_t row = 0; row < COUNT(wrapped); row++)
    if (!strcmp(wrapped[row].name, name)) return wrapped[row].handler;
  return NULL;
}

int forward(const Call *call) {
  const Word *a = call->args;
  return call->real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

// A tool that wraps the driver too may pass one call through here twice.
__attribute__((noinline)) static int handle(Handler handler, Call *call) {
  static __thread bool is_inside;
  if (is_inside || !settings()->folder) return forward(call);
  is_inside = true;
  int status = handler(call);
  is_inside = false;
  return status;
}

// One name has many addresses, by version, default stream and tool. Each gets a slot and its stub.
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
  EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
  EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define OCTAL_SLOTS(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)
static struct {
  Function real;
  Handler handler;
} slots[128];
#define STUB(n) \
  static int stub##n(PARAMETERS) { return handle(slots[n].handler, CALL(slots[n].real)); }
OCTAL_SLOTS(STUB)
#define STUB_NAME(n) stub##n,
static const Function stubs[] = {OCTAL_SLOTS(STUB_NAME)};

static void *stub_for(void *real, Handler handler) {
  if (!real || !handler) return real;
  for (size_t slot = 0; slot < COUNT(slots); slot++) {
    if (real == stubs[slot]) return real;
    Function held = __sync_val_compare_and_swap(&slots[slot].real, NULL, real);
    if (!held || held == real) {
      slots[slot].handler = handler;
      return stubs[slot];
    }
  }
  mark_incomplete(settings()->folder);
  return real;
}

static int on_get_address(Call *call) {
  int status = forward(call), version = call->args[2];
  const char *name = (char *)call->args[0];
  void **address = (void **)call->args[1];
  if (status) return status;
  Handler handler = handler_of(name);
  if (handler == on_add_node && version >= FIRST_WITH_ADD_NODE_V2) handler = on_add_node_v2;
  *address = stub_for(*address, handler);
  return status;
}

typedef void *(*Lookup)(void *, const char *);
static Lookup libc_dlsym, next_dlsym;  // they differ if a tool wraps it too

static void find_dlsym(void) {
  if (next_dlsym) return;
  libc_dlsym = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
  next_dlsym = libc_dlsym(RTLD_NEXT, "dlsym");
}

// glibc tells who asks by the return address, so any other lookup must be a tail call.
PUBLIC void *dlsym(void *library, const char *name) {
  find_dlsym();
  Handler handler = library == RTLD_NEXT ? NULL : handler_of(name);
  if (handler && library != RTLD_DEFAULT) return stub_for(next_dlsym(library, name), handler);
  // cuda.bindings looks for NVRTC among the global symbols, which are the same for every caller.
  void *global = handler && name[0] == 'n' ? real_symbol(RTLD_NEXT, name) : NULL;
  if (global) return stub_for(global, handler);
  return next_dlsym(library, name);
}

__attribute__((noinline)) void *real_symbol(void *library, const char *name) {
  find_dlsym();
  void *symbol = library ? libc_dlsym(library, name) : NULL;
  if (!symbol) dlerror();  // the program must not take the error for its own
  return symbol;
}

static Function driver_function(const char *name) {
  return real_symbol(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
}

// Compute Sanitizer would report a query that fails as the program's error, so it gets none.
int ask_driver(const char *name, Word a, Word b, Word c, Word d) {
  Function real = settings()->asks_driver ? driver_function(name) : NULL;
  return real ? forward(&(Call){real, NULL, {a, b, c, d}}) : NOT_INITIALIZED;
}

#define EXPORT(name, handler)                                       \
  PUBLIC int name(PARAMETERS) {                                     \
    static Function real;                                           \
    if (!real) real = real_symbol(RTLD_NEXT, #name);                \
    if (!real) real = driver_function(#name);                       \
    return real ? handle(handler, CALL(real)) : NOT_INITIALIZED;    \
  }
DRIVER_FUNCTIONS(EXPORT)
