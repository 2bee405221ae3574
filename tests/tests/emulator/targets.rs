//! Each emulated GPU shows HIP what the real one does, and runs the code that is compiled for it.

use redroc::hip::{HipContext, LaunchConfig};
use redroc::rtc::Compiler;
use redroc::{Arch, ErrorKind};

use crate::emulated;

/// Each processor, its lanes, the multiprocessors that HIP counts, whether it is integrated, and its generic target.
/// On RDNA a multiprocessor is two compute units.
const GPUS: [(&str, u32, u32, bool, Option<&str>); 18] = [
    ("gfx1010", 32, 20, false, Some("gfx10-1-generic")),
    ("gfx1030", 32, 40, false, Some("gfx10-3-generic")),
    ("gfx1031", 32, 20, false, Some("gfx10-3-generic")),
    ("gfx1032", 32, 16, false, Some("gfx10-3-generic")),
    ("gfx1033", 32, 4, true, Some("gfx10-3-generic")),
    ("gfx1034", 32, 8, false, Some("gfx10-3-generic")),
    ("gfx1035", 32, 6, true, Some("gfx10-3-generic")),
    ("gfx1036", 32, 1, true, Some("gfx10-3-generic")),
    ("gfx1100", 32, 48, false, Some("gfx11-generic")),
    ("gfx1101", 32, 30, false, Some("gfx11-generic")),
    ("gfx1102", 32, 16, false, Some("gfx11-generic")),
    ("gfx1103", 32, 6, true, Some("gfx11-generic")),
    ("gfx1150", 32, 8, true, Some("gfx11-generic")),
    ("gfx1151", 32, 20, true, Some("gfx11-generic")),
    ("gfx1200", 32, 16, false, Some("gfx12-generic")),
    ("gfx1201", 32, 32, false, Some("gfx12-generic")),
    ("gfx90a", 64, 104, false, None),
    ("gfx942", 64, 304, false, Some("gfx9-4-generic")),
];

/// Each thread writes its six coordinates as decimal digits, by way of the last words of 64 KiB of shared memory.
/// It needs no device library, since Debian's compiler has none for some generic targets.
const COORDINATES: &str = r#"
extern "C" __global__ void coordinates(unsigned* out) {
    __shared__ unsigned words[16384];
    dim3 item(__builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(), __builtin_amdgcn_workitem_id_z());
    dim3 group(__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(), __builtin_amdgcn_workgroup_id_z());
    unsigned thread = item.x + 5 * (item.y + 4 * item.z);
    unsigned workgroup = group.x + 2 * (group.y + 3 * group.z);
    words[16383 - thread] = item.x + 10 * item.y + 100 * item.z;
    __syncthreads();
    unsigned position = group.x + 10 * group.y + 100 * group.z;
    out[60 * workgroup + 59 - thread] = 1000 * position + words[16383 - (59 - thread)];
}"#;

/// The cells of a box as decimal digits, z first, in the order that counts along x first.
fn digits([width, height, depth]: [u32; 3]) -> impl Iterator<Item = u32> {
    (0..width * height * depth).map(move |cell| cell % width + cell / width % height * 10 + cell / width / height * 100)
}

fn assert_runs_code_for(arch: &str) {
    let context = HipContext::new(0).unwrap();
    let stream = context.default_stream();
    let code = Compiler::new().option("-nogpulib").arch(arch.parse::<Arch>().unwrap()).compile(COORDINATES).unwrap();
    let function = context.load_module(&code).unwrap().load_function("coordinates").unwrap();
    let mut out = stream.alloc_zeros::<u32>(24 * 60).unwrap();
    let config = LaunchConfig { grid_dim: (2, 3, 4), block_dim: (5, 4, 3), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&function).arg(&mut out).launch(config).unwrap() };

    let in_workgroup = |position: u32| digits([5, 4, 3]).map(move |thread| 1000 * position + thread);
    assert_eq!(stream.clone_dtoh(&out).unwrap(), Vec::from_iter(digits([2, 3, 4]).flat_map(in_workgroup)), "{arch}");
}

#[test]
fn hip_sees_each_gpu_as_it_is() {
    let processors = GPUS.map(|(processor, ..)| processor);
    assert!(redroc_targets::TARGETS.iter().map(|target| target.processor).eq(processors));

    emulated(&processors.join(","), "only").run(|| {
        for (ordinal, (processor, lanes, multiprocessors, is_integrated, _)) in GPUS.into_iter().enumerate() {
            let context = HipContext::new(ordinal).unwrap();
            let found = context.properties();
            assert_eq!(
                (found.arch.processor(), found.warp_size, found.multiprocessors, found.integrated),
                (processor, lanes, multiprocessors, is_integrated)
            );
            assert_eq!((found.shared_memory_per_block, found.total_memory), (64 << 10, 16 << 30), "{processor}");
        }
    });
}

#[test]
#[ignore = "compiles HIP's own kernels for 18 GPUs"]
fn each_gpu_runs_its_own_code_and_that_of_its_generic_target() {
    for (processor, .., generic) in GPUS {
        emulated(processor, processor)
            .run(|| [Some(processor), generic].into_iter().flatten().for_each(assert_runs_code_for));
    }
}

#[test]
fn a_gpu_has_the_memory_that_it_is_given() {
    const MIB: usize = 1 << 20;
    emulated("gfx1100", "only").env("REDROC_EMU_MEMORY", (1024 * MIB).to_string()).run(|| {
        let context = HipContext::new(0).unwrap();
        let stream = context.default_stream();
        assert_eq!(context.properties().total_memory, 1024 * MIB);

        // The sizes leave room for the memory that HIP takes for itself.
        let first = stream.alloc_zeros::<u8>(600 * MIB).unwrap();
        assert_eq!(stream.alloc_zeros::<u8>(600 * MIB).unwrap_err().kind(), ErrorKind::OutOfMemory);
        drop(first);
        assert_eq!(stream.alloc_zeros::<u8>(800 * MIB).unwrap().len(), 800 * MIB);
    });
}
