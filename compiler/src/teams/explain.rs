//! What `--emit masks` says of each loop and collective of a team.

use super::{
    holding::Held,
    layout::{Shape, WARP},
    nest::Nest,
    rounds::Rounds,
    survey::Leaf,
    team::Team,
};
use crate::{
    ir::{CollectiveOp, Site},
    masks::Explanation,
};

fn who(team: &Team) -> String {
    let block = team.block;
    match team.layout.shape {
        Shape::Tile(1) => "one thread".to_owned(),
        Shape::Tile(WARP) => "a warp".to_owned(),
        Shape::Tile(lanes) => format!("a tile of {lanes} lanes"),
        Shape::Block => format!("a block of {block} threads"),
        Shape::Cluster(blocks) => format!("a cluster of {blocks} blocks of {block} threads"),
        Shape::Grid => format!("the grid, in blocks of {block} threads"),
    }
}

pub fn split(nest: &Nest, team: &Team) -> Explanation {
    let claim = format!("`{}` gives each trip to {}", nest.mark.kind, who(team));
    let how = "a trip holds a loop or a collective of its team".to_owned();
    Explanation::of_team(nest.site, claim, how, Vec::new())
}

pub fn collective(op: &CollectiveOp, site: Site, team: &Team) -> Explanation {
    let claim = format!("`{}` acts on {}", op.collective, who(team));
    let how = match team.layout.shape {
        Shape::Tile(1) => "it needs no code",
        Shape::Tile(_) => "a warp collective",
        Shape::Block => "a block collective",
        Shape::Cluster(_) => "the blocks write to one another's shared memory",
        Shape::Grid => "the blocks wait for one another, so the launch is cooperative",
    };
    Explanation::of_team(site, claim, how.to_owned(), Vec::new())
}

pub fn leaf(nest: &Nest, leaf: &Leaf, rounds: &Rounds) -> Explanation {
    let stretch = rounds.stretch;
    let claim = format!(
        "`{}` deals its trips to {}",
        nest.mark.kind,
        who(rounds.team)
    );
    let mut how = match stretch.width {
        1 => "a thread takes one trip in each round".to_owned(),
        width => format!("a thread takes {width} neighbouring trips in each round"),
    };
    how += &match (stretch.batch, stretch.is_one_batch) {
        (1, true) => ", and there is one".to_owned(),
        (batch, true) => format!(", and there are up to {batch}"),
        (1, false) => String::new(),
        (batch, false) => format!(", and starts the loads of {batch} rounds together"),
    };

    let mut remarks = Vec::new();
    for (position, stream) in leaf.accesses.streams.iter().enumerate() {
        let form = &rounds.forms[position];
        let verb = match stream.is_store {
            true if stream.is_addition => "adds",
            true => "stores",
            false => "loads",
        };
        let mut remark = match (form.width, stretch.width) {
            (Some(bytes), _) if form.excess.is_some() => {
                format!("{verb} {bytes} bytes at once, and shifts them into step with the row")
            }
            (Some(bytes), _) => format!("{verb} {bytes} bytes at once"),
            (None, 1) => format!(
                "{verb} one element at a time: {}",
                why_single(leaf, rounds.team)
            ),
            (None, _) => format!("{verb} one element at a time: it is not known to be aligned"),
        };
        match rounds.held.get(&position) {
            Some(Held::Registers(_)) if stream.is_store || rounds.leading.contains(&position) => {
                remark += ", and keeps them in registers";
            }
            Some(Held::Registers(_)) => remark = "is in registers".to_owned(),
            Some(Held::Shared(_)) => remark += ", through a copy in shared memory",
            Some(&Held::InBatch(source)) if source != position && !stream.is_store => {
                remark = "is in registers".to_owned();
            }
            Some(Held::InBatch(_)) | None => {}
        }
        remarks.push((stream.site.span, remark));
    }
    for stray in &leaf.accesses.strays {
        let remark = stray
            .reason
            .map(|reason| format!("one element at a time: {reason}"));
        remarks.extend(remark.map(|remark| (stray.site.span, remark)));
    }
    Explanation::of_team(nest.site, claim, how, remarks)
}

/// Why a thread takes no neighbouring trips.
fn why_single(leaf: &Leaf, team: &Team) -> &'static str {
    let usual = match team.layout.shape {
        Shape::Grid if !leaf.has_several_axes => "the team's accesses are not known to be aligned",
        _ => "the team's lengths are not known to be multiples of a chunk that can be aligned",
    };
    leaf.against_chunks.unwrap_or(usual)
}
