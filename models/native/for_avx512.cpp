#include "kernels.h"

#ifdef DS2_X86
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")
#endif

#define DS2_TARGET avx512
#define DS2_LANES 16
#include "target.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
