#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "pgbraid/config/load.h"
#include "pgbraid/config/text.h"

namespace pgbraid::config {
namespace {

constexpr std::size_t kMaxFileMegabytes = 256;

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

Result<std::optional<std::string>> read_system_file(const std::string& path) {
  const auto cannot = [&](const std::string& why) {
    return fail(fmt::format("cannot read {}: {}", shown(path), why));
  };
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "re"));
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file) return cannot(std::generic_category().message(errno));
  std::string text;
  std::array<char, 16384> chunk{};
  while (std::feof(file.get()) == 0) {
    const auto size = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) return cannot(std::generic_category().message(errno));
    if (text.size() + size > kMaxFileMegabytes << 20U)
      return cannot(fmt::format("it is larger than {} MB", kMaxFileMegabytes));
    text.append(chunk.data(), size);
  }
  return text;
}

}  // namespace

Sources system_sources() {
  Sources sources{read_system_file, {}};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos)
      sources.environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return sources;
}

Sources memory_sources(TextMap files, TextMap environment) {
  return {
      [files = std::move(files)](const std::string& path) -> Result<std::optional<std::string>> {
        const auto found = files.find(path);
        if (found == files.end()) return std::nullopt;
        return found->second;
      },
      std::move(environment)};
}

}  // namespace pgbraid::config
