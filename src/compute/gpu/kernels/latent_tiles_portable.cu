#define MORAINE_PORTABLE_TILES
#include "compute/gpu/kernels/latent_tiles.cu"
