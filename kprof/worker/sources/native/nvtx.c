// NVTX ranges. NVTX is only a handshake with the tool, so this needs no header.
#include "native.h"

enum { CALLBACKS = 1, VERSION_INFO = 3, NVTX_VERSION = 3, ASCII_MESSAGE = 1, UINT64 = 1 };
enum { DOMAINS = 5, MARK = 1, PUSH = 4, POP = 5, CREATE = 12 };  // a module, and functions in it

static const unsigned sizes[] = {0, 16, 9, 15, 7, 16, 7};  // of each module's table
static void *functions[COUNT(sizes)][16];                  // the tool fills them in
static bool is_connected;
static void *domain;

static int get_table(unsigned module, void ****table, unsigned *size) {
  static void **addresses[COUNT(sizes)][17];
  if (!module || module >= COUNT(sizes)) return 0;
  for (unsigned at = 1; at < sizes[module]; at++) addresses[module][at] = &functions[module][at];
  if (table) *table = addresses[module];
  if (size) *size = sizes[module];
  return 1;
}

static void set_version(uint32_t version) {}

static const void *get_exports(uint32_t id) {
  static const struct {
    size_t size;
    void *get_table;
  } callbacks = {sizeof callbacks, get_table};
  static const struct {
    size_t size;
    uint32_t version, reserved;
    void *set_version;
  } info = {sizeof info, NVTX_VERSION, 0, set_version};
  return id == CALLBACKS ? (const void *)&callbacks : id == VERSION_INFO ? &info : NULL;
}

static void connect_to_tool(void) {
  const char *path = getenv("NVTX_INJECTION64_PATH");
  int (*start)(void *) = real_symbol(path ? dlopen(path, RTLD_LAZY) : NULL, "InitializeInjectionNvtx2");
  void **table = functions[DOMAINS];
  is_connected = start && start(get_exports) && table[CREATE] && table[PUSH] && table[POP];
}

// Only when it is needed: `nsys stats` fails on a domain that two threads have each created.
static void create_domain(void) {
  domain = ((void *(*)(const char *))functions[DOMAINS][CREATE])("kprof");
}

// Return a C++ symbol's name, which the caller frees, if the program has a demangler.
char *demangled(const char *symbol) {
  char *(*demangle)(const char *, char *, size_t *, int *) =
      real_symbol(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD), "__cxa_demangle");
  return demangle && !strncmp(symbol, "_Z", 2) ? demangle(symbol, NULL, NULL, NULL) : NULL;
}

// Brackets would be taken for the config's. Numba's names have tags such as `[abi:v1]`.
static void drop_brackets(char *name) {
  for (char *from = name;; from++) {
    while (!strncmp(from, "[abi:", 5) && strchr(from, ']')) from = strchr(from, ']') + 1;
    if (!(*name++ = *from == '[' ? '(' : *from == ']' ? ')' : *from)) return;
  }
}

// Return `void saxpy<float>(int, float*)[threads=128] #3fa9c2d1`, in the form of Triton's labels.
char *range_label(const char *symbol, const unsigned *block_and_shared, uint32_t id) {
  char *name = demangled(symbol);
  if (name) drop_brackets(name);
  const unsigned *sizes = block_and_shared;
  char *label, shared[32] = "";
  if (sizes[3]) snprintf(shared, sizeof shared, " shared_bytes=%u", sizes[3]);
  unsigned threads = sizes[0] * sizes[1] * sizes[2];
  if (asprintf(&label, "%s[threads=%u%s] #%08x", name ?: symbol, threads, shared, id) < 0)
    label = NULL;
  free(name);
  return label;
}

bool has_tool(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, connect_to_tool);
  return is_connected;
}

static void send(int function, void *in, const char *message, uint64_t payload) {
  struct {
    uint16_t version, size;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const void *message;
  } attributes = {NVTX_VERSION, sizeof attributes, .payload_type = payload ? UINT64 : 0,
                  .payload = payload, .message_type = ASCII_MESSAGE, .message = message};
  int (*call)(void *, void *) = functions[DOMAINS][function];
  if (call) call(in, &attributes);
}

static void pop(void *in) { ((int (*)(void *))functions[DOMAINS][POP])(in); }

// Open a range in kprof's domain, and return whether a tool listens.
bool push_range(const char *label) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (has_tool()) pthread_once(&once, create_domain);
  if (domain) send(PUSH, domain, label, 0);
  return domain != NULL;
}

void pop_range(void) { pop(domain); }

// The rest need `has_tool`.
void mark_clock(uint64_t payload) { send(MARK, NULL, "kprof clock", payload); }

void push_default_range(const char *text) { send(PUSH, NULL, text, 0); }

void pop_default_range(void) { pop(NULL); }
