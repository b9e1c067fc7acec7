//! Picks the size of a team, and how its threads take the trips.
//!
//! The aim is enough bytes on their way to each multiprocessor, and a row that is read from memory
//! once. A short row fits the registers of a tile, a warp or a block. A longer one goes to shared
//! memory in parts small enough that several blocks share a multiprocessor, so that some load while
//! others compute. The parts are the blocks of a cluster.

use wr_abi::WARP_SIZE;

use super::{
    classes::Classes,
    survey::{Leaf, Survey},
};

pub const WARP: u64 = WARP_SIZE as u64;
pub const MAX_BLOCK: u64 = 1024;
/// A cluster's blocks each take a multiple of so many chunks, which keeps their accesses aligned.
pub const SEGMENT_STEP: u64 = 16;

/// What a thread loads of a row that it holds in registers, and the most trips that it takes of it.
const BYTES_PER_THREAD: u64 = 64;
const TRIPS_PER_THREAD: u64 = 32;
/// So short a row costs few shuffles even with twice the threads, and a small launch ends sooner.
const SHORT_ROW: u64 = 128;
/// The registers for a thread's part of the totals of columns.
const COLUMN_WORDS: u64 = 16;
/// The most statements of a leaf whose rounds are all written out.
const MAX_UNROLLED_SIZE: u64 = 4096;
/// A larger block would leave its multiprocessor idle while it waits.
const MAX_HOLDING_BLOCK: u64 = 512;
/// The same for a row of halves at odd places, which registers get two bytes at a time.
const MAX_HOLDING_BLOCK_FOR_HALVES: u64 = 64;
/// A tile's threads read at least so many neighbouring bytes in a round.
const MIN_RUN_BYTES: u64 = 64;
/// A block's part of a row in shared memory, and the part for each of its threads.
const STAGED_BYTES: u64 = 32 << 10;
const STAGED_BYTES_PER_THREAD: u64 = 128;
/// Up to here, one larger part costs less than the exchanges between two blocks.
const MAX_BYTES_WITHOUT_CLUSTER: u64 = 64 << 10;
/// Two blocks with so much fit on a multiprocessor.
const MAX_BYTES_OF_SEVERAL_ROWS: u64 = 100 << 10;
/// The threads and the trips of a block that holds nothing.
const STREAMING_BLOCK: u64 = 256;
const TRIPS_PER_STREAMING_BLOCK: u64 = 1 << 15;
/// The bytes on their way to a thread whose block soon ends, and to one that stays.
pub const BYTES_IN_FLIGHT: u64 = 32;
pub const BYTES_IN_FLIGHT_IF_RESIDENT: u64 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// So many lanes, from one to a whole warp.
    Tile(u64),
    Block,
    /// So many blocks.
    Cluster(u64),
    Grid,
}

/// The order in which threads take chunks.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Each round goes through the whole team. A batch has about so many bytes for each thread.
    Cyclic { bytes_in_flight: u64 },
    /// Each warp or tile takes a run of neighbouring chunks, in a batch of so many rounds. A scan
    /// then needs one exchange between the warps for the whole batch.
    Runs { batch: u64 },
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub shape: Shape,
    /// The trips of a chunk.
    pub width: u64,
    pub order: Order,
    /// A leaf with up to so many rounds is one batch, and can keep what it loads in registers.
    pub most_rounds: u64,
    /// The shared memory of each block for what a longer leaf loads.
    pub staged_bytes: u64,
    /// The same for `scratch` arrays.
    pub scratch_bytes: u64,
}

/// What the target and the rest of the kernel leave to a team.
#[derive(Clone, Copy)]
pub struct Room {
    /// The most blocks that it may have.
    pub max_cluster: u64,
    pub shared_bytes: u64,
}

/// The team that a loop's trips would like.
pub struct Wish<'a> {
    survey: &'a Survey,
    /// The most trips of its longest leaf whose length is known.
    longest: Option<u64>,
    width: u64,
    /// The trips that a thread can hold.
    per_thread: u64,
    pub threads: u64,
    pub cluster: u64,
    /// Whether it has `shared` arrays.
    pub shares_arrays: bool,
}

