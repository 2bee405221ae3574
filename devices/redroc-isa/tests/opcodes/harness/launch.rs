//! Runs a whole kernel for the opcode tests that need more than one wave: those of barriers, and of the registers that
//! waves start with.

use redroc_isa::{Code, Dispatch, KernelDescriptor, Runner};

use super::host::TestHost;
use super::rig::CODE_ADDRESS;
use super::{MEMORY_BYTES, SCRATCH_BYTES, Target, kernel};

/// A kernel and its grid. The kernel starts with the address of its output in `s[0:1]`.
pub struct Launch {
    pub code: Vec<u32>,
    /// The descriptor's `COMPUTE_PGM_RSRC2`, which asks for the registers that tell a wave where it is.
    pub wanted_registers: u32,
    /// Workgroups along each axis.
    pub workgroups: [u32; 3],
    /// Threads per workgroup along each axis.
    pub workgroup: [u32; 3],
    /// The size of the output, which starts as zeros.
    pub output_words: usize,
}

impl Launch {
    /// Returns the output, or describes the kernel's fault.
    pub fn run(&self, target: Target) -> Result<Vec<u32>, String> {
        let host = TestHost::new();
        let code = load_code(target, &self.code);
        let mut descriptor = kernel::descriptor(target, target.default_mode());
        descriptor[52..56].copy_from_slice(&self.wanted_registers.to_le_bytes());

        let dispatch = Dispatch {
            grid: std::array::from_fn(|axis| self.workgroups[axis] * self.workgroup[axis]),
            workgroup: self.workgroup,
            ..one_wave(target, &code, KernelDescriptor::new(CODE_ADDRESS, &descriptor), &host)
        };
        let outcome = Runner::default().run(&dispatch, &host, 0..dispatch.workgroups());
        outcome.map_err(|fault| format!("{} at {:?}", fault.cause, fault.instruction))?;

        let mut output = vec![0; self.output_words];
        host.read(&mut output);
        Ok(output)
    }
}

/// Puts machine code at [`CODE_ADDRESS`].
pub(super) fn load_code(target: Target, words: &[u32]) -> Code {
    Code::new(target.isa, CODE_ADDRESS, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>())
}

/// A dispatch of one full wave, whose arguments are the host's memory.
pub(super) fn one_wave<'a>(target: Target, code: &'a Code, kernel: KernelDescriptor, host: &TestHost) -> Dispatch<'a> {
    let threads = [target.lanes as u32, 1, 1];
    Dispatch {
        code,
        kernel,
        grid: threads,
        workgroup: threads,
        shared_bytes: MEMORY_BYTES as u32,
        scratch_bytes: SCRATCH_BYTES as u32,
        arguments: host.address(),
        packet: 0,
        queue: 0,
        id: 0,
        check: false,
        measure: None,
        scatter_seed: None,
    }
}
