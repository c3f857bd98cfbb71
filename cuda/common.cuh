// What every kernel file shares.
#pragma once
#include <stdint.h>

constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane_index() { return threadIdx.x & 31; }