/// The widest chunk that no axis of a leaf's tuple ends within.
pub fn width_for_tuples(survey: &Survey, classes: &Classes) -> u64 {
    let tuples = survey.leaves.iter().filter(|leaf| leaf.has_several_axes);
    let narrowed = |width, leaf: &Leaf| classes.multiple(leaf.last_axis.as_ref(), width);
    tuples.fold(survey.widest_chunk(), narrowed)
}

/// The rounds of a batch that suits all leaves.
pub fn common_batch(survey: &Survey, width: u64, bytes_in_flight: u64) -> u64 {
    let batches = survey
        .leaves
        .iter()
        .map(|it| it.batch(width, bytes_in_flight));
    batches.min().unwrap_or(1)
}

impl<'a> Wish<'a> {
    pub fn new(survey: &'a Survey, classes: &Classes, room: Room) -> Self {
        let most_of = |leaf: &Leaf| Some(classes.span(leaf.trips.as_ref())?.most);
        let known = survey.leaves.iter().filter(|leaf| most_of(leaf).is_some());
        let longest = known.rev().max_by_key(|leaf| most_of(leaf));
        // Rows whose length is no multiple of a chunk would not start aligned.
        let width = classes.multiple(
            longest.and_then(|leaf| leaf.last_axis.as_ref()),
            width_for_tuples(survey, classes),
        );
        let mut wish = Self {
            survey,
            longest: longest.and_then(most_of),
            width,
            per_thread: Self::trips_per_thread(survey, width),
            threads: WARP,
            cluster: 1,
            shares_arrays: survey.shared_bytes > 0,
        };
        if let Some(trips) = wish.longest {
            wish.fit(trips, room);
        }
        if survey.leaves.iter().any(|leaf| most_of(leaf).is_none()) {
            wish.threads = wish.threads.max(WARP);
        }
        wish
    }

    /// The threads that a multiprocessor has registers for, if the team stays with totals of
    /// columns in them.
    pub fn resident_threads(&self) -> Option<u64> {
        let threads = if self.width == 1 { 512 } else { 768 };
        self.survey.pushes_columns().then_some(threads)
    }

    fn trips_per_thread(survey: &Survey, width: u64) -> u64 {
        let bytes = survey.reused_bytes().max(survey.loaded_bytes()).max(1);
        // Several rows that are loaded together, and soon dropped, leave more registers.
        let is_passing = survey.reused_bytes() == 0 && bytes > 4;
        let budget = BYTES_PER_THREAD << u32::from(is_passing);
        // Single trips take a register for each half.
        let column_words = COLUMN_WORDS >> u32::from(width == 1);
        let mut trips = TRIPS_PER_THREAD.min(budget / bytes);
        for leaf in &survey.leaves {
            let affordable = if leaf.is_long {
                1
            } else {
                MAX_UNROLLED_SIZE / leaf.size
            };
            let for_columns = column_words.checked_div(leaf.pushed_words);
            trips = trips.min(affordable).min(for_columns.unwrap_or(trips));
        }
        1 << trips.max(width).ilog2()
    }

    /// With more threads than these, a row is better off in shared memory.
    fn largest_holding_block(&self) -> u64 {
        let survey = self.survey;
        let has_odd_halves = self.width == 1 && survey.widest_chunk() >= 8;
        let can_peel = survey.reused_bytes() > 0 && !survey.has_scan && !survey.pushes_columns();
        match has_odd_halves && can_peel {
            true => MAX_HOLDING_BLOCK_FOR_HALVES,
            false => MAX_HOLDING_BLOCK,
        }
    }

