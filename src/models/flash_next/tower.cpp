#include "models/qwen/tower.h"

namespace moraine::models::flash_next {

std::vector<KnownTower> towers() {
  return {qwen::tower_for("qwen4exp"), qwen::tower_for("qwen4moe"), qwen::tower_for("qwen4")};
}

}  // namespace moraine::models::flash_next
