//! How many channels each group loses, and which.

use std::collections::BTreeMap;

use regraft_graph::Log;

use super::RULE;
use super::shares::ShareRules;
use super::surgery::Removal;
use super::trace::{Change, Channel, ChannelEdit, FIXED, Trace, UnionFind};
use crate::{Layer, Pruning, Result};

/// From this width on, widths stay multiples of [`MULTIPLE`], which vector code needs to be fast.
const WIDE: usize = 32;
const MULTIPLE: usize = 8;

/// Keeps a share of a width that is a whole number, such as 0.29 of 100, from rounding down to one less.
const SLACK: f64 = 1e-9;

/// The channels of layers that are tied together.
#[derive(Default)]
struct Group<'t> {
    layers: Vec<&'t Layer<'t>>,
    /// Its channels, in runs that lie in the same parts of grouped layers and splits.
    runs: BTreeMap<Vec<usize>, Vec<Channel>>,
    pin: Option<&'t str>,
}

pub(super) fn choose<'t>(trace: &'t Trace<'t>, pruning: &Pruning, scores: &[f64]) -> Result<Removal<'t>> {
    let shares = ShareRules::new(pruning, trace.graph)?;
    let (mut kept, mut log) = (vec![true; trace.count()], Log::default());
    let groups = groups(trace);
    for group in &groups {
        let share = group.pin.map_or_else(|| shares.of(&group.layers), |reason| Err(reason.to_owned()));
        let sizes: Vec<_> = group.runs.values().map(Vec::len).collect();
        let counts = counts_to_keep(&sizes, *share.as_ref().unwrap_or(&0.0));
        for (run, &count) in group.runs.values().zip(&counts) {
            let mut run = run.clone();
            run.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            run[count..].iter().for_each(|&channel| kept[channel] = false);
        }
        match share {
            Err(reason) => log.skip(RULE, group.layers[0].node.label(), reason),
            Ok(share) if share > 0.0 && counts == sizes => {
                log.skip(RULE, group.layers[0].node.label(), "it has too few channels for that share");
            }
            Ok(_) => {}
        }
    }

    // Several groups may feed one grouped layer. If they leave it lopsided, they get their channels back.
    while let Some(change) = trace.changes.iter().find(|change| is_lopsided(change, |c| kept[trace.root(c)]))
    {
        let roots: Vec<_> = change.channels.iter().map(|&channel| trace.root(channel)).collect();
        let feeds = |group: &&Group| group.channels().any(|c| !kept[c] && roots.contains(&c));
        for group in groups.iter().filter(feeds).collect::<Vec<_>>() {
            group.channels().for_each(|channel| kept[channel] = true);
            let reason = format!("the groups of `{}` would differ in size", change.node.label());
            log.skip(RULE, group.layers[0].node.label(), reason);
        }
    }
    log.fired(RULE, groups.iter().filter(|group| group.channels().any(|channel| !kept[channel])).count());
    Ok(Removal { trace, kept: (0..trace.count()).map(|channel| kept[trace.root(channel)]).collect(), log })
}

impl Group<'_> {
    fn channels(&self) -> impl Iterator<Item = Channel> {
        self.runs.values().flatten().copied()
    }
}

fn groups<'t>(trace: &'t Trace<'t>) -> Vec<Group<'t>> {
    let mut ties = UnionFind::new(trace.count());
    for (_, channels) in &trace.makers {
        channels.iter().for_each(|&channel| ties.tie(trace.root(channels[0]), trace.root(channel)));
    }
    let key = |channel| ties.root(trace.root(channel));
    let mut parts_of = vec![Vec::new(); trace.count()];
    for (index, part) in trace.parts.iter().enumerate() {
        part.iter().for_each(|&channel| parts_of[trace.root(channel)].push(index));
    }

    let mut groups = BTreeMap::<_, Group>::new();
    for (layer, channels) in &trace.makers {
        let group = groups.entry(key(channels[0])).or_default();
        group.layers.push(layer);
        for &channel in channels.iter().filter(|&&channel| trace.root(channel) == channel) {
            group.runs.entry(std::mem::take(&mut parts_of[channel])).or_default().push(channel);
        }
    }
    for (channels, reason) in &trace.pins {
        for &channel in channels.iter().filter(|&&channel| channel != FIXED) {
            groups.entry(key(channel)).or_default().pin.get_or_insert(reason);
        }
    }
    groups.into_values().collect()
}

/// How many channels stay in each run. Rounding never removes more than the share.
fn counts_to_keep(sizes: &[usize], share: f64) -> Vec<usize> {
    let with_extra = |extra: usize| {
        let count = |&size: &usize| {
            let count = (size - (share * size as f64 + SLACK) as usize).max(1) + extra;
            size.min(if size >= WIDE { count.next_multiple_of(MULTIPLE) } else { count })
        };
        sizes.iter().map(count).collect::<Vec<_>>()
    };
    let is_round = |counts: &Vec<usize>| counts.iter().sum::<usize>().is_multiple_of(MULTIPLE);
    let rounded = (0..WIDE).map(with_extra).find(is_round).filter(|_| sizes.iter().sum::<usize>() >= WIDE);
    rounded.unwrap_or_else(|| with_extra(0))
}

fn is_lopsided(change: &Change, kept: impl Fn(Channel) -> bool) -> bool {
    let groups = match change.edit {
        ChannelEdit::Parameter { slot: 1, .. } => {
            Layer::of(change.node).ok().filter(|layer| !layer.is_depthwise())
        }
        _ => None,
    };
    groups.is_some_and(|layer| {
        let parts = change.channels.chunks(change.channels.len() / layer.groups);
        let counts: Vec<_> =
            parts.map(|part| part.iter().filter(|&&channel| kept(channel)).count()).collect();
        counts.iter().any(|&count| count != counts[0])
    })
}
