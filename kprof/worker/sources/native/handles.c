// Follow each handle that the driver gives out back to its kernel's name and the code it is in.
#include "native.h"

#include <elf.h>
#include <sys/stat.h>

enum { FATBIN_WRAPPER = 0x466243b1, FATBIN = 0xba55ed50 };

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
uint64_t generation = 1;

// Return the entry for a handle, which is empty at first. The caller holds the lock.
Handle *handle_of(Word value) {
  static Handle *buckets[4093], out_of_memory;
  Handle **link = &buckets[value % COUNT(buckets)];
  while (*link && (*link)->value != value) link = &(*link)->next;
  if (!*link && !(*link = calloc(1, sizeof(Handle)))) return &out_of_memory;
  (*link)->value = value;
  return *link;
}

static bool starts_with(const char *data, uint32_t magic) {
  return !strncmp(data, (const char *)&magic, sizeof magic);
}

// The driver is given no size, so each format tells its own.
size_t image_size(const char *data) {
  if (starts_with(data, FATBIN)) return *(uint16_t *)(data + 6) + *(uint64_t *)(data + 8);
  if (strncmp(data, ELFMAG, SELFMAG)) return strlen(data);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)data;
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(data + header->e_shoff);
  size_t size = header->e_shoff + header->e_shnum * header->e_shentsize;
  size_t end = header->e_phoff + header->e_phnum * header->e_phentsize;
  for (int index = 0; index < header->e_shnum; index++)
    if (sections[index].sh_type == SHT_PROGBITS && sections[index].sh_offset >= size)
      size = sections[index].sh_offset + sections[index].sh_size;
  return size > end ? size : end;
}

static Image *add_image(const Call *call, const char *owner) {
  Image *image = calloc(1, sizeof(Image));
  if (image && !(image->owner = strdup(owner ?: owner_of(call->caller) ?: ""))) image = NULL;
  pthread_mutex_lock(&lock);
  handle_of(*(Word *)call->args[0])->image = image, generation++;
  pthread_mutex_unlock(&lock);
  bool is_wanted = image && (settings()->wanted || !library_pattern(image->owner, ""));
  return is_wanted ? image : NULL;
}

int on_load(Call *call) {
  int status = forward(call);
  if (status) return status;
  const char *data = (char *)call->args[1];
  if (starts_with(data, FATBIN_WRAPPER)) data = *(char **)(data + 8);
  const char *owner = owner_of(data);
  Image *image = add_image(call, owner);
  if (!image || !data) return status;
  image->size = image_size(data);
  // What nvcc put in a binary stays there. Any other memory may be reused before the launch.
  image->is_copy = !(owner && starts_with(data, FATBIN));
  char *copy = image->is_copy ? malloc(image->size) : NULL;
  image->data = !image->is_copy ? data : copy ? memcpy(copy, data, image->size) : NULL;
  return status;
}

int on_load_file(Call *call) {
  int status = forward(call);
  Image *image = status ? NULL : add_image(call, NULL);
  FILE *file = image ? fopen((char *)call->args[1], "re") : NULL;
  if (!file) return status;
  struct stat state;
  char *data = fstat(fileno(file), &state) ? NULL : malloc(state.st_size);
  image->size = data ? fread(data, 1, state.st_size, file) : 0;
  image->data = data, image->is_copy = true;
  fclose(file);
  return status;
}

int on_unload(Call *call) {
  pthread_mutex_lock(&lock);
  Image *image = handle_of(call->args[0])->image;  // afterwards the handle may be another's
  pthread_mutex_unlock(&lock);
  int status = forward(call);
  if (status || !image) return status;
  pthread_mutex_lock(&lock);
  if (image->is_copy) free((void *)image->data);
  image->data = NULL, image->is_unloaded = true, generation++;
  pthread_mutex_unlock(&lock);
  return status;
}

// Note that `value` is in the same image as `parent`. Without a `symbol`, it has the parent's.
static void derive(Word value, Word parent, const char *symbol, bool is_kernel) {
  pthread_mutex_lock(&lock);
  Handle *from = handle_of(parent), *handle = handle_of(value);
  symbol = symbol ?: from->symbol;
  bool is_known = symbol && handle->symbol && !strcmp(symbol, handle->symbol);
  if (!is_known || handle->image != from->image) {
    handle->image = from->image, handle->symbol = symbol ? strdup(symbol) : NULL;
    generation += handle->configs != NULL;
    handle->is_kernel = is_kernel, handle->configs = NULL;
  }
  pthread_mutex_unlock(&lock);
}

static int on_get(Call *call, Word symbol, bool is_kernel) {
  int status = forward(call);
  if (!status) derive(*(Word *)call->args[0], call->args[1], (char *)symbol, is_kernel);
  return status;
}

int on_get_function(Call *call) { return on_get(call, call->args[2], false); }
int on_get_kernel(Call *call) { return on_get(call, call->args[2], true); }
int on_get_alias(Call *call) { return on_get(call, 0, false); }

// Ask the driver about a handle that came some other way, such as from listing a module's kernels.
void identify(Word value) {
  const char *symbol = NULL;
  Word parent = 0;
  bool is_kernel = !ask_driver("cuKernelGetName", (Word)&symbol, value, 0, 0);
  if (!is_kernel && ask_driver("cuFuncGetName", (Word)&symbol, value, 0, 0)) symbol = "";
  ask_driver(is_kernel ? "cuKernelGetLibrary" : "cuFuncGetModule", (Word)&parent, value, 0, 0);
  derive(value, parent, symbol, is_kernel);
}
