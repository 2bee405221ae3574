//! This is part of the tests of GPU kernels that are written in Rust. This file has the kernels in redroc-device's
//! docs. A doctest has no build script, so it launches these.

use redroc_device::prelude::*;

include!("../../redroc-device/src/examples/count_positive_below.rs.in");
include!("../../redroc-device/src/examples/count_zeros.rs.in");
include!("../../redroc-device/src/examples/largest_of_each_block.rs.in");
include!("../../redroc-device/src/examples/reverse.rs.in");
include!("../../redroc-device/src/examples/total.rs.in");
