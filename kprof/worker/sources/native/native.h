// A library that is preloaded into a program, to see every kernel that it gives the CUDA driver.
//
// It wraps the driver's public functions. CUPTI takes one subscriber, and that stays free for
// NVIDIA's tools and the program's own profiler. No CUDA header is needed, and no Python runs.
// kprof/protocol/native.py describes the settings that it reads and the files that it writes.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PUBLIC __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Every wrapped function takes at most eleven integers or pointers, and returns a status.
typedef uintptr_t Word;
typedef int (*Function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
typedef struct {
  Function real;
  void *caller;
  Word args[11];
} Call;

// What a program loaded: a fatbin, a cubin or PTX.
typedef struct {
  const char *owner;  // the path of the library or program that holds it, or else that loaded it
  const char *data;   // null if it is a library's that nobody asked for
  size_t size;
  uint64_t hash;  // 0 until it is saved
  bool is_copy, is_unloaded;
} Image;

// It is mapped from the start of a record, so that a crash loses no count.
typedef struct {
  uint64_t launches;
  uint64_t refusal;  // the status of the last launch that failed
} Tally;

// One block size and amount of dynamic shared memory that a kernel was launched with.
typedef struct Config {
  struct Config *next;
  unsigned block_and_shared[4];
  Tally *tally;
  char *label;  // of its NVTX range, if it gets one
  Word function;
  uint64_t valid_in;  // the `generation` in which it was last found to be that function's
} Config;

// A CUlibrary, CUmodule, CUkernel or CUfunction.
typedef struct Handle {
  struct Handle *next;
  Word value;
  Image *image;
  const char *symbol;
  bool is_kernel;  // a CUkernel, which the driver is asked about by other functions
  Config *configs;
} Handle;

// An op's name is known by a hash of its text, whose last two bits say when it is logged.
enum { NEVER = 1, OUTERMOST, ALWAYS, WHEN = 3, UNKNOWN_NAME = 4 };

// at::RecordScope.
enum { FUNCTION, BACKWARD_FUNCTION, TORCHSCRIPT_FUNCTION, USER_SCOPE = 7, SCOPES = 10 };

// One call of a torch op. Without a name, it is the time that an NVTX mark took.
typedef struct {
  uint64_t start_ns, end_ns;
  uint64_t name;
  uint32_t process, thread;
} OpRecord;

// A function that a library calls through its table of imports.
typedef struct {
  const char *symbol;
  void **slot;       // null if it cannot be written
  Word start, size;  // of its code; the size is 0 if that is in another library
} Import;

typedef struct {
  const char *folder, *op_folder, *sources, *libraries, *wanted;
  bool has_ranges, asks_driver;
} Settings;

// bindings.c
int forward(const Call *call);
void *real_symbol(void *library, const char *name);
int ask_driver(const char *name, Word a, Word b, Word c, Word d);

// files.c
const Settings *settings(void);
const char *library_pattern(const char *owner, const char *symbol);
const char *owner_of(const void *address);
uint64_t hash_of(uint64_t seed, const void *data, size_t size);
bool write_file(const char *path, const void *data, size_t size);
void save_by_hash(const char *folder, uint64_t hash, const char *suffix, const void *data,
                  size_t size);
void mark_incomplete(const char *folder);

// handles.c. Nothing that takes the dynamic linker's lock or the driver's is called under `lock`.
extern pthread_mutex_t lock;
extern uint64_t generation;  // it counts the times that a handle lost its meaning
Handle *handle_of(Word value);
void identify(Word value);
size_t image_size(const char *data);
int on_load(Call *), on_load_file(Call *), on_unload(Call *);
int on_get_function(Call *), on_get_kernel(Call *), on_get_alias(Call *);

// imports.c
void visit_imports(const void *inside, void (*visit)(const Import *));

// launches.c
int on_launch(Call *), on_launch_cooperative(Call *), on_launch_ex(Call *);
int on_add_kernel_node(Call *), on_add_node(Call *), on_add_node_v2(Call *);
int on_set_node(Call *), on_set_exec_node(Call *);
int on_set_any_node(Call *), on_set_any_exec_node(Call *);

// nvrtc.c
int on_create_program(Call *), on_compile_program(Call *);

// nvtx.c
char *demangled(const char *symbol);
char *range_label(const char *symbol, const unsigned *block_and_shared, uint32_t id);
bool has_tool(void);
void mark_clock(uint64_t payload);
void push_default_range(const char *text);
void pop_default_range(void);
bool push_range(const char *label);
void pop_range(void);

// op_log.c
void start_clock(void);
OpRecord *log_start(uint64_t name);
void log_end(OpRecord *record);
void restart_log(void);

// python.c
extern __thread bool is_claimed;
extern PUBLIC int kprof_launching_process;
void write_python_stack(int file);

// torch_ops.c
extern bool are_ops_logged;
extern __thread int open_op_count;
extern __thread const void *open_node;  // the innermost that `start_node` opened
uint64_t name_of(const void *op);
void *start_op(void **context, const void *op);
void *start_named(void **context, const void *op, uint64_t name);
bool is_node_range(const void *op);
void start_node(const void *op);
void end_op(const void *op, void *context);
