//! Reorders the frames of one channel and splits them into messages, without I/O.
//!
//! JetStream delivers each frame at least once. A lost frame stalls the channel until its lease
//! expires, so a message is never delivered without all earlier ones.

use std::collections::BTreeMap;

pub struct Frame {
    pub sequence_number: u64,
    /// A part of the channel's bytes, in which each message ends with a line feed. A heartbeat is
    /// empty.
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

#[derive(Default)]
pub struct FrameReassembler {
    next_sequence_number: u64,
    buffered_frames: BTreeMap<u64, Frame>,
    partial_message: Vec<u8>,
    pub has_ended: bool,
}

impl FrameReassembler {
    /// Returns the messages that `frame` completes, or `None` if it is a duplicate or out of order.
    /// Such a frame must not renew the lease.
    pub fn push_frame(&mut self, frame: Frame) -> Option<Vec<Vec<u8>>> {
        let is_in_order = frame.sequence_number == self.next_sequence_number;
        if frame.sequence_number >= self.next_sequence_number {
            self.buffered_frames.insert(frame.sequence_number, frame);
        }
        let mut messages = Vec::new();
        while let Some(frame) = self.buffered_frames.remove(&self.next_sequence_number) {
            self.next_sequence_number += 1;
            self.has_ended = frame.is_last;
            for chunk in frame.bytes.split_inclusive(|&byte| byte == b'\n') {
                self.partial_message.extend(chunk);
                if chunk.ends_with(b"\n") {
                    messages.push(std::mem::take(&mut self.partial_message));
                }
            }
        }
        is_in_order.then_some(messages)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEXT: &[u8] = b"first\nthe second message\n3\n";

    fn create_frame(index: usize) -> Frame {
        let bytes = TEXT.chunks(3).nth(index).unwrap_or_default().to_vec();
        Frame { sequence_number: index as u64, bytes, is_last: index == 9 }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn shuffled_and_duplicated_frames_yield_each_message_once(
            indices in Just(Vec::from_iter((0..10).chain(0..10))).prop_shuffle()
        ) {
            let mut reassembler = FrameReassembler::default();
            let mut messages = Vec::new();
            for index in indices {
                messages.extend(reassembler.push_frame(create_frame(index)).unwrap_or_default());
            }
            prop_assert_eq!(messages.len(), 3);
            prop_assert_eq!(messages.concat(), TEXT);
            prop_assert!(reassembler.has_ended);
        }
    }

    #[test]
    fn frames_after_lost_frame_do_not_renew_lease() {
        let mut reassembler = FrameReassembler::default();
        assert!(reassembler.push_frame(create_frame(0)).is_some());
        for index in [0, 2, 3, 9] {
            assert!(reassembler.push_frame(create_frame(index)).is_none());
        }
        assert!(!reassembler.has_ended);
    }
}
