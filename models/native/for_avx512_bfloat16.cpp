// Mixed precision: matrix products round their inputs to bfloat16, and sum in float32.
#include "kernels.h"

#ifdef DS2_X86_BFLOAT16
#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl,avx512bf16")

#define DS2_TARGET avx512_bfloat16
#define DS2_LANES 16
#define DS2_BFLOAT16 1
#include "target.h"
#endif
