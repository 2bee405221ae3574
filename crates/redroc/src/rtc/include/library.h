// <stdio.h>, <stdlib.h>, <string.h> and their C++ forms. The compiler declares what a kernel can call of them.
//
// This is one of the headers that redroc supplies to GPU kernels which it compiles at run time, since the compiler,
// hipRTC, has no standard library.
#pragma once

#include "redroc/stddef.h"

namespace std {
using ::abs; using ::labs; using ::llabs;
using ::free; using ::malloc;
using ::memcpy; using ::memset;
using ::printf;
}
