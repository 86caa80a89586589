// For test_image_files.py, which compares with Pillow: image_to_ppm FILE PPM [WIDTH HEIGHT FILTER]
// The exit status is 1 if opening or verifying refuses the file, and 3 if only decoding does.

#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "image/picture.h"

int main(int count, char** arguments) {
  using namespace moraine::image;
  if (count != 3 && count != 6) return 2;
  int status = 1;
  try {
    std::ostringstream file;
    file << std::ifstream(arguments[1], std::ios::binary).rdbuf();
    const auto image = Image::open(std::move(file).str());
    image->verify();
    status = 3;
    Picture picture = image->decode();
    if (count == 6) {
      picture = resize(picture, std::stoi(arguments[3]), std::stoi(arguments[4]),
                       static_cast<Filter>(std::stoi(arguments[5])));
    }
    std::ofstream ppm(arguments[2], std::ios::binary);
    ppm << "P6 " << picture.width << ' ' << picture.height << " 255\n";
    ppm.write(reinterpret_cast<const char*>(picture.rgb.data()), std::ssize(picture.rgb));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return status;
  }
}
