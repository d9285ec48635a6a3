// Time each torch op, for a fraction of what torch's own `emit_nvtx` costs.
//
// Ops go to a log, but for views inside other ops. A `record_function` gets an NVTX range, whose
// text has the form of `emit_nvtx`'s. This calls torch's C++ functions from C, so
// kprof/worker/compat/torch/profiler.py first checks that their types are as declared here.
#include "native.h"

enum { DEEPEST = 256, MOST_PROBES = 64 };
static const char NODE[] = "autograd::engine::evaluate_function: ";

// at::RecordFunctionCallback. On x86-64, `start` returns its unique_ptr through a first argument.
typedef struct {
  void *(*start)(void **context, const void *op);
  void (*end)(const void *op, void *context);
  double sampling_probability;
  bool scopes[SCOPES], needs_inputs, needs_outputs, needs_ids;
} Callback;

typedef struct {
  const void *op;
  OpRecord *record;        // null if it has an NVTX range
  const void *outer_node;  // for what `start_node` opened
} OpenOp;

static const char *(*text_of)(const void *op);
static bool (*is_async)(const void *op);
bool are_ops_logged;
PUBLIC unsigned kprof_ops_seen;  // roughly, as threads do not take turns
static uint64_t names[4096];
__thread int open_op_count;
__thread const void *open_node;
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

__attribute__((cold)) static uint64_t add_name(const void *op, const char *prefix, uint64_t hash) {
  char *text;
  int error = errno, length = asprintf(&text, "%s%s", prefix, text_of(op));
  if (length < 0) return errno = error, hash | NEVER;
  // An asynchronous op ends on another thread, where it would not be found among the open ones.
  uint64_t name = hash | (is_async(op) ? NEVER : launches_nothing(text) ? OUTERMOST : ALWAYS);
  save_by_hash(settings()->op_folder, name, "name", text, length);
  free(text);
  errno = error;
  return name;
}

static uint64_t known_name(const void *op, const char *prefix, uint64_t hash) {
  for (size_t probe = 0; probe < MOST_PROBES; probe++) {
    uint64_t *slot = &names[(hash / 4 + probe) % COUNT(names)];
    uint64_t name = __atomic_load_n(slot, __ATOMIC_RELAXED);
    if ((name & ~WHEN) == hash && name) return name;
    if (name) continue;
    __sync_bool_compare_and_swap(slot, 0, name = add_name(op, prefix, hash));
    return name;
  }
  return add_name(op, prefix, hash);
}

uint64_t name_of(const void *op) {
  const char *text = text_of(op);
  return known_name(op, "", quick_hash(text, strlen(text)) << 2);
}

void *start_named(void **context, const void *op, uint64_t name) {
  kprof_ops_seen++;
  bool is_logged = (name & WHEN) == ALWAYS || ((name & WHEN) == OUTERMOST && !open_op_count);
  OpRecord *record = is_logged && open_op_count < DEEPEST ? log_start(name) : NULL;
  if (record) open_ops[open_op_count++] = (OpenOp){op, record};
  *context = NULL;
  return context;
}

void *start_op(void **context, const void *op) {
  return start_named(context, op, are_ops_logged ? name_of(op) : NEVER);
}

// Autograd evaluates each node in a range of its own, which has its hooks and sums its gradients.
bool is_node_range(const void *op) { return !strncmp(text_of(op) ?: "", NODE, strlen(NODE)); }

// Start such a range in torch's place. It gets the node's name if the node's function then runs.
void start_node(const void *op) {
  OpRecord *record = open_op_count < DEEPEST ? log_start(UNKNOWN_NAME) : NULL;
  if (record) open_ops[open_op_count++] = (OpenOp){op, record, open_node}, open_node = op;
}

static void *start_backward(void **context, const void *op) {
  uint64_t name = are_ops_logged ? name_of(op) : NEVER;
  for (int at = open_op_count - 1; are_ops_logged && open_node && at >= 0; at--) {
    if (open_ops[at].op != open_node) continue;
    OpRecord *node = open_ops[at].record;
    if (node->name == UNKNOWN_NAME) node->name = known_name(op, NODE, ~name & ~WHEN);
    break;
  }
  return start_named(context, op, name);
}

// A `record_function` may have a new name each time, so none is kept.
static void *start_users(void **context, const void *op) {
  if (are_ops_logged && open_op_count < DEEPEST && !is_async(op)) {
    char label[512];
    snprintf(label, sizeof label, "%.490s, op_id = 0", text_of(op));
    open_ops[open_op_count++] = (OpenOp){op, NULL};
    push_default_range(label);
  }
  *context = NULL;
  return context;
}

// Generators and coroutines can close their `record_function`s in any order.
void end_op(const void *op, void *context) {
  for (int at = open_op_count - 1; at >= 0; at--) {
    if (open_ops[at].op != op) continue;
    OpRecord *record = open_ops[at].record;
    if (op == open_node) open_node = open_ops[at].outer_node;
    size_t later = --open_op_count - at;
    if (later) memmove(&open_ops[at], &open_ops[at + 1], later * sizeof(OpenOp));
    return record ? log_end(record) : pop_default_range();
  }
}

// What is open is the parent's to close.
static void on_fork(void) { open_op_count = 0, open_node = NULL, restart_log(); }

// Observe the ops of every thread, given the path of libtorch_cpu. Return whether that worked.
PUBLIC bool kprof_observe_ops(const char *path) {
  void *torch = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  uint64_t (*add)(Callback) =
      real_symbol(torch, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
  text_of = real_symbol(torch, "_ZNK2at14RecordFunction4nameEv");
  is_async = real_symbol(torch, "_ZNK2at14RecordFunction7isAsyncEv");
  if (!add || !text_of || !is_async || !settings()->op_folder || !has_tool()) return false;
  start_clock();
  save_by_hash(settings()->op_folder, UNKNOWN_NAME, "name", NODE, strlen(NODE) - strlen(": "));
  // The other scopes are for torch's mobile builds and its static runtime.
  add((Callback){start_op, end_op, 1, {[FUNCTION] = true, [TORCHSCRIPT_FUNCTION] = true}});
  add((Callback){start_backward, end_op, 1, {[BACKWARD_FUNCTION] = true}});
  add((Callback){start_users, end_op, 1, {[USER_SCOPE] = true}});
  pthread_atfork(NULL, NULL, on_fork);
  return true;
}

PUBLIC void kprof_set_op_ranges(bool on) { are_ops_logged = on; }
