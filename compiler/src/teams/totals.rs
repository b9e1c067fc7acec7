//! The running total of a `reduce` or a `scan`.
//!
//! In a `reduce`, each thread has a total of its own trips, and the team combines those at the end.
//! In a `scan`, the whole team has the total of the batches so far. The blocks of a grid do not wait
//! for the end of each batch: one needs only the totals of the blocks whose chunks lie between its
//! own last ones and its present ones.

use super::{
    layout::WARP,
    monoid::{Among, Monoid},
    team::Team,
};
use crate::{
    builtins::LangItem,
    expand::{Expanded, Expander},
    ir::{Local, Operand, Value},
    types::Type,
};

pub struct Total {
    pub monoid: Monoid,
    pub is_scan: bool,
    /// Whether a scan over the grid may hand out a batch's prefixes after it has begun the next.
    pub may_lag: bool,
    /// What a scan takes for a chunk past its last.
    pub padding: Value,
    variables: Vec<Local>,
    /// For a scan over several blocks, whether they have exchanged a batch's totals.
    has_started: Local,
}

/// The totals of one batch of a scan, as far as one block can tell them.
pub struct InBlock {
    /// From the start of the warp's run up to this thread's chunk in each round.
    pub before_chunks: Vec<Value>,
    /// From the start of the block's runs up to that of the warp.
    pub before_warp: Value,
    /// Of the whole block.
    pub own: Value,
}

impl Total {
    pub fn new(monoid: Monoid, is_scan: bool, expander: &mut Expander) -> Self {
        Self {
            variables: expander.code.variables(&monoid.neutral),
            has_started: expander.code.variable(Operand::FALSE),
            padding: monoid.neutral.clone(),
            monoid,
            is_scan,
            may_lag: false,
        }
    }

    /// Puts a value after the total.
    pub fn add(&self, value: &[Operand], expander: &mut Expander) -> Expanded<()> {
        let before = expander.code.snapshots(&self.variables);
        let after = self.monoid.combine(&before, value, expander)?;
        expander.code.assign_all(&self.variables, &after);
        Ok(())
    }

    /// Takes the total of this thread's chunk in each round of a batch, and gives for each the total
    /// of all trips before that chunk. Several rounds must be in runs.
    pub fn scan(
        &self,
        team: &Team,
        chunks: Vec<Value>,
        expander: &mut Expander,
    ) -> Expanded<Vec<Value>> {
        let earlier = expander.code.snapshots(&self.variables);
        if team.among() != Among::Block {
            let (prefixes, total) = self.scan_runs(team, chunks, earlier, expander)?;
            expander.code.assign_all(&self.variables, &total);
            return Ok(prefixes);
        }
        if let [only] = &chunks[..]
            && !team.block.is_multiple_of(WARP)
        {
            return Ok(vec![self.scan_threads(team, only.clone(), expander)?]);
        }

        let in_block = self.scan_in_block(team, chunks, expander)?;
        let before_warp =
            self.after_lower_blocks(team, &in_block.before_warp, &in_block.own, expander)?;
        let prefixes = in_block.before_chunks.iter();
        prefixes
            .map(|it| self.monoid.combine(&before_warp, it, expander))
            .collect()
    }

    /// The block must have whole warps.
    pub fn scan_in_block(
        &self,
        team: &Team,
        chunks: Vec<Value>,
        expander: &mut Expander,
    ) -> Expanded<InBlock> {
        let neutral = self.monoid.neutral.clone();
        let (before_chunks, warp_total) = self.scan_runs(team, chunks, neutral, expander)?;
        let (before_warp, own) = self.scan_warps(team, &warp_total, expander)?;
        Ok(InBlock {
            before_chunks,
            before_warp,
            own,
        })
    }

    /// Scans the rounds within a warp or a tile, from `total` on. Also gives the total at their end.
    fn scan_runs(
        &self,
        team: &Team,
        chunks: Vec<Value>,
        mut total: Value,
        expander: &mut Expander,
    ) -> Expanded<(Vec<Value>, Value)> {
        let run = match team.among() {
            Among::Block => Among::Tile(WARP),
            tile => tile,
        };
        let mut prefixes = Vec::new();
        for chunk in chunks {
            let (prefix, of_round) = match team.is_one_thread() {
                true => (total.clone(), chunk),
                false => self
                    .monoid
                    .scan_exclusive(run, chunk, total.clone(), expander)?,
            };
            prefixes.push(prefix);
            total = self.monoid.combine(&total, &of_round, expander)?;
        }
        Ok((prefixes, total))
    }

