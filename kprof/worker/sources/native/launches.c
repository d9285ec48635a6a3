// Save each kernel at its first launch with a block size. Later ones are counted and labelled.
#include "native.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

enum { MOST_CONFIGS = 20000 };  // each takes one of a process's 65,530 mappings
enum { RECENT_BITS = 9 };
enum { BUFFER_POINTER = 1, KERNEL_NODE = 0, MEMORY_TYPE = 2, REGISTERS = 4, MAJOR = 75, MINOR = 76 };

typedef struct {
  Word function;
  unsigned grid[3], block_and_shared[4];
  char **values;  // a pointer to each argument
  Word *extra;    // or else pairs of a key and a value, of which one has all the arguments
} Launch;

// CUDA_KERNEL_NODE_PARAMS. Its first version ends before `kernel`, and always has a function.
typedef struct {
  Launch launch;
  Word kernel;
} KernelNode;

static void write_text(FILE *file, const char *key, const char *text, size_t size) {
  fprintf(file, ", \"%s\": \"", key);
  for (const uint8_t *at = (uint8_t *)text; size--; at++)
    fprintf(file, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
  fprintf(file, "\"");
}

// Only the driver can tell a pointer from a 64-bit number where no C++ signature does.
static void write_pointers(FILE *file, const char *value, size_t size) {
  for (size_t at = 0; value && at + sizeof(Word) <= size; at += sizeof(Word)) {
    Word word, type;
    memcpy(&word, value + at, sizeof word);
    bool may_be = word >> 32 && !(word >> 57);
    if (may_be && !ask_driver("cuPointerGetAttribute", (Word)&type, MEMORY_TYPE, word, 0))
      fprintf(file, " %lx", word);
  }
}

static void write_arguments(FILE *file, const Handle *handle, const Launch *launch) {
  const char *query = handle->is_kernel ? "cuKernelGetParamInfo" : "cuFuncGetParamInfo";
  const char *buffer = NULL;
  for (Word *pair = launch->extra; pair && *pair; pair += 2)
    if (*pair == BUFFER_POINTER) buffer = (char *)pair[1];
  fprintf(file, ", \"arguments\": [");
  size_t offset, size;
  for (Word index = 0; (launch->values || buffer) &&
                       !ask_driver(query, handle->value, index, (Word)&offset, (Word)&size);
       index++) {
    const char *value = launch->values ? launch->values[index] : buffer + offset;
    fprintf(file, index ? ", \"" : "\"");
    for (size_t at = 0; value && at < size; at++) fprintf(file, "%02hhx", value[at]);
    write_pointers(file, value, size);
    fprintf(file, "\"");
  }
  fprintf(file, "]");
}

// What the driver says that it will run, for kprof to compare with the code that it finds.
static void write_target(FILE *file, const Handle *handle) {
  int device, major, minor, registers;
  if (ask_driver("cuCtxGetDevice", (Word)&device, 0, 0, 0)) return;
  if (!ask_driver("cuDeviceGetAttribute", (Word)&major, MAJOR, device, 0) &&
      !ask_driver("cuDeviceGetAttribute", (Word)&minor, MINOR, device, 0))
    fprintf(file, ", \"arch\": \"sm_%d%d\"", major, minor);
  const char *query = handle->is_kernel ? "cuKernelGetAttribute" : "cuFuncGetAttribute";
  if (!ask_driver(query, (Word)&registers, REGISTERS, handle->value, device))
    fprintf(file, ", \"registers\": %d", registers);
}

static uint64_t saved_hash(Image *image) {
  pthread_mutex_lock(&lock);
  if (!image->hash && image->data) {
    image->hash = hash_of(0, image->data, image->size);
    save_by_hash(settings()->folder, image->hash, "image", image->data, image->size);
  }
  pthread_mutex_unlock(&lock);
  return image->hash;
}

// Open a new file, with a name that sorts by time.
static FILE *create_record(void) {
  static int created;
  char path[PATH_MAX];
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  snprintf(path, sizeof path, "%s/%012ld%09ld-%ld.launch", settings()->folder, now.tv_sec,
           now.tv_nsec, syscall(SYS_gettid));
  return __sync_fetch_and_add(&created, 1) < MOST_CONFIGS ? fopen(path, "w+xe") : NULL;
}

// Map the tally only once it is written: a store to a page with no room on the disk is a SIGBUS.
static Tally *close_record(FILE *file, bool has_stack) {
  void *tally = MAP_FAILED;
  if (!fflush(file))
    tally = mmap(NULL, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
  if (has_stack) write_python_stack(fileno(file));
  fclose(file);
  if (tally == MAP_FAILED) mark_incomplete(settings()->folder);
  return tally == MAP_FAILED ? NULL : tally;
}

// Whether `--kernel` may pick a library's kernel. If so, its image of many megabytes is saved.
static bool may_be_named(const char *symbol) {
  const char *word = settings()->wanted;
  if (!word || strstr(symbol, word)) return word;
  char *name = demangled(symbol);
  bool may_be = name ? strstr(name, word) != NULL : !strncmp(symbol, "_Z", 2);
  free(name);
  return may_be;
}

static void record(Config *config, const Handle *handle, const Launch *launch, void *caller) {
  FILE *file = create_record();
  if (!file) return mark_incomplete(settings()->folder);
  const char *symbol = handle->symbol ?: "";
  const char *owner = handle->image ? handle->image->owner : owner_of(caller) ?: "";
  const char *library = library_pattern(owner, symbol);
  bool is_wanted = !library || may_be_named(symbol);
  uint64_t image = is_wanted && handle->image ? saved_hash(handle->image) : 0;
  const unsigned *grid = launch->grid, *block = launch->block_and_shared;
  uint64_t hash = hash_of(hash_of(image, block, 4 * sizeof *block), symbol, strlen(symbol));
  uint32_t id = hash ^ hash >> 32;

  fwrite(&(Tally){0}, sizeof(Tally), 1, file);
  fprintf(file, "{\"id\": \"%08x\", \"grid\": [%u, %u, %u], \"block\": [%u, %u, %u]", id, grid[0],
          grid[1], grid[2], block[0], block[1], block[2]);
  fprintf(file, ", \"shared_bytes\": %u", block[3]);
  write_text(file, "symbol", symbol, strlen(symbol));
  if (library) write_text(file, "pattern", library, strcspn(library, " "));
  if (image) {
    fprintf(file, ", \"image\": \"%016lx\"", image);
    struct stat binary;
    if (!handle->image->is_copy && !stat(*owner ? owner : "/proc/self/exe", &binary))
      fprintf(file, ", \"built_s\": %ld", binary.st_mtime);
    write_target(file, handle);
    write_arguments(file, handle, launch);
    if (settings()->has_ranges) config->label = range_label(symbol, block, id);
  }
  fprintf(file, "}\n");
  config->tally = close_record(file, image != 0);
}

// Return a launch's config. Threads that meet a new one together each record it.
static Config *config_of(const Launch *launch, void *caller) {
  const size_t key_bytes = sizeof launch->block_and_shared;
  pthread_mutex_lock(&lock);
  Handle *handle = handle_of(launch->function);
  bool is_known = handle->symbol && !(handle->image && handle->image->is_unloaded);
  Config *config = is_known ? handle->configs : NULL;
  while (config && memcmp(config->block_and_shared, launch->block_and_shared, key_bytes))
    config = config->next;
  if (config) config->valid_in = generation;
  pthread_mutex_unlock(&lock);
  if (config || !(config = calloc(1, sizeof(Config)))) return config;

  int error = errno;
  kprof_launching_process = getpid();
  if (!is_known) identify(launch->function);
  memcpy(config->block_and_shared, launch->block_and_shared, key_bytes);
  config->function = launch->function;
  record(config, handle, launch, caller);
  pthread_mutex_lock(&lock);
  config->next = handle->configs, handle->configs = config;
  pthread_mutex_unlock(&lock);
  errno = error;
  return config;
}

// Between two launches a real program evicts all of this from the caches, so little is touched.
static Config *recent_config_of(const Launch *launch, void *caller) {
  static Config *recent[1 << RECENT_BITS];
  const unsigned *sizes = launch->block_and_shared;
  uint64_t key = launch->function + sizes[0] + 3 * sizes[1] + 5 * sizes[3];
  Config **slot = &recent[key * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
  Config *config = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  if (config && config->function == launch->function && config->valid_in == generation &&
      !memcmp(config->block_and_shared, sizes, sizeof config->block_and_shared))
    return config;
  __atomic_store_n(slot, config = config_of(launch, caller), __ATOMIC_RELEASE);
  return config;
}

static int observe(Call *call, Launch launch) {
  Config *config = is_claimed || !launch.function ? NULL : recent_config_of(&launch, call->caller);
  if (!config) return forward(call);
  __builtin_prefetch(config->tally, 1);
  bool has_range = config->label && push_range(config->label);
  int status = forward(call);
  if (has_range) pop_range();
  if (config->tally && status) config->tally->refusal = status;
  if (config->tally && !status) __sync_fetch_and_add(&config->tally->launches, 1);
  return status;
}

static int observe_flat(Call *call, Word extra) {
  const Word *a = call->args;
  Launch launch = {a[0], {a[1], a[2], a[3]}, {a[4], a[5], a[6], a[7]}, (char **)a[9], (Word *)extra};
  return observe(call, launch);
}

int on_launch(Call *call) { return observe_flat(call, call->args[10]); }
int on_launch_cooperative(Call *call) { return observe_flat(call, 0); }

int on_launch_ex(Call *call) {
  const unsigned *c = (unsigned *)call->args[0];  // a CUlaunchConfig
  const Word *a = call->args;
  if (!c) return forward(call);
  Launch launch = {a[1], {c[0], c[1], c[2]}, {c[3], c[4], c[5], c[6]}, (char **)a[2], (Word *)a[3]};
  return observe(call, launch);
}

// A graph that is built by hand. One that is captured from a stream has ordinary launches.
static int observe_node(Call *call, Word parameters) {
  const KernelNode *node = (KernelNode *)parameters;
  if (!node) return forward(call);
  Launch launch = node->launch;
  launch.function = launch.function ?: node->kernel;
  return observe(call, launch);
}

// CUgraphNodeParams has its type first, and a union 16 bytes in.
static int observe_any_node(Call *call, Word parameters) {
  return observe_node(call, parameters && *(int *)parameters == KERNEL_NODE ? parameters + 16 : 0);
}

int on_add_kernel_node(Call *call) { return observe_node(call, call->args[4]); }
int on_add_node(Call *call) { return observe_any_node(call, call->args[4]); }
int on_add_node_v2(Call *call) { return observe_any_node(call, call->args[5]); }
int on_set_node(Call *call) { return observe_node(call, call->args[1]); }
int on_set_exec_node(Call *call) { return observe_node(call, call->args[2]); }
int on_set_any_node(Call *call) { return observe_any_node(call, call->args[1]); }
int on_set_any_exec_node(Call *call) { return observe_any_node(call, call->args[2]); }
