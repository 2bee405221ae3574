; The GPU operations that stable Rust cannot express. redroc-device declares these functions, most of them in its
; `intrinsics.rs`, and `rewrite.rs` links this file into every kernel crate's module.

; Indices. The sizes are among the hidden arguments, laid out as in code object versions 5 and 6.

define i32 @redroc_thread_x() alwaysinline nounwind {
  %index = call range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %index
}

define i32 @redroc_block_x() alwaysinline nounwind {
  %index = call i32 @llvm.amdgcn.workgroup.id.x()
  ret i32 %index
}

define i32 @redroc_threads_x() alwaysinline nounwind {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 12
  %size = load i16, ptr addrspace(4) %place, !invariant.load !{}, !noundef !{}, !range !{i16 1, i16 1025}
  %wide = zext i16 %size to i32
  ret i32 %wide
}

define i32 @redroc_blocks_x() alwaysinline nounwind {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 0
  %size = load i32, ptr addrspace(4) %place, !invariant.load !{}, !noundef !{}
  ret i32 %size
}

define i32 @redroc_thread_y() alwaysinline nounwind {
  %index = call range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.y()
  ret i32 %index
}

define i32 @redroc_block_y() alwaysinline nounwind {
  %index = call i32 @llvm.amdgcn.workgroup.id.y()
  ret i32 %index
}

define i32 @redroc_threads_y() alwaysinline nounwind {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 14
  %size = load i16, ptr addrspace(4) %place, !invariant.load !{}, !noundef !{}, !range !{i16 1, i16 1025}
  %wide = zext i16 %size to i32
  ret i32 %wide
}

define i32 @redroc_blocks_y() alwaysinline nounwind {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 4
  %size = load i32, ptr addrspace(4) %place, !invariant.load !{}, !noundef !{}
  ret i32 %size
}

define i32 @redroc_thread_z() alwaysinline nounwind {
  %index = call range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.z()
  ret i32 %index
}

define i32 @redroc_block_z() alwaysinline nounwind {
  %index = call i32 @llvm.amdgcn.workgroup.id.z()
  ret i32 %index
}

define i32 @redroc_threads_z() alwaysinline nounwind {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 16
  %size = load i16, ptr addrspace(4) %place, !invariant.load !{}, !noundef !{}, !range !{i16 1, i16 1025}
  %wide = zext i16 %size to i32
  ret i32 %wide
}

define i32 @redroc_blocks_z() alwaysinline nounwind {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 8
  %size = load i32, ptr addrspace(4) %place, !invariant.load !{}, !noundef !{}
  ret i32 %size
}

; The header of the argument block: the status word's address, the kernel's number, and the bytes of
; dynamic shared memory. Only an entry point can ask for the block itself, so this goes through the
; dispatch packet.

%header = type { ptr addrspace(1), i32, i32 }

define %header @redroc_header() alwaysinline nounwind {
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %place = getelementptr inbounds i8, ptr addrspace(4) %packet, i64 40
  %block = load ptr addrspace(4), ptr addrspace(4) %place, !invariant.load !{}
  %header = load %header, ptr addrspace(4) %block, !invariant.load !{}
  ret %header %header
}

; Notes the kernel's number unless an earlier panic is still unread, and ends the wave. The status
; word is host memory, where not every system has atomic updates.
define void @redroc_panic() alwaysinline cold noreturn nounwind {
  %header = call %header @redroc_header()
  %status = extractvalue %header %header, 0
  %kernel = extractvalue %header %header, 1
  %earlier = load atomic i32, ptr addrspace(1) %status monotonic, align 4
  %first = icmp eq i32 %earlier, 0
  %number = select i1 %first, i32 %kernel, i32 %earlier
  store atomic i32 %number, ptr addrspace(1) %status monotonic, align 4
  call void asm sideeffect "s_endpgm", "~{memory}"() convergent nounwind
  unreachable
}

