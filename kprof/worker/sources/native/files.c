// What kprof asked for, whose code an address is in, and the files that go back to kprof.
#include "native.h"

#include <fnmatch.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static Settings current;
static bool are_read;

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value ? strdup(value) : NULL;
}

static void reset_lock(void) { pthread_mutex_init(&lock, NULL); }

static void read_settings(void) {
  const char *options = getenv("KPROF_NATIVE_OPTIONS") ?: "";
  current = (Settings){
      .folder = variable("KPROF_NATIVE_FOLDER"),
      .op_folder = variable("KPROF_NATIVE_OPS"),
      .sources = variable("KPROF_NATIVE_SOURCES"),
      .libraries = variable("KPROF_NATIVE_LIBRARIES") ?: "",
      .wanted = variable("KPROF_NATIVE_WANTED"),
      .has_ranges = strstr(options, "ranges"),
      .asks_driver = strstr(options, "queries"),
  };
  pthread_atfork(NULL, NULL, reset_lock);
  __atomic_store_n(&are_read, true, __ATOMIC_RELEASE);
}

const Settings *settings(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!__atomic_load_n(&are_read, __ATOMIC_ACQUIRE)) pthread_once(&once, read_settings);
  return &current;
}

PUBLIC void kprof_ignore_process(void) { current.folder = NULL; }

// A program may clear its environment before it starts CUDA.
__attribute__((constructor)) static void read_settings_early(void) { settings(); }

// Return the first of the libraries' patterns that `OWNER:SYMBOL` matches. A space ends it.
const char *library_pattern(const char *owner, const char *symbol) {
  char subject[PATH_MAX], pattern[NAME_MAX];
  snprintf(subject, sizeof subject, "%s:%s", owner, symbol);
  int length;
  for (const char *at = settings()->libraries; sscanf(at, "%254s %n", pattern, &length) == 1;
       at += length)
    if (!fnmatch(pattern, subject, 0)) return at;
  return NULL;
}

typedef struct {
  Word address;
  const char *path;
} Search;

static int find_owner(struct dl_phdr_info *object, size_t size, void *data) {
  Search *search = data;
  for (int index = 0; index < object->dlpi_phnum; index++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
    Word offset = search->address - object->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) search->path = object->dlpi_name;
  }
  return search->path != NULL;
}

// Return the path of the library that holds an address: empty for the program, null for the heap.
const char *owner_of(const void *address) {
  Search search = {(Word)address, NULL};
  dl_iterate_phdr(find_owner, &search);  // `dladdr` would search all of its symbols too
  return search.path;
}

// FNV-1a.
uint64_t hash_of(uint64_t seed, const void *data, size_t size) {
  uint64_t hash = seed ^ 0xcbf29ce484222325;
  for (size_t at = 0; at < size; at++) hash = (hash ^ ((const uint8_t *)data)[at]) * 0x100000001b3;
  return hash;
}

// Write a file unless it is there. It appears whole, as other processes may write it too.
bool write_file(const char *path, const void *data, size_t size) {
  if (!access(path, R_OK)) return true;
  char partial[PATH_MAX + 32];
  snprintf(partial, sizeof partial, "%s.%ld.partial", path, syscall(SYS_gettid));
  FILE *file = fopen(partial, "we");
  if (!file) return false;
  bool is_whole = fwrite(data, 1, size, file) == size;
  if (!fclose(file) && is_whole && !rename(partial, path)) return true;
  unlink(partial);
  return false;
}

void save_by_hash(const char *folder, uint64_t hash, const char *suffix, const void *data,
                  size_t size) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%016lx.%s", folder, hash, suffix);
  if (!write_file(path, data, size)) mark_incomplete(folder);
}

// Tell kprof that something was not saved, in a way that works on a full disk.
void mark_incomplete(const char *folder) {
  if (folder) chmod(folder, S_ISVTX | S_IRWXU);
}
