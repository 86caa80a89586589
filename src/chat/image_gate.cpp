#include "chat/image_gate.h"

#include "base/error.h"
#include "image/picture.h"

namespace moraine::chat {

SharedImage ImageGate::open(std::string file) const {
  SharedImage image = image::Image::open(std::move(file));
  tokens_->expand(image->width(), image->height());
  if (const std::string fault = fault_of(*image); !fault.empty()) throw Error(fault);
  return image;
}

std::string ImageGate::fault_of(const image::Image& image) const {
  constexpr size_t kMostVerdicts = 1 << 14;
  const std::scoped_lock lock(mutex_);
  if (const auto known = faults_.find(image.digest()); known != faults_.end()) return known->second;
  std::string fault;
  try {
    image.verify();
  } catch (const Error& error) {
    fault = error.what();
  }
  if (faults_.size() == kMostVerdicts) faults_.clear();
  return faults_[image.digest()] = fault;
}

}  // namespace moraine::chat
