// <stdio.h>, <stdlib.h>, <string.h> and their C++ forms, for kernels, since hipRTC has no standard library. The
// compiler declares what a kernel can call of them.
#pragma once

#include "redroc/stddef.h"

namespace std {
using ::abs; using ::labs; using ::llabs;
using ::free; using ::malloc;
using ::memcpy; using ::memset;
using ::printf;
}
