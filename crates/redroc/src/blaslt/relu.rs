//! ReLU as a separate pass over the result `d` of a matrix product.
//!
//! hipBLASLt can fuse ReLU into the product's kernel, but that ReLU turns a NaN into zero. So `matmul` runs the product
//! with no activation, and then the kernel in `relu.hip`, which keeps NaNs. Rounding keeps a number's sign, so it makes
//! no difference that this pass comes after the rounding to the type of `d`.

use super::{Element, HipBlasLt};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{HipFunction, HipViewMut, LaunchConfig};
use crate::matrix::Layout;

const FILE: KernelFile = KernelFile { name: "relu.hip", text: include_str!("relu.hip") };
/// The size of the kernel's workgroups.
const THREADS: u32 = 256;
/// The most workgroups for one matrix. In a larger matrix, each thread takes several elements, so any limit would be
/// correct.
const MAX_WORKGROUPS: u32 = 4096;

impl HipBlasLt {
    /// The kernel for the type `D`, compiled on first use, or `None` if hipRTC is not installed.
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

        // A problem's sizes and strides fit 31 bits.
        let rows = layout.rows as u32;
        let cols = layout.cols as u32;
        let ld = layout.ld as u32;
        let stride = layout.stride as u32;

        let workgroups = (rows * cols).div_ceil(THREADS).min(MAX_WORKGROUPS);
        let config = LaunchConfig {
            grid_dim: (workgroups, layout.batch as u32, 1),
            block_dim: (THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.stream.launch_builder(kernel);
        launch.arg(&mut d).arg(&rows).arg(&cols).arg(&ld).arg(&stride);
        // SAFETY: the layout is column-major and lies within `d`, and offsets within one matrix fit 31 bits.
        unsafe { launch.launch(config) }
    }

    /// Downloads the whole buffer, applies ReLU to the elements of the column-major `layout`, and uploads it again.
    #[cold]
    fn relu_on_host<D: Element>(&self, mut d: HipViewMut<D>, layout: Layout) -> Result<()> {
        let mut elements = self.stream.clone_dtoh(&d)?;
        for matrix in 0..layout.batch {
            for col in 0..layout.cols {
                let start = matrix * layout.stride + col * layout.ld;
                for element in &mut elements[start..start + layout.rows] {
                    if element.__is_negative() {
                        *element = D::zeroed();
                    }
                }
            }
        }
        self.stream.memcpy_htod(&elements, &mut d)
    }
}
