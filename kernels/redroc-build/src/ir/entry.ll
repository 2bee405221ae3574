; A kernel's entry point. This file is a Rust format string.
; From `norecurse`, LLVM works out which other functions have a bounded stack.

declare void @"redroc.kernel.{package}.{symbol}"(ptr)

define protected amdgpu_kernel void @"{symbol}"(ptr addrspace(4) noundef byref([{bytes} x i8]) align {alignment} %block)
    norecurse nounwind "amdgpu-flat-work-group-size"="1,{max_threads}" "uniform-work-group-size"="true" {{
  %flat = addrspacecast ptr addrspace(4) %block to ptr
  call void @"redroc.kernel.{package}.{symbol}"(ptr %flat) alwaysinline
  ret void
}}
