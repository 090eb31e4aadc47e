//! Topological order, without recursion.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Orders nodes so that each comes after those that it `needs`, and otherwise by number. If there is
/// no such order it gives a cycle, in which each node needs the next and the last needs the first.
pub(crate) fn order(needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
    let mut needed_by = vec![Vec::new(); needs.len()];
    for (node, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|&need| needed_by[need].push(node));
    }
    let mut ready: BinaryHeap<_> = (0..needs.len()).filter(|&node| unmet[node] == 0).map(Reverse).collect();
    let mut ordered = Vec::with_capacity(needs.len());
    while let Some(Reverse(node)) = ready.pop() {
        ordered.push(node);
        for &later in &needed_by[node] {
            unmet[later] -= 1;
            if unmet[later] == 0 {
                ready.push(Reverse(later));
            }
        }
    }

    // Every node left over needs another that is left over, so a walk among them must loop.
    let mut next = (0..needs.len()).find(|&node| unmet[node] > 0);
    let mut walk = Vec::new();
    let mut position_in_walk = vec![None; needs.len()];
    while let Some(node) = next {
        if let Some(start) = position_in_walk[node].replace(walk.len()) {
            return Err(walk.split_off(start));
        }
        walk.push(node);
        next = needs[node].iter().copied().find(|&need| unmet[need] > 0);
    }
    Ok(ordered)
}