@redroc_dynamic = external addrspace(3) global [0 x i8], align 16

define ptr @redroc_dynamic_shared() alwaysinline nounwind {
  ret ptr addrspacecast (ptr addrspace(3) @redroc_dynamic to ptr)
}

define i32 @redroc_dynamic_shared_bytes() alwaysinline nounwind {
  %header = call %header @redroc_header()
  %bytes = extractvalue %header %header, 2
  ret i32 %bytes
}

; The hardware's barrier orders no memory by itself.
define void @redroc_barrier() alwaysinline nounwind {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

define void @redroc_fence() alwaysinline nounwind {
  fence syncscope("agent") seq_cst
  ret void
}

; Waves. The size becomes a constant once the GPU is known.

define i32 @redroc_wave_size() alwaysinline nounwind {
  %size = call i32 @llvm.amdgcn.wavefrontsize()
  ret i32 %size
}

define i32 @redroc_lane() alwaysinline nounwind {
  %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %high = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
  %size = call i32 @llvm.amdgcn.wavefrontsize()
  %narrow = icmp eq i32 %size, 32
  %lane = select i1 %narrow, i32 %low, i32 %high
  ret i32 %lane
}

define i64 @redroc_ballot(i32 %vote) alwaysinline nounwind {
  %yes = icmp ne i32 %vote, 0
  %mask = call i64 @llvm.amdgcn.ballot.i64(i1 %yes)
  ret i64 %mask
}

define i32 @redroc_shuffle(i32 %value, i32 %lane) alwaysinline nounwind {
  %offset = shl i32 %lane, 2
  %other = call i32 @llvm.amdgcn.ds.bpermute(i32 %offset, i32 %value)
  ret i32 %other
}

; Maths. LLVM's other intrinsics, such as f64 `exp` and f32 `sin`, are wrong or rough on these GPUs.

define float @redroc_expf(float %x) alwaysinline nounwind {
  %y = call float @llvm.exp.f32(float %x)
  ret float %y
}

define float @redroc_exp2f(float %x) alwaysinline nounwind {
  %y = call float @llvm.exp2.f32(float %x)
  ret float %y
}

define float @redroc_logf(float %x) alwaysinline nounwind {
  %y = call float @llvm.log.f32(float %x)
  ret float %y
}

define float @redroc_log2f(float %x) alwaysinline nounwind {
  %y = call float @llvm.log2.f32(float %x)
  ret float %y
}

define float @redroc_log10f(float %x) alwaysinline nounwind {
  %y = call float @llvm.log10.f32(float %x)
  ret float %y
}

define float @redroc_widen(i32 %bits) alwaysinline nounwind {
  %short = trunc i32 %bits to i16
  %half = bitcast i16 %short to half
  %wide = fpext half %half to float
  ret float %wide
}

define i32 @redroc_narrow(float %wide) alwaysinline nounwind {
  %half = fptrunc float %wide to half
  %short = bitcast half %half to i16
  %bits = zext i16 %short to i32
  ret i32 %bits
}

; `core` compares slices with this.
define i32 @memcmp(ptr %a, ptr %b, i64 %len) nounwind "no-builtins" {
start:
  br label %next
next:
  %at = phi i64 [ 0, %start ], [ %after, %compare ]
  %done = icmp eq i64 %at, %len
  br i1 %done, label %end, label %compare
compare:
  %a.place = getelementptr inbounds i8, ptr %a, i64 %at
  %b.place = getelementptr inbounds i8, ptr %b, i64 %at
  %a.byte = load i8, ptr %a.place
  %b.byte = load i8, ptr %b.place
  %order = call i32 @llvm.ucmp.i32.i8(i8 %a.byte, i8 %b.byte)
  %after = add nuw i64 %at, 1
  %same = icmp eq i32 %order, 0
  br i1 %same, label %next, label %end
end:
  %result = phi i32 [ 0, %next ], [ %order, %compare ]
  ret i32 %result
}
