; The atomic accesses and float functions that exist for both 32 and 64 bits. This file is a Rust format string.
; Loaded values are frozen, since shared memory starts as poison.

define i{bits} @redroc_load{bits}(ptr %place) alwaysinline nounwind {{
  %value = load atomic i{bits}, ptr %place syncscope("agent") monotonic, align {bytes}
  %frozen = freeze i{bits} %value
  ret i{bits} %frozen
}}

define void @redroc_store{bits}(ptr %place, i{bits} %value) alwaysinline nounwind {{
  store atomic i{bits} %value, ptr %place syncscope("agent") monotonic, align {bytes}
  ret void
}}

define i{bits} @redroc_cmpxchg{bits}(ptr %place, i{bits} %current, i{bits} %new) alwaysinline nounwind {{
  %pair = cmpxchg ptr %place, i{bits} %current, i{bits} %new syncscope("agent") monotonic monotonic
  %old = extractvalue {{ i{bits}, i1 }} %pair, 0
  %frozen = freeze i{bits} %old
  ret i{bits} %frozen
}}

define {float} @redroc_fma{bits}({float} %a, {float} %b, {float} %c) alwaysinline nounwind {{
  %y = call {float} @llvm.fma.f{bits}({float} %a, {float} %b, {float} %c)
  ret {float} %y
}}

define {float} @redroc_sqrt{bits}({float} %x) alwaysinline nounwind {{
  %y = call {float} @llvm.sqrt.f{bits}({float} %x)
  ret {float} %y
}}

define {float} @redroc_floor{bits}({float} %x) alwaysinline nounwind {{
  %y = call {float} @llvm.floor.f{bits}({float} %x)
  ret {float} %y
}}

define {float} @redroc_ceil{bits}({float} %x) alwaysinline nounwind {{
  %y = call {float} @llvm.ceil.f{bits}({float} %x)
  ret {float} %y
}}

define {float} @redroc_trunc{bits}({float} %x) alwaysinline nounwind {{
  %y = call {float} @llvm.trunc.f{bits}({float} %x)
  ret {float} %y
}}

define {float} @redroc_round{bits}({float} %x) alwaysinline nounwind {{
  %y = call {float} @llvm.round.f{bits}({float} %x)
  ret {float} %y
}}

define {float} @redroc_roundeven{bits}({float} %x) alwaysinline nounwind {{
  %y = call {float} @llvm.roundeven.f{bits}({float} %x)
  ret {float} %y
}}
