#include "kernels.h"

#define DS2_TARGET portable
#define DS2_LANES 4
#include "target.h"
