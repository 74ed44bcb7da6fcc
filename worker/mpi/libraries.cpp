#include "worker/mpi/libraries.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/os/process_tree.h"
#include "common/text.h"

namespace pilot {
namespace {

constexpr auto kLibraries =
    std::to_array<std::string_view>({"libmpi.", "libmpi_", "libmpich", "libmpifort.", "liblam."});
constexpr std::size_t kMaxEntries = 4096;

bool is_mpi_library(std::string_view file_name) {
    return std::ranges::any_of(
        kLibraries, [&](std::string_view start) { return file_name.starts_with(start); });
}

/// As many as are there.
template <typename Entry>
std::vector<Entry> read_entries(const Fd& file, std::uint64_t offset, std::size_t count) {
    std::vector<Entry> entries(std::min(count, kMaxEntries));
    const ssize_t bytes = ::pread(file.get(), entries.data(), entries.size() * sizeof(Entry),
                                  static_cast<off_t>(offset));
    entries.resize(static_cast<std::size_t>(std::max<ssize_t>(bytes, 0)) / sizeof(Entry));
    return entries;
}

}  // namespace

bool is_linked_with_mpi(const Path& program) {
    const Fd file(::open(program.c_str(), O_RDONLY | O_CLOEXEC));
    const auto header = read_entries<Elf64_Ehdr>(file, 0, 1);
    if (header.empty() ||
        !std::ranges::equal(std::span(header[0].e_ident, SELFMAG), std::string_view(ELFMAG)) ||
        header[0].e_ident[EI_CLASS] != ELFCLASS64) {
        return false;
    }
    const auto segments = read_entries<Elf64_Phdr>(file, header[0].e_phoff, header[0].e_phnum);
    const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    if (dynamic == segments.end()) return false;
    const auto entries =
        read_entries<Elf64_Dyn>(file, dynamic->p_offset, dynamic->p_filesz / sizeof(Elf64_Dyn));
    const auto strings = std::ranges::find(entries, DT_STRTAB, &Elf64_Dyn::d_tag);
    if (strings == entries.end()) return false;
    const std::uint64_t address = strings->d_un.d_ptr;
    const auto holder = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
        return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz;
    });
    return holder != segments.end() && std::ranges::any_of(entries, [&](const Elf64_Dyn& entry) {
               if (entry.d_tag != DT_NEEDED) return false;
               const auto name = read_entries<char>(
                   file, address - holder->p_vaddr + holder->p_offset + entry.d_un.d_val, 16);
               return is_mpi_library({name.data(), name.size()});
           });
}

bool descendant_has_mpi_loaded(const std::set<pid_t>& spared) {
    return std::ranges::any_of(descendants(spared), [](pid_t process) {
        const std::string mappings = read_of_process(process, "maps");
        return std::ranges::any_of(split(mappings, '\n'), [](std::string_view line) {
            return is_mpi_library(line.substr(line.rfind('/') + 1));
        });
    });
}

}  // namespace pilot
