// <stdarg.h>. Kernels cannot be variadic, but the host's headers need these types for their declarations.
//
// This is one of the headers that redroc supplies to GPU kernels which it compiles at run time, since the compiler,
// hipRTC, has no standard library.
#pragma once

typedef __builtin_va_list va_list;
typedef __builtin_va_list __gnuc_va_list;
