// The functions that a loaded library calls through its table of imports, its own among them.
#include "native.h"

#include <link.h>

typedef struct {
  Word inside;
  void (*visit)(const Import *);
} Walk;

static bool holds(const struct dl_phdr_info *object, uint32_t type, Word address) {
  for (int index = 0; index < object->dlpi_phnum; index++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
    Word offset = address - object->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == type && offset < segment->p_memsz) return true;
  }
  return false;
}

static Word tag_of(const struct dl_phdr_info *object, int tag) {
  for (int index = 0; index < object->dlpi_phnum; index++) {
    if (object->dlpi_phdr[index].p_type != PT_DYNAMIC) continue;
    const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[index].p_vaddr);
    for (; entry->d_tag; entry++)
      if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

static int walk_imports(struct dl_phdr_info *object, size_t size, void *data) {
  const Walk *walk = data;
  if (!holds(object, PT_LOAD, walk->inside)) return 0;
  Word tables[] = {tag_of(object, DT_JMPREL), tag_of(object, DT_SYMTAB), tag_of(object, DT_STRTAB)};
  for (size_t at = 0; at < COUNT(tables); at++)
    if (!holds(object, PT_LOAD, tables[at])) return 1;  // only glibc makes addresses of them
  const Elf64_Rela *rows = (void *)tables[0];
  if (tag_of(object, DT_PLTREL) != DT_RELA) return 1;
  size_t count = tag_of(object, DT_PLTRELSZ) / sizeof *rows;
  for (size_t row = 0; row < count; row++) {
    const Elf64_Sym *symbol = (Elf64_Sym *)tables[1] + ELF64_R_SYM(rows[row].r_info);
    Word slot = object->dlpi_addr + rows[row].r_offset;
    walk->visit(&(Import){
        .symbol = (char *)tables[2] + symbol->st_name,
        .slot = holds(object, PT_GNU_RELRO, slot) ? NULL : (void **)slot,
        .start = object->dlpi_addr + symbol->st_value,
        .size = symbol->st_shndx == SHN_UNDEF ? 0 : symbol->st_size,
    });
  }
  return 1;
}

// Visit each import of the library that holds an address.
void visit_imports(const void *inside, void (*visit)(const Import *)) {
  dl_iterate_phdr(walk_imports, &(Walk){(Word)inside, visit});
}
