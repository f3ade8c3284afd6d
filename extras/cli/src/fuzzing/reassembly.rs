//! The TCP reassembly of `harewire decode`.

use std::time::Duration;

use arbitrary::Unstructured;

use crate::decode::capture::reassembly::{End, Event, MAX_HELD, Reassembly, Segment};

/// The length of each direction's stream.
const LEN: usize = 512;

/// The input chooses segments of two known streams, in any order.
///
/// Every byte that comes out is the right one for its place. If the input chooses no cuts, ends or
/// timeouts, exactly the bytes that were sent come out. If it chooses wild sequence numbers, only
/// the order of events and the memory are checked.
pub fn check(data: &[u8]) {
    let _ = run(&mut Unstructured::new(data));
}

fn byte_at(from: usize, at: u64) -> u8 {
    (at % 251) as u8 ^ from as u8
}

fn run(choices: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let mode = choices.arbitrary::<u8>()? % 3;
    let (is_gentle, is_wild) = (mode == 0, mode == 2);
    let origins: [u32; 2] = choices.arbitrary()?;
    let streams =
        [0, 1].map(|from| (0..LEN as u64).map(|at| byte_at(from, at)).collect::<Vec<_>>());

    let (mut sent, mut seen) = ([[false; LEN]; 2], [[false; LEN]; 2]);
    let (mut next, mut ended, mut clock) = ([0; 2], [false; 2], Duration::ZERO);
    let mut sink = |from: usize, time: Duration, event: Event<'_>| {
        assert!(std::mem::replace(&mut clock, time) <= time);
        assert!(!ended[from] || event == Event::End(End::Reset));
        match event {
            Event::Data(bytes) => {
                assert!(!bytes.is_empty());
                for &byte in bytes.iter().filter(|_| !is_wild) {
                    assert_eq!(byte, byte_at(from, next[from]));
                    seen[from][next[from] as usize] = true;
                    next[from] += 1;
                }
            }
            Event::Gap(len) | Event::CutOff(len) => {
                assert!(len > 0);
                next[from] += len;
            }
            Event::End(_) => ended[from] = true,
        }
    };

    let mut reassembly = Reassembly::default();
    let syn = |from: usize| Segment {
        time: Duration::ZERO,
        sequence: origins[from].wrapping_sub(1),
        acknowledged: None,
        syn: true,
        end: None,
        data: &[],
        missing: 0,
    };
    for from in [0, 1].into_iter().filter(|_| !is_wild) {
        reassembly.push(from, &syn(from), &mut sink);
        assert!(!reassembly.is_superseded_by(from, &syn(from)));
    }
    while !choices.is_empty() {
        let (flags, start, len, answered): (u8, u16, u8, u16) = choices.arbitrary()?;
        let (from, start) = (usize::from(flags & 1), usize::from(start) % LEN);
        let range = start..LEN.min(start + usize::from(len % 64));
        let mut segment = Segment {
            time: Duration::from_secs((flags >> 4).into()) * 10,
            sequence: origins[from].wrapping_add(start as u32),
            acknowledged: Some(origins[1 - from].wrapping_add(u32::from(answered) % LEN as u32)),
            syn: false,
            data: &streams[from][range.clone()],
            ..syn(from)
        };
        sent[from][range].fill(true);
        match flags >> 1 & 7 {
            _ if is_gentle => {}
            0 => segment.missing = answered.into(),
            1 => segment.end = Some(End::Closed),
            2 => (segment.end, segment.data) = (Some(End::Reset), &[]),
            3 => reassembly.expire(segment.time, &mut sink),
            _ if is_wild => {
                (segment.sequence, segment.missing, segment.syn) = choices.arbitrary()?
            }
            _ => {}
        }
        reassembly.push(from, &segment, &mut sink);
        assert!(reassembly.held_bytes() <= MAX_HELD);
    }
    reassembly.finish(&mut sink);

    assert_eq!(reassembly.held_bytes(), 0);
    assert_eq!(reassembly.is_closed(), ended == [true; 2]);
    assert!(!is_gentle || (seen == sent && !reassembly.is_over()));
    Ok(())
}
