#include "driver/stub_file.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "abi/stub.h"
#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

/// The text that starts at `offset` in a table of strings.
std::string_view text_at(std::span<const char> strings, size_t offset) {
  if (offset >= strings.size()) return {};
  return {&strings[offset], strnlen(&strings[offset], strings.size() - offset)};
}

/// The hash that the System V ABI prescribes for symbols.
std::uint32_t symbol_hash(std::string_view name) {
  std::uint32_t hash = 0;
  for (const unsigned char letter : name) {
    hash = (hash << 4) + letter;
    hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

}  // namespace

template <typename T>
std::span<T> StubFile::table(size_t offset, size_t count) {
  if (offset > bytes_->size() || count > (bytes_->size() - offset) / sizeof(T) || offset % alignof(T) != 0)
    fail("it is damaged");
  return {reinterpret_cast<T*>(bytes_->data() + offset), count};
}

template <typename T>
std::span<T> StubFile::contents(const Elf64_Shdr& section) {
  return table<T>(section.sh_offset, section.sh_size / sizeof(T));
}

StubFile::StubFile(const std::filesystem::path& path, std::string_view architecture)
    : path_(path), bytes_(read_file(path, 1)) {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(0, 1)[0];
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) fail("it is no ELF file");
  if (header.e_machine != (architecture == "x86-64" ? EM_X86_64 : EM_AARCH64))
    fail(fmt::format("it was not built for {}", architecture));
  const abi::StubHeader& own = table<abi::StubHeader>(section(SUPPLE_STUB_SECTION).sh_offset, 1)[0];
  if (own.file_size != 0) fail("it holds a model already");
  if (own.format_version < kFormatVersion) fail("it is from an older release of Supple");
}

void StubFile::fail(std::string_view cause) const {
  throw InputError(fmt::format("cannot use the stub {}: {}", quote(path_.string()), cause));
}

Elf64_Shdr& StubFile::section(std::string_view name) {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(0, 1)[0];
  const std::span<Elf64_Shdr> sections = table<Elf64_Shdr>(header.e_shoff, header.e_shnum);
  if (header.e_shstrndx >= sections.size()) fail("it is damaged");
  for (Elf64_Shdr& candidate : sections) {
    if (text_at(contents<char>(sections[header.e_shstrndx]), candidate.sh_name) == name) return candidate;
  }
  fail(fmt::format("it has no section {}", name));
}

void StubFile::rename(const std::string& file_name, const std::string& function) {
  const std::span<char> strings = contents<char>(section(".dynstr"));
  const auto replace = [&](const std::string& old_name, const std::string& name) {
    if (name.size() > old_name.size()) throw InputError(fmt::format("the name {} is too long", quote(name)));
    const size_t place = std::string_view(strings.data(), strings.size()).find(old_name + '\0');
    if (place == std::string_view::npos) fail("it is no library's");
    // The rest stays, since a linker may keep one name as the end of another.
    std::memcpy(&strings[place], name.c_str(), name.size() + 1);
  };
  replace(SUPPLE_STUB_NAME ".so", file_name);
  replace(SUPPLE_STUB_NAME, function);
  rebuild_hash_table();
}

void StubFile::rebuild_hash_table() {
  const std::span<const Elf64_Sym> symbols = contents<Elf64_Sym>(section(".dynsym"));
  const std::span<const char> strings = contents<char>(section(".dynstr"));
  // The counts of buckets and of symbols, each bucket's first symbol, and each symbol's next.
  const std::span<std::uint32_t> words = contents<std::uint32_t>(section(".hash"));
  if (words.size() < 3 || words[0] == 0 || words.size() != 2 + size_t{words[0]} + symbols.size())
    fail("it is damaged");
  const std::span<std::uint32_t> buckets = words.subspan(2, words[0]);
  const std::span<std::uint32_t> chains = words.last(symbols.size());
  std::ranges::fill(words.subspan(2), 0);
  for (std::uint32_t i = 1; i < symbols.size(); ++i)
    chains[i] = std::exchange(buckets[symbol_hash(text_at(strings, symbols[i].st_name)) % buckets.size()], i);
}

Encoded StubFile::holding(const Encoded& file) && {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(0, 1)[0];
  Elf64_Shdr& place = section(SUPPLE_STUB_SECTION);
  Elf64_Phdr* last = nullptr;
  for (Elf64_Phdr& segment : table<Elf64_Phdr>(header.e_phoff, header.e_phnum)) {
    if (segment.p_type == PT_LOAD) last = &segment;
  }
  constexpr size_t kLargestPage = size_t{64} << 10;
  if (last == nullptr || last->p_vaddr != place.sh_addr || last->p_vaddr % kLargestPage != 0)
    fail("its last segment is not the model's");

  // The segment moves to the end of the file, where it can grow. Its address stays.
  const abi::StubHeader own = {table<abi::StubHeader>(place.sh_offset, 1)[0].format_version, file.size()};
  const size_t start = round_up(bytes_->size(), kLargestPage);
  place.sh_offset = last->p_offset = start;
  place.sh_size = last->p_filesz = last->p_memsz = sizeof own + file.size();
  const std::shared_ptr<Storage> front = allocate_pages(start + sizeof own);
  std::memcpy(front->data(), bytes_->data(), bytes_->size());
  std::memcpy(front->data() + start, &own, sizeof own);

  Encoded whole = file;
  whole.pieces.insert(whole.pieces.begin(), front->bytes().first(start + sizeof own));
  whole.owners.push_back(front);
  return whole;
}

}  // namespace supple
