// Spare torch the work that an observer would cause it for nothing.
//
// A few of libtorch_cpu's calls to itself are led through here. A shortcut is taken only while
// there is no other observer, and with a torch that is not as declared here, nothing is changed.
#include "native.h"

enum { UNOBSERVED_SCOPE = 4, MOST_OPS = 8192, SITE_BITS = 10, MOST_PROBES = 8 };

// std::optional<at::StepCallbacks>: the observers of one op, as pairs of a start and an end.
typedef struct {
  void **first;
  uint32_t count, room;
  void *held[8];
  uint64_t thread, scope_and_needs;
  bool has_value;
} Observers;

// at::RecordFunctionTLS: a thread's own observers.
typedef struct {
  const void *first, *end, *room;
  bool is_enabled;
} ThreadState;

// A place that asks for observers. One in `at::_ops::mm::call` is always for the same op.
typedef struct {
  Word address;
  uint64_t name;  // 0 until an op has run, and unknown if it may be another next time
} Site;

static Observers *(*get_observers)(Observers *result, uint8_t scope);
static const ThreadState *(*get_state)(void);
static void (*set_state)(const ThreadState *state);
static void (*construct)(void *op, uint8_t scope), (*destroy)(void *op);
static void **get_observers_slot, **set_state_slot, **construct_slot, **destroy_slot;
static struct {
  Word start, size;
} op_code[MOST_OPS];
static size_t op_count;
static Site sites[(1 << SITE_BITS) + MOST_PROBES];
static Word node_site;  // where autograd makes its range for each node
static __thread struct {
  const void *op;
  Word site;
} last_made;  // until that is known
static __thread bool is_only_observer;
static __thread Site *last_site;
static __thread const ThreadState *own_state;

static bool is_in_one_op(Word address) {
  for (size_t at = 0; at < op_count; at++)
    if (address - op_code[at].start < op_code[at].size) return true;
  return false;
}

static Site *site_at(Word address) {
  Site *site = &sites[address * 0x9e3779b97f4a7c15 >> (64 - SITE_BITS)];
  for (Site *end = site + MOST_PROBES; site < end; site++) {
    if (!site->address) __sync_bool_compare_and_swap(&site->address, 0, address);
    if (site->address == address) return site;
  }
  return NULL;
}

// An op's name is far from the caches, so it is read only the first time.
static void *start_at_site(void **context, const void *op) {
  Site *site = last_site;
  if (!site->name) site->name = is_in_one_op(site->address) ? name_of(op) : UNKNOWN_NAME;
  return start_named(context, op, site->name == UNKNOWN_NAME ? name_of(op) : site->name);
}

static Observers *on_get_observers(Observers *result, uint8_t scope) {
  if (scope != FUNCTION || !are_ops_logged) return get_observers(result, scope);
  Site *site = site_at((Word)__builtin_return_address(0));
  // What would not be logged can take the path of an op that nobody observes.
  if (site && is_only_observer && open_op_count && (site->name & WHEN) == OUTERMOST) {
    result->has_value = false;
    return result;
  }
  get_observers(result, scope);
  is_only_observer = result->has_value && result->count == 1 && *result->first == start_op;
  if (site && is_only_observer) last_site = site, *result->first = start_at_site;
  return result;
}

static bool is_plain(const ThreadState *state) {
  return state->is_enabled && state->first == state->end;
}

// Autograd sets a thread's state twice for each node, and torch then copies all observers again.
static void on_set_state(const ThreadState *state) {
  if (!own_state) own_state = get_state();
  if (is_plain(state) && is_plain(own_state)) return;
  is_only_observer = false;
  set_state(state);
}

// torch would put the name of each node's range together in a stream, which costs more than an op.
static void on_construct(void *op, uint8_t scope) {
  Word site = (Word)__builtin_return_address(0);
  if (!node_site) last_made.op = op, last_made.site = site;
  bool is_ours = site == node_site && is_only_observer && are_ops_logged;
  construct(op, is_ours ? UNOBSERVED_SCOPE : scope);
  if (is_ours) start_node(op);
}

static void on_destroy(void *op) {
  if (op == open_node) end_op(op, NULL);
  if (op == last_made.op) {
    if (is_node_range(op)) node_site = last_made.site;
    last_made.op = NULL;
  }
  destroy(op);
}

static void note_import(const Import *import) {
  if (!import->size) return;
  if (import->start == (Word)get_observers) get_observers_slot = import->slot;
  if (import->start == (Word)set_state) set_state_slot = import->slot;
  if (import->start == (Word)construct) construct_slot = import->slot;
  if (import->start == (Word)destroy) destroy_slot = import->slot;
  bool is_op = !strncmp(import->symbol, "_ZN2at4_ops", 11) && strstr(import->symbol, "4callE");
  if (!is_op || op_count == MOST_OPS) return;
  op_code[op_count].start = import->start, op_code[op_count++].size = import->size;
}

// The standard library's part of the layout is in no header of torch's, so it is tried out.
static bool are_observers_as_declared(void) {
  union {
    Observers observers;
    uint8_t bytes[4 * sizeof(Observers)];
  } some, none;
  memset(&some, 0xff, sizeof some), memset(&none, 0xff, sizeof none);
  const Observers *ours = get_observers(&some.observers, FUNCTION);
  get_observers(&none.observers, UNOBSERVED_SCOPE);
  size_t flag = offsetof(Observers, has_value);
  return some.bytes[flag] == 1 && none.bytes[flag] == 0 && ours->first == ours->held &&
         ours->count == 1 && ours->held[0] == start_op;
}

static bool is_state_as_declared(void (*enable)(bool)) {
  const ThreadState *state = get_state();
  if (!is_plain(state)) return false;
  enable(false);
  bool is_live = !state->is_enabled;
  enable(true);
  return is_live;
}

// Call this once ops are observed, with the same path. Return whether the shortcuts are taken.
PUBLIC bool kprof_take_shortcuts(const char *path) {
  void *torch = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  get_observers = real_symbol(torch, "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE");
  get_state = real_symbol(torch, "_ZN2at24get_record_function_tls_Ev");
  set_state = real_symbol(torch, "_ZN2at24set_record_function_tls_ERKNS_17RecordFunctionTLSE");
  void (*enable)(bool) = real_symbol(torch, "_ZN2at20enableRecordFunctionEb");
  construct = real_symbol(torch, "_ZN2at14RecordFunctionC1ENS_11RecordScopeE");
  destroy = real_symbol(torch, "_ZN2at14RecordFunctionD1Ev");
  if (!get_observers || !get_state || !set_state || !enable) return false;
  if (!are_observers_as_declared() || !is_state_as_declared(enable)) return false;
  visit_imports(get_observers, note_import);
  if (!get_observers_slot || !set_state_slot || !construct_slot || !destroy_slot) return false;
  *destroy_slot = on_destroy, *construct_slot = on_construct;
  *set_state_slot = on_set_state, *get_observers_slot = on_get_observers;
  return true;
}