    /// The totals of the block's lower warps, and of all its warps.
    fn scan_warps(
        &self,
        team: &Team,
        own: &[Operand],
        expander: &mut Expander,
    ) -> Expanded<(Value, Value)> {
        let Monoid {
            ty,
            operator,
            neutral,
            ..
        } = &self.monoid;
        let warps = team.block / WARP;
        let generics = [
            ty.clone(),
            Type::Const(warps),
            Type::Const(warps.next_power_of_two()),
        ];
        let mut below = expander.call(
            LangItem::ScanWarps,
            &generics,
            Some(*operator),
            &[own, neutral],
        )?;
        let all = below.split_off(neutral.len());
        Ok((below, all))
    }

    /// What lies before a thread's one value, in a team of blocks whose last warp is not whole.
    fn scan_threads(&self, team: &Team, value: Value, expander: &mut Expander) -> Expanded {
        let neutral = self.monoid.neutral.clone();
        let (in_block, own) = self
            .monoid
            .scan_exclusive(Among::Block, value, neutral, expander)?;
        self.after_lower_blocks(team, &in_block, &own, expander)
    }

    /// Puts all that comes earlier before a prefix within the block, whose own total is `own`.
    fn after_lower_blocks(
        &self,
        team: &Team,
        in_block: &[Operand],
        own: &[Operand],
        expander: &mut Expander,
    ) -> Expanded {
        if team.has_several_blocks() {
            self.post(team, own, expander)?;
        }
        let before_block = self.before_block(team, own, Operand::u32(0), expander)?;
        self.monoid.combine(&before_block, in_block, expander)
    }

    /// Tells the team's other blocks the total of this one's batch.
    pub fn post(&self, team: &Team, own: &[Operand], expander: &mut Expander) -> Expanded<()> {
        let ty = &self.monoid.ty;
        let generics = [ty.clone(), Type::Const(ty.word_count())];
        expander.call(LangItem::Post, &generics, None, &[own, &team.blocks])?;
        Ok(())
    }

    /// The total of all trips before a batch of the block. Since it has posted that batch's `own`
    /// total, it has posted so many more.
    pub fn before_block(
        &self,
        team: &Team,
        own: &[Operand],
        turns_ago: Operand,
        expander: &mut Expander,
    ) -> Expanded {
        if team.has_several_blocks() {
            let has_started = [expander.code.snapshot(self.has_started)];
            let between = team.exchange(
                LangItem::ScanBlocks,
                &self.monoid,
                &[&[turns_ago], &has_started],
                expander,
            )?;
            expander.code.assign(self.has_started, Operand::TRUE);
            self.add(&between, expander)?;
        }
        let before_block = expander.code.snapshots(&self.variables);
        self.add(own, expander)?;
        Ok(before_block)
    }

    /// Must follow the loop's last batch, before any other exchange. It may do so more than once.
    pub fn end(&self, team: &Team, expander: &mut Expander) -> Expanded<()> {
        if !self.is_scan || !team.has_several_blocks() {
            return Ok(());
        }
        let has_started = [expander.code.snapshot(self.has_started)];
        let later = team.exchange(
            LangItem::EndScanBlocks,
            &self.monoid,
            &[&has_started],
            expander,
        )?;
        expander.code.assign(self.has_started, Operand::FALSE);
        self.add(&later, expander)
    }

    /// The total of all trips, with the same bits in every thread.
    pub fn of_team(&self, team: &Team, expander: &mut Expander) -> Expanded {
        let own = expander.code.snapshots(&self.variables);
        if !self.is_scan {
            team.reduce(&self.monoid, own, expander)
        } else if team.has_several_blocks() && !self.monoid.is_exact() {
            // Each block has grouped the batches in a way of its own.
            team.broadcast(&self.monoid.ty, own, expander)
        } else {
            Ok(own)
        }
    }
}
