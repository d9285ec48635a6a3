// Give what NVRTC compiles source lines, and keep its source and its PTX.
#include "native.h"

#include <sys/stat.h>

// Libraries cache what they compile by their own flags. kprof's Python hook serves CuPy.
static bool is_left_alone(const Call *call) {
  const char *owner = owner_of(call->caller) ?: "";
  return !settings()->sources || library_pattern(owner, "") || strstr(owner, "/cupy_backends/");
}

// A source that is in no file gets one, and a `#line` that names it.
int on_create_program(Call *call) {
  const char *source = (char *)call->args[1], *name = (char *)call->args[2];
  if (!source || (name && !access(name, R_OK)) || is_left_alone(call)) return forward(call);
  char path[PATH_MAX], *named;
  uint32_t hash = hash_of(0, source, strlen(source));
  snprintf(path, sizeof path, "%s/inline-%08x.cu", settings()->sources, hash);
  if (!write_file(path, source, strlen(source)) ||
      asprintf(&named, "#line 1 \"%s\"\n%s", path, source) < 0)
    return forward(call);
  call->args[1] = (Word)named;
  int status = forward(call);
  free(named);
  return status;
}

// Return what `nvrtcGetPTX` or its like gives, from the NVRTC that compiled the program.
static char *output(const Call *call, const char *size_name, const char *name) {
  void *library = dlopen(owner_of(call->real), RTLD_LAZY | RTLD_NOLOAD);
  int (*get_size)(Word, size_t *) = real_symbol(library, size_name);
  int (*get)(Word, char *) = real_symbol(library, name);
  size_t size = 0;
  char *data = get_size && get && !get_size(call->args[0], &size) && size ? malloc(size) : NULL;
  if (data && !get(call->args[0], data)) return data;
  free(data);
  return NULL;
}

// The driver is given only the cubin, so the PTX is saved under the name that the cubin will get.
static void save_ptx(const Call *call) {
  char *cubin = output(call, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
  char *ptx = cubin ? output(call, "nvrtcGetPTXSize", "nvrtcGetPTX") : NULL;
  if (ptx) save_by_hash(settings()->folder, hash_of(0, cubin, image_size(cubin)), "ptx", ptx, strlen(ptx));
  free(cubin), free(ptx);
}

int on_compile_program(Call *call) {
  static const char *with_lines[] = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"};
  int count = call->args[1];
  const char **given = (const char **)call->args[2];
  if (count < 0 || (count && !given)) return forward(call);
  const char *options[count + 1];
  bool adds_lines = !is_left_alone(call);
  for (int at = 0; at < count; at++) {
    options[at] = given[at];
    for (size_t flag = 0; flag < COUNT(with_lines); flag++)
      adds_lines &= given[at] && strcmp(given[at], with_lines[flag]);
  }
  options[count] = with_lines[0];
  call->args[1] = count + adds_lines, call->args[2] = (Word)options;
  int status = forward(call);
  if (!status) save_ptx(call);
  return status;
}