    fn fit(&mut self, trips: u64, room: Room) {
        if trips <= SHORT_ROW {
            self.per_thread = self.per_thread.min(TRIPS_PER_THREAD / 2).max(self.width);
        }
        let threads_for = |each: u64| trips.div_ceil(each).min(2 * MAX_BLOCK).next_power_of_two();
        let for_whole_sectors =
            MIN_RUN_BYTES / (self.width * self.survey.loaded_bytes().clamp(2, 4));
        let fewest = threads_for(self.width).min(for_whole_sectors.next_power_of_two());
        self.threads = threads_for(self.per_thread).max(fewest);
        if self.threads <= self.largest_holding_block() {
            return;
        }
        // The totals of columns are slow anywhere but in registers.
        if self.survey.pushes_columns() {
            self.threads = MAX_BLOCK;
            return;
        }

        let needs_one_block = self.survey.has_scan || self.shares_arrays;
        let largest = if needs_one_block { 1 } else { room.max_cluster };
        let blocks_for = |all: u64, each: u64| all.div_ceil(each).min(largest).next_power_of_two();
        let bytes = trips.saturating_mul(self.survey.reused_bytes());
        if bytes == 0 {
            self.cluster = blocks_for(trips, TRIPS_PER_STREAMING_BLOCK);
            self.threads = STREAMING_BLOCK;
        } else {
            if bytes > MAX_BYTES_WITHOUT_CLUSTER {
                self.cluster = blocks_for(bytes, STAGED_BYTES);
            }
            // Only what still comes from far away needs many threads to wait for it.
            let waits_little = self.cluster > 1 && self.survey.holds_all_loads();
            let each = STAGED_BYTES_PER_THREAD << u32::from(waits_little);
            let threads = (bytes / self.cluster).div_ceil(each);
            self.threads = threads.clamp(2 * WARP, MAX_BLOCK).next_power_of_two();
        }
    }

    /// The shared memory for a block's part of its rows. If all of them would leave the block alone
    /// on its multiprocessor, it keeps the first few, and reads the others again through the cache.
    fn staged_bytes(&self, trips: u64) -> Option<u64> {
        let mut staged: u64 = 0;
        for track in self.survey.own_reused() {
            let with_track = staged.checked_add(trips.checked_mul(track.record)?)?;
            if staged > 0 && with_track > MAX_BYTES_OF_SEVERAL_ROWS {
                break;
            }
            staged = with_track;
        }
        Some(staged)
    }

    /// The layout for the team that the loop gets, in blocks of so many threads.
    pub fn layout(&self, shape: Shape, block: u64, room: Room) -> Layout {
        let (threads, blocks) = match shape {
            Shape::Tile(lanes) => (lanes, 1),
            Shape::Cluster(blocks) => (block, blocks),
            Shape::Block | Shape::Grid => (block, 1),
        };
        let chunks = self
            .longest
            .map(|trips| (trips / self.width).div_ceil(blocks));
        let rounds = chunks.map_or(u64::MAX, |chunks| chunks.div_ceil(threads).max(1));
        let most_rounds = match blocks {
            1 => (2 * self.per_thread / self.width).min(TRIPS_PER_THREAD),
            _ => 0,
        };
        let bytes_in_flight = BYTES_PER_THREAD;
        let order = if !self.survey.has_scan {
            Order::Cyclic { bytes_in_flight }
        } else if !matches!(shape, Shape::Tile(_)) && !block.is_multiple_of(WARP) {
            Order::Runs { batch: 1 }
        } else if rounds <= most_rounds {
            Order::Runs { batch: rounds }
        } else {
            let batch = common_batch(self.survey, self.width, bytes_in_flight);
            Order::Runs { batch }
        };

        let has_own_part = match shape {
            Shape::Block => true,
            Shape::Cluster(_) => !self.survey.has_scan,
            Shape::Tile(_) | Shape::Grid => false,
        };
        let staged_bytes = chunks
            .and_then(|chunks| chunks.checked_next_multiple_of(SEGMENT_STEP))
            .and_then(|chunks| self.staged_bytes(chunks.checked_mul(self.width)?))
            .filter(|&bytes| has_own_part && rounds > most_rounds && bytes <= room.shared_bytes);
        Layout {
            shape,
            width: self.width,
            order,
            most_rounds,
            staged_bytes: staged_bytes.unwrap_or(0),
            scratch_bytes: 0,
        }
    }
}
