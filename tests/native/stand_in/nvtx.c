// A tool that prints the ranges that it is told of. It is built on NVIDIA's own NVTX header.
#define _GNU_SOURCE
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void *create(const char *name) { return strdup(name); }

// With NVTX_TABLE set, each event is also a row of that file, on a clock of the tool's own.
static void add_row(const char *kind, const char *text, uint64_t payload) {
  static FILE *table;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (!getenv("NVTX_TABLE")) return;
  table = table ?: fopen(getenv("NVTX_TABLE"), "w");
  long at_ns = now.tv_sec % 1000000 * 1000000000 + now.tv_nsec;
  fprintf(table, "%s\t%ld\t%ld\t%lu\t%s\n", kind, at_ns, (long)getpid() << 24 | gettid(), payload, text);
}

static void mark(char *domain, const nvtxEventAttributes_t *event) {
  int has_payload = event->payloadType == NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  add_row("mark", event->message.ascii, has_payload ? event->payload.ullValue : 0);
}

static int pop(char *domain) {
  add_row("pop", "", 0);
  return dprintf(1, "pop %s\n", domain ?: "default");
}

static int push(char *domain, const nvtxEventAttributes_t *event) {
  int type = event->size == sizeof *event ? event->messageType : NVTX_MESSAGE_UNKNOWN;
  const char *text = type == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : "?";
  add_row("push", text, 0);
  return dprintf(1, "push %s %s\n", domain ?: "default", text);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table;
  unsigned size;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
  return size == NVTX_CBID_CORE2_SIZE;
}
