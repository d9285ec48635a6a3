// Time each torch op, for a fraction of what torch's own `emit_nvtx` costs.
//
// Ops go to a log, but for views inside other ops. A `record_function` gets an NVTX range, whose
// text has the form of `emit_nvtx`'s. This calls torch's C++ functions from C, so
// kprof/worker/compat/torch/profiler.py first checks that their types are as they are declared here.
#include "native.h"

enum { SCOPES = 10, USER_SCOPE = 7, DEEPEST = 256 };

// at::RecordFunctionCallback. On x86-64, `start` returns its unique_ptr through a first argument.
typedef struct {
  void *(*start)(void **context, const void *op);
  void (*end)(const void *op, void *context);
  double sampling_probability;
  bool scopes[SCOPES], needs_inputs, needs_outputs, needs_ids;
} Callback;

typedef struct Name {
  struct Name *next;
  uint64_t hash;
  bool launches_nothing;
} Name;

typedef struct {
  const void *op;
  OpRecord *record;  // null if it has an NVTX range
} OpenOp;

static const char *(*name_of)(const void *op);
static bool (*is_async)(const void *op);
static bool is_on;
PUBLIC unsigned kprof_ops_seen;  // roughly, as threads do not take turns
static Name *names[512];
static __thread int depth;
static __thread OpenOp open_ops[DEEPEST];

static bool launches_nothing(const char *name) {
  static const char ops[] =
      " _reshape_alias _unsafe_view alias as_strided as_strided_ chunk detach empty empty_like"
      " empty_strided expand expand_as lift_fresh narrow new_empty permute resize_ resolve_conj"
      " resolve_neg result_type select slice split split_with_sizes squeeze t transpose unbind"
      " unsqueeze view view_as AliasBackward0 PermuteBackward0 TBackward0 TransposeBackward0"
      " UnsqueezeBackward0 ";
  char word[64];
  snprintf(word, sizeof word, " %.60s ", strncmp(name, "aten::", 6) ? name : name + 6);
  return strstr(ops, word);
}

// It runs for every op, so it takes eight bytes at a time.
static uint64_t quick_hash(const char *text, size_t length) {
  if (length < sizeof(uint64_t)) return hash_of(0, text, length);
  uint64_t hash = length, word;
  for (size_t at = 0; at < length; at += sizeof word) {
    memcpy(&word, text + (at + sizeof word < length ? at : length - sizeof word), sizeof word);
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return hash;
}

static const Name *known_name(const char *text) {
  size_t length = strlen(text);
  uint64_t hash = quick_hash(text, length);
  Name **first = &names[hash % COUNT(names)], *name;
  for (name = __atomic_load_n(first, __ATOMIC_ACQUIRE); name; name = name->next)
    if (name->hash == hash) return name;
  if (!(name = malloc(sizeof(Name)))) return NULL;
  name->hash = hash, name->launches_nothing = launches_nothing(text);
  int error = errno;
  save_by_hash(settings()->op_folder, name->hash, "name", text, length);
  errno = error;
  do name->next = *first;
  while (!__sync_bool_compare_and_swap(first, name->next, name));
  return name;
}

// An asynchronous op ends on another thread, where it would not be found among the open ones.
static bool is_timed(const void *op) { return is_on && depth < DEEPEST && !is_async(op); }

static void *start_op(void **context, const void *op) {
  kprof_ops_seen++;
  const Name *name = is_on ? known_name(name_of(op)) : NULL;
  bool is_logged = name && !(name->launches_nothing && depth) && is_timed(op);
  OpRecord *record = is_logged ? log_start(name->hash) : NULL;
  if (record) open_ops[depth++] = (OpenOp){op, record};
  *context = NULL;
  return context;
}

// A `record_function` may have a new name each time, so none is kept.
static void *start_users(void **context, const void *op) {
  if (is_timed(op)) {
    char label[512];
    snprintf(label, sizeof label, "%.490s, op_id = 0", name_of(op));
    open_ops[depth++] = (OpenOp){op, NULL};
    push_default_range(label);
  }
  *context = NULL;
  return context;
}

// Generators and coroutines can close their `record_function`s in any order.
static void end(const void *op, void *context) {
  for (int at = depth - 1; at >= 0; at--) {
    if (open_ops[at].op != op) continue;
    OpRecord *record = open_ops[at].record;
    if (--depth > at) memmove(&open_ops[at], &open_ops[at + 1], (depth - at) * sizeof(OpenOp));
    return record ? log_end(record) : pop_default_range();
  }
}

// What is open is the parent's to close.
static void on_fork(void) { depth = 0, restart_log(); }

// Observe the ops of every thread, given the path of libtorch_cpu. Return whether that worked.
PUBLIC bool kprof_observe_ops(const char *path) {
  void *torch = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  uint64_t (*add)(Callback) =
      real_symbol(torch, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
  name_of = real_symbol(torch, "_ZNK2at14RecordFunction4nameEv");
  is_async = real_symbol(torch, "_ZNK2at14RecordFunction7isAsyncEv");
  if (!add || !name_of || !is_async || !settings()->op_folder || !has_tool()) return false;
  Callback ops = {start_op, end, 1}, users = {start_users, end, 1};
  memset(ops.scopes, true, SCOPES);
  ops.scopes[USER_SCOPE] = false, users.scopes[USER_SCOPE] = true;
  add(ops), add(users);
  pthread_atfork(NULL, NULL, on_fork);
  return true;
}

PUBLIC void kprof_set_op_ranges(bool on) { is_on = on; }
