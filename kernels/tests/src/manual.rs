//! Builds the kernels that the docs of `redroc-device` show. A doctest has no build script, so it launches these
//! copies.

use redroc_device::prelude::*;

include!("../../redroc-device/src/examples/count_positive_below.rs.in");
include!("../../redroc-device/src/examples/count_zeros.rs.in");
include!("../../redroc-device/src/examples/largest_of_each_block.rs.in");
include!("../../redroc-device/src/examples/reverse.rs.in");
include!("../../redroc-device/src/examples/total.rs.in");
