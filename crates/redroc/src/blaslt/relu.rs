//! ReLU, as a pass of its own. That of hipBLASLt's kernels turns a NaN into zero.
//!
//! Rounding keeps a number's sign, so it makes no difference that this comes after the rounding to `d`'s type.

use super::{Element, HipBlasLt};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{HipFunction, HipViewMut, LaunchConfig};
use crate::matrix::Layout;

const FILE: KernelFile = KernelFile { name: "relu.hip", text: include_str!("relu.hip") };
const THREADS: u32 = 256;
/// The most workgroups for one matrix. Each thread then takes several elements.
const MOST_GROUPS: u32 = 4096;

impl HipBlasLt {
    /// The kernel for a type, or `None` if hipRTC is not installed.
    pub(super) fn relu_kernel<D: Element>(&self) -> Result<Option<HipFunction>> {
        self.own_kernels.get_if_compilable(self.stream.context(), FILE, D::__RELU_KERNEL)
    }

    /// Applies ReLU to `d`. Without a kernel, it waits and does so on the host.
    ///
    /// # Safety
    ///
    /// `kernel` must be for this type, and `layout` must be that of a [`Problem`](super::problem::Problem) for `d`.
    pub(super) unsafe fn relu<D: Element>(
        &self,
        kernel: Option<&HipFunction>,
        mut d: HipViewMut<D>,
        layout: Layout,
    ) -> Result<()> {
        let Some(kernel) = kernel else { return self.relu_on_host(d, layout) };
        let [run, runs, ld, stride] = [layout.rows, layout.cols, layout.ld, layout.stride].map(|size| size as u32);
        let groups = (run * runs).div_ceil(THREADS).min(MOST_GROUPS);
        let config = LaunchConfig {
            grid_dim: (groups, layout.batch as u32, 1),
            block_dim: (THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.stream.launch_builder(kernel);
        launch.arg(&mut d).arg(&run).arg(&runs).arg(&ld).arg(&stride);
        // SAFETY: the layout is column-major and lies within `d`, and offsets within one matrix fit 31 bits.
        unsafe { launch.launch(config) }
    }

    #[cold]
    fn relu_on_host<D: Element>(&self, mut d: HipViewMut<D>, layout: Layout) -> Result<()> {
        let mut elements = self.stream.clone_dtoh(&d)?;
        for (matrix, col) in (0..layout.batch).flat_map(|matrix| (0..layout.cols).map(move |col| (matrix, col))) {
            let column = &mut elements[matrix * layout.stride + col * layout.ld..][..layout.rows];
            column.iter_mut().filter(|element| element.__is_negative()).for_each(|element| *element = D::zeroed());
        }
        self.stream.memcpy_htod(&elements, &mut d)
    }
}
