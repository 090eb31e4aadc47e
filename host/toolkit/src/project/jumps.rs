//! Turns the forward jumps of Go's Wasm into plain branches.
//!
//! Go compiles a function to a loop around nested blocks, with a `br_table` on a local at their centre.
//! Every jump sets that local and goes round the loop, which costs an indirect branch and a check of
//! the time limit. Where the table would lead to the end of a block that is still open, the jump can
//! branch there itself. Only its depth changes, in place, so offsets in the module stay as they are.

use std::ops::Range;

use wasmparser::{FunctionBody, Operator, Parser, Payload, Result};

/// Makes the module's forward jumps direct. It then computes exactly what it did.
pub fn straighten(module: &mut [u8]) -> Result<()> {
    let mut edits = Vec::new();
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::CodeSectionEntry(body) = payload? {
            find_jumps(&body, &mut edits)?;
        }
    }
    for (place, depth) in edits {
        // LEB128 may be padded, and the new depth is the smaller.
        let last = place.len() - 1;
        for (index, byte) in module[place].iter_mut().enumerate() {
            *byte = (depth >> (7 * index)) as u8 & 0x7f | if index < last { 0x80 } else { 0 };
        }
    }
    Ok(())
}

/// A loop that starts with nothing but blocks and a `br_table` on a local.
struct Dispatch {
    local: u32,
    /// Levels count the constructs that are open, so the outermost is 1.
    loop_level: u32,
    /// The level of the block that each value of the local ends.
    targets: Vec<u32>,
    /// Its blocks deeper than this have ended.
    open_level: u32,
}

/// Lists where each depth to be changed lies, and its new value.
fn find_jumps(body: &FunctionBody<'_>, edits: &mut Vec<(Range<usize>, u32)>) -> Result<()> {
    let mut reader = body.get_operators_reader()?;
    let (mut level, mut bare_loop, mut dispatch) = (0u32, None, None::<Dispatch>);
    let mut previous = [Operator::Nop, Operator::Nop];
    while !reader.eof() {
        let (operator, start) = reader.read_with_offset()?;
        match (&previous, &operator) {
            (_, Operator::Loop { .. } | Operator::Block { .. } | Operator::If { .. }) => level += 1,
            (_, Operator::End) => {
                level = level.saturating_sub(1);
                dispatch.iter_mut().for_each(|dispatch| dispatch.open_level = dispatch.open_level.min(level));
            }
            ([Operator::Block { .. }, Operator::LocalGet { local_index }], Operator::BrTable { targets }) => {
                let targets = targets.targets().map(|depth| Ok(level.saturating_sub(depth?))).collect::<Result<_>>()?;
                dispatch = bare_loop.map(|loop_level| Dispatch {
                    local: *local_index,
                    loop_level,
                    targets,
                    open_level: level,
                });
            }
            ([Operator::I32Const { value }, Operator::LocalSet { local_index }], Operator::Br { relative_depth }) => {
                if let Some(Dispatch { local, loop_level, targets, open_level }) = &dispatch
                    && (local, level.checked_sub(*relative_depth)) == (local_index, Some(*loop_level))
                    && let Some(target) = usize::try_from(*value).ok().and_then(|value| targets.get(value))
                    && (loop_level + 1..=*open_level).contains(target)
                {
                    edits.push((start + 1..reader.original_position(), level - target));
                }
            }
            _ => {}
        }
        bare_loop = match (&previous[1], &operator) {
            (_, Operator::Loop { .. }) => Some(level),
            (Operator::Loop { .. } | Operator::Block { .. }, Operator::Block { .. } | Operator::LocalGet { .. }) => {
                bare_loop
            }
            _ => None,
        };
        previous.swap(0, 1);
        previous[1] = operator;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    const FUNCTION: &str = "(module (func (param i32)
        loop
            FIRST
            block block block
                local.get 0 br_table 0 1 2 2
            end
                i32.const 2 local.set 0 br FORWARD
            end
                block i32.const 1 local.set 0 br 2 end
                i32.const 2 local.set 0 br NEXT
            end
            i32.const 0 local.set 0 br 0
        end))";

    fn module(first: &str, forward: &str, next: &str) -> Vec<u8> {
        wat::parse_str(FUNCTION.replace("FIRST", first).replace("FORWARD", forward).replace("NEXT", next)).unwrap()
    }

    #[test]
    fn only_forward_jumps_of_a_bare_dispatch_become_direct() {
        let mut bare = module("", "2", "1");
        super::straighten(&mut bare).unwrap();
        assert_eq!(bare, module("", "1", "0"));

        let mut busy = module("i32.const 0 local.set 0", "2", "1");
        super::straighten(&mut busy).unwrap();
        assert_eq!(busy, module("i32.const 0 local.set 0", "2", "1"));
    }
}
