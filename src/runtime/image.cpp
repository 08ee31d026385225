#include "runtime/image.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/memory.h"

namespace supple {
namespace {

template <typename T>
std::vector<T> read_table(std::span<const std::byte> elf, size_t offset, size_t count) {
  SUPPLE_CHECK(offset <= elf.size() && count <= (elf.size() - offset) / sizeof(T), "the image is cut short");
  std::vector<T> table(count);
  std::memcpy(table.data(), elf.data() + offset, count * sizeof(T));
  return table;
}

}  // namespace

Image::Image(std::span<const std::byte> elf) {
  const Elf64_Ehdr header = read_table<Elf64_Ehdr>(elf, 0, 1)[0];
  const std::vector<Elf64_Shdr> sections = read_table<Elf64_Shdr>(elf, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    SUPPLE_CHECK(section.sh_type != SHT_RELA, "the image needs relocation");
    if (section.sh_type != SHT_DYNSYM) continue;
    const Elf64_Shdr& strings = sections.at(section.sh_link);
    const std::vector<char> names = read_table<char>(elf, strings.sh_offset, strings.sh_size);
    for (const Elf64_Sym& symbol :
         read_table<Elf64_Sym>(elf, section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      symbols_[&names.at(symbol.st_name)] = symbol.st_value;
    }
  }

  std::vector<Elf64_Phdr> segments = read_table<Elf64_Phdr>(elf, header.e_phoff, header.e_phnum);
  std::erase_if(segments, [](const Elf64_Phdr& segment) { return segment.p_type != PT_LOAD; });
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t size = 0;
  for (const Elf64_Phdr& segment : segments)
    size = std::max(size, round_up(segment.p_vaddr + segment.p_memsz, page));
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw DeviceError("out of memory: cannot map the model's code");
  memory_ = {static_cast<std::byte*>(address), size};

  for (const Elf64_Phdr& segment : segments) {
    std::byte* start = memory_.data() + segment.p_vaddr;
    std::memcpy(start, elf.data() + segment.p_offset, segment.p_filesz);
    const bool executable = (segment.p_flags & PF_X) != 0;
    if (executable)
      __builtin___clear_cache(reinterpret_cast<char*>(start),
                              reinterpret_cast<char*>(start + segment.p_filesz));
    const size_t lead = segment.p_vaddr % page;
    if (mprotect(start - lead, lead + segment.p_memsz, PROT_READ | (executable ? PROT_EXEC : 0)) != 0) {
      munmap(address, size);
      throw DeviceError("this system does not let a process run code that it has generated");
    }
  }
}

Image::~Image() { munmap(memory_.data(), memory_.size()); }

void* Image::find(const std::string& name) const {
  const auto found = symbols_.find(name);
  SUPPLE_CHECK(found != symbols_.end(), "the image has no function " + name);
  return memory_.data() + found->second;
}

}  // namespace supple
