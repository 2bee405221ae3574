; One atomic update, at the scope of the device. This file is a Rust format string.

define {kind} @redroc_{operation}{bits}(ptr %place, {kind} %value) alwaysinline nounwind {{
  %old = atomicrmw {operation} ptr %place, {kind} %value syncscope("agent") monotonic
  %frozen = freeze {kind} %old
  ret {kind} %frozen
}}
