//! How many threads stay on a multiprocessor, in a grid whose blocks take trip after trip.
//!
//! More threads hide more latency, but each then has fewer registers.

use super::layout::{WARP, Wish};

const MOST_THREADS: u64 = 1024;
const MAX_BLOCKS: u64 = 16;
/// It has few totals to combine, so each thread waits for one.
const USUAL_BLOCK: u64 = 512;
const SMALL_BLOCK: u64 = 256;
/// With more `scratch` in shared memory than this for each thread, a warp needs many registers too.
const LITTLE_SCRATCH: u64 = 80;

/// What the loops of a kernel ask of the blocks that stay.
#[derive(Clone, Copy)]
pub struct Residents {
    pub block: u64,
    threads: u64,
}

impl Residents {
    pub const USUAL: Self = Self {
        block: USUAL_BLOCK,
        threads: MOST_THREADS,
    };

    /// A block's batch of a scan is a chain of waits, which only other blocks can fill.
    pub const FOR_SCAN: Self = Self {
        block: SMALL_BLOCK,
        threads: MOST_THREADS,
    };

    /// For blocks that wait for one another, and so cannot take more registers than their share.
    /// What a team puts into so many bytes of shared memory passes through its registers.
    pub fn with_scratch(self, wish: &Wish, bytes: u64) -> Self {
        let (block, threads) = match wish.threads {
            _ if bytes == 0 => return self,
            ..=WARP if bytes <= LITTLE_SCRATCH * wish.threads => return self,
            ..=WARP => (SMALL_BLOCK, 3 * SMALL_BLOCK),
            _ => (self.block, USUAL_BLOCK),
        };
        Self {
            block,
            threads: threads.min(self.threads),
        }
    }

    /// The blocks of this size on each multiprocessor, whose shared memory has room for so many.
    pub fn blocks(self, wishes: &[Wish], block: u64, by_memory: u64) -> u32 {
        let asked = wishes.iter().filter_map(Wish::resident_threads);
        let threads = asked.fold(self.threads, u64::min);
        let by_threads = threads / block.next_multiple_of(WARP);
        by_threads.min(by_memory).clamp(1, MAX_BLOCKS) as u32
    }
}
