// Stands in for <stdarg.h>, which hipRTC lacks. Kernels cannot be variadic, but the host's headers need these types for
// their declarations.
#pragma once

typedef __builtin_va_list va_list;
typedef __builtin_va_list __gnuc_va_list;
