#include "server/page.h"

#include <algorithm>
#include <array>

namespace moraine::server {
namespace {

using std::string_view_literals::operator""sv;

struct File {
  std::string_view path;
  std::string_view bytes;
};

constexpr auto kFiles = std::to_array<File>({
#include "page_files.inc"
});

/// Only the page's own files run, it can call only this server, and only the sanitiser may turn a string into HTML.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; connect-src "
    "'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types dompurify highlighter";

const char* type_of(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  if (path.ends_with(".woff2")) return "font/woff2";
  return path.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<http::Response> page_file(std::string_view path) {
  const auto file = std::ranges::find(kFiles, path, &File::path);
  if (file == kFiles.end()) return std::nullopt;
  return http::Response{.body = std::string(file->bytes),
                        .type = type_of(path),
                        .headers = {{"Content-Security-Policy", kPolicy}, {"Referrer-Policy", "same-origin"}}};
}

}  // namespace moraine::server
