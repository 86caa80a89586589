#include "standin/head.h"

#include "base/error.h"
#include "standin/heads/head_file.h"

namespace moraine::standin {

std::filesystem::path write_head(const std::filesystem::path& model, double acceptance) {
  const gguf::Reader file(model);
  const HeadFile head(file, acceptance);
  const auto architecture = file.metadata().get<std::string>("general.architecture");
  if (architecture == "muse-glimmer") return write_dflash(head);
  if (architecture == "deepseek41") return write_dspark(head);
  if (file.metadata().contains(head.key("ssm.state_size"))) return write_mtp(head);
  fail<UsageError>("There is no draft head for {}.", architecture);
}

}  // namespace moraine::standin
