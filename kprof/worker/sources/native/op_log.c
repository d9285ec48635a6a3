// When each torch op ran, in files that are mapped, so that a crash loses none.
//
// Under nsys an NVTX range costs a real program 2 µs, and a record here a fraction of that. Now and
// then a thread also makes an NVTX mark and notes when, which ties this clock to the tool's.
#include "native.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { FILE_RECORDS = 1 << 15, FILE_BYTES = FILE_RECORDS * sizeof(OpRecord) };
enum { BATCH_RECORDS = 128, CALIBRATION_NS = 2000000 };
enum { MOST_FILES = 20000, MARK_EVERY_NS = 5000000, POPULATE_WRITE = 23 };

static OpRecord *files[MOST_FILES];
static uint64_t taken;
static bool is_full;
static pthread_mutex_t mapping = PTHREAD_MUTEX_INITIALIZER;
static __thread struct {
  uint32_t process, id;
  uint64_t marked_ns;
  OpRecord *next, *end;  // the rest of its batch
} thread;
static uint64_t ns_per_tick;  // in units of 2^-32; 0 if the processor's counter is not used

static uint64_t system_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

#ifdef __x86_64__
#define TICKS() __builtin_ia32_rdtsc()
#else
#define TICKS() 0ull
#endif

static uint64_t now_ns(void) {
  return ns_per_tick ? (unsigned __int128)TICKS() * ns_per_tick >> 32 : system_ns();
}

// Return the time, and the counter at that time, from readings that nothing came between.
static uint64_t read_both(uint64_t *ticks) {
  uint64_t ns = 0, least = UINT64_MAX;
  for (int round = 0; round < 16; round++) {
    uint64_t before = TICKS(), at_ns = system_ns(), took = TICKS() - before;
    if (took < least) least = took, ns = at_ns, *ticks = before + took / 2;
  }
  return ns;
}

// Use the processor's counter where Linux trusts it. `clock_gettime` waits for all earlier loads.
void start_clock(void) {
  char source[8] = "";
  FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
  if (!file) return;
  bool is_trusted = fgets(source, sizeof source, file) && !strcmp(source, "tsc\n");
  fclose(file);
  if (!is_trusted || !TICKS()) return;
  uint64_t first, last, first_ns = read_both(&first), took_ns;
  do took_ns = read_both(&last) - first_ns;
  while (took_ns < CALIBRATION_NS);
  ns_per_tick = ((unsigned __int128)took_ns << 32) / (last - first);
}

// The room is reserved first: a store to a page with none on the disk is a SIGBUS.
static OpRecord *map_file(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%d-%lu.ops", settings()->op_folder, getpid(), now_ns());
  int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return NULL;
  void *records = MAP_FAILED;
  if (!posix_fallocate(file, 0, FILE_BYTES))
    records = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  // One call is cheaper than a fault for each page. Linux before 5.14 refuses it.
  if (records != MAP_FAILED) madvise(records, FILE_BYTES, POPULATE_WRITE);
  return records == MAP_FAILED ? NULL : records;
}

static OpRecord *file_at(uint64_t index) {
  int error = errno;
  pthread_mutex_lock(&mapping);
  if (!is_full && index < MOST_FILES && !files[index]) {
    __atomic_store_n(&files[index], map_file(), __ATOMIC_RELEASE);
    // An op that is still open there finds its page again.
    if (index && files[index - 1]) madvise(files[index - 1], FILE_BYTES, MADV_DONTNEED);
  }
  OpRecord *records = index < MOST_FILES ? files[index] : NULL;
  if (!records) is_full = true, mark_incomplete(settings()->op_folder);
  pthread_mutex_unlock(&mapping);
  errno = error;
  return records;
}

// Each thread takes many records at a time, so that an op needs no atomic instruction.
__attribute__((cold)) static bool take_batch(void) {
  if (is_full) return false;
  uint64_t at = __atomic_fetch_add(&taken, BATCH_RECORDS, __ATOMIC_RELAXED);
  uint64_t index = at / FILE_RECORDS;
  OpRecord *records = index < MOST_FILES ? __atomic_load_n(&files[index], __ATOMIC_ACQUIRE) : NULL;
  if (!records && !(records = file_at(index))) return false;
  thread.next = &records[at % FILE_RECORDS], thread.end = thread.next + BATCH_RECORDS;
  return true;
}

static OpRecord *add_record(uint64_t name, uint64_t start_ns, uint64_t end_ns) {
  if (thread.next == thread.end && !take_batch()) return NULL;
  *thread.next = (OpRecord){start_ns, end_ns, name, thread.process, thread.id};
  return thread.next++;
}

__attribute__((cold)) static uint64_t make_mark(void) {
  if (!thread.id) thread.process = getpid(), thread.id = syscall(SYS_gettid);
  mark_clock(0);  // it brings the tool's code into the caches, so that the next is quick
  uint64_t now = now_ns();
  mark_clock(now);
  add_record(0, now, now_ns());
  return thread.marked_ns = now_ns();
}

// Return the time, after making a mark if one is due.
static inline uint64_t marked_now_ns(void) {
  uint64_t now = now_ns();
  return now - thread.marked_ns < MARK_EVERY_NS ? now : make_mark();
}

OpRecord *log_start(uint64_t name) { return add_record(name, marked_now_ns(), 0); }

void log_end(OpRecord *record) { record->end_ns = marked_now_ns(); }

// A forked child writes files of its own.
void restart_log(void) {
  memset(files, 0, sizeof files), memset(&thread, 0, sizeof thread);
  taken = 0;
  pthread_mutex_init(&mapping, NULL);
}
