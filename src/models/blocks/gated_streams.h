#pragma once

#include <string>

#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// How many streams a model's residual has.
int stream_count(const Loader& loader);
/// The weights of a norm that takes each stream alone.
const float* load_stream_norm(Loader& loader, const std::string& name);

/// Makes one input of a residual of several streams, and spreads a block's result over them again.
class StreamGate {
 public:
  enum class Use { kRead, kReadAndWrite };

  /// Its tensors' names begin with `prefix`.
  StreamGate(Loader& loader, const std::string& prefix, Use use = Use::kReadAndWrite);

  compute::Operand read(const Pass& pass) const { return read(pass, {}); }

  /// Takes the streams through a block.
  template <class Block>
  void add(const Pass& pass, const Block& block) const {
    const auto scope = pass.scope();
    const compute::Rows strengths = pass.rows(inject_.out);
    const compute::Rows result = pass.rows(pass.width);
    block.add(pass.into(result), read(pass, strengths));
    write(pass, result, strengths);
  }

 private:
  compute::Operand read(const Pass& pass, compute::Rows strengths) const;
  static void write(const Pass& pass, compute::Rows result, compute::Rows strengths);

  const float* norm_;
  float epsilon_;
  compute::Matrix down_, up_, inject_;
};

}  // namespace moraine::models
