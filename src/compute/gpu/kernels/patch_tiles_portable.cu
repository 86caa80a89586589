#define MORAINE_PORTABLE_TILES
#include "compute/gpu/kernels/patch_tiles.cu"
