//! What the arrays of one stream share.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use redroc::Result;
use redroc::blas::RocBlas;
use redroc::hip::HipStream;

/// It lasts as long as any of those arrays does.
pub(crate) struct Home {
    pub stream: Arc<HipStream>,
    blas: OnceLock<RocBlas>,
}

impl Home {
    pub fn of(stream: &Arc<HipStream>) -> Arc<Self> {
        // By the stream's address, which no other stream can take while its home lasts.
        static HOMES: Mutex<Vec<(usize, Weak<Home>)>> = Mutex::new(Vec::new());
        let mut homes = HOMES.lock();
        let address = Arc::as_ptr(stream).addr();
        homes.retain(|(_, home)| home.strong_count() > 0);
        homes.iter().filter(|(own, _)| *own == address).find_map(|(_, home)| home.upgrade()).unwrap_or_else(|| {
            let home = Arc::new(Self { stream: stream.clone(), blas: OnceLock::new() });
            homes.push((address, Arc::downgrade(&home)));
            home
        })
    }

    /// rocBLAS is loaded by the first matrix product.
    pub fn blas(&self) -> Result<&RocBlas> {
        match self.blas.get() {
            Some(blas) => Ok(blas),
            None => RocBlas::new(self.stream.clone()).map(|blas| self.blas.get_or_init(|| blas)),
        }
    }
}
