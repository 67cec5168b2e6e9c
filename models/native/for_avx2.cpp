#include "kernels.h"

#ifdef DS2_X86
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define DS2_TARGET avx2
#define DS2_LANES 8
#include "target.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
