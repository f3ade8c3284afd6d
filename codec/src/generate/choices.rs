//! The bytes that decide what is generated.
//!
//! A lower byte always makes the simpler choice, and after the last one every choice is zero. So
//! any bytes produce a value, and a value shrinks by removing and lowering bytes.

use alloc::{borrow::Cow, vec::Vec};
use core::ops::Range;

/// Names that recur, so that one frame can refer to what another made.
const NAMES: [&str; 4] = ["a", "b", "c", "a.b"];
/// The most items in one list, which keeps a value small enough to read.
const MAX_ITEMS: usize = 12;

/// Why a generator may unwrap what it encodes or decodes.
pub(super) const VALID: &str = "generated values keep within every limit";

/// A type that can be made from any choices.
pub(super) trait Generate: Sized {
    fn generate(choices: &mut Choices<'_>) -> Self;
}

pub(crate) struct Choices<'c> {
    bytes: Cow<'c, [u8]>,
    at: usize,
    /// Whether values are restricted to what RabbitMQ accepts.
    is_strict: bool,
    /// One large body is enough, and more would let a few bytes stand for megabytes.
    has_made_large_body: bool,
    /// Outer spans come before those inside them. They are noted only for shrinking.
    spans: Option<Vec<Span>>,
}

/// The bytes that made one part of a value.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "proptest"), expect(dead_code, reason = "only shrinking reads it"))]
pub(super) struct Span {
    pub(super) range: Range<usize>,
    pub(super) simplest: Simplest,
}

/// What can take the place of a span and leave the choices after it as they were.
#[derive(Clone, Copy, Debug)]
pub(super) enum Simplest {
    Nothing,
    OneZero,
    AllZeros,
}

impl<'c> Choices<'c> {
    pub(super) fn new(bytes: impl Into<Cow<'c, [u8]>>) -> Self {
        Self {
            bytes: bytes.into(),
            at: 0,
            is_strict: false,
            has_made_large_body: false,
            spans: None,
        }
    }

    /// Choices that are restricted to what RabbitMQ accepts.
    pub(super) fn strict(bytes: Vec<u8>) -> Self {
        Self { is_strict: true, ..Self::new(bytes) }
    }

    /// The spans of the value that `bytes` produce, and the number of bytes that it takes.
    #[cfg(feature = "proptest")]
    pub(super) fn survey<T: Generate>(bytes: &'c [u8]) -> (Vec<Span>, usize) {
        let mut choices = Self { spans: Some(Vec::new()), ..Self::new(bytes) };
        T::generate(&mut choices);
        (choices.spans.take().unwrap_or_default(), choices.used())
    }

    pub(super) fn used(&self) -> usize {
        self.at.min(self.bytes.len())
    }

    pub(super) fn is_strict(&self) -> bool {
        self.is_strict
    }

    pub(super) fn byte(&mut self) -> u8 {
        self.at += 1;
        self.bytes.get(self.at - 1).copied().unwrap_or(0)
    }

    /// A number below `bound`. Above 256 not every one is reached.
    pub(super) fn below(&mut self, bound: usize) -> usize {
        (usize::from(self.byte()) * bound) >> 8
    }

    pub(super) fn flag(&mut self) -> bool {
        self.one_in(2)
    }

    pub(super) fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == cases - 1
    }

    pub(super) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// One of `options`, unless there is none.
    pub(super) fn pick_from<I: ExactSizeIterator>(&mut self, mut options: I) -> Option<I::Item> {
        options.nth(self.below(options.len()))
    }

    /// Makes a part whose simplest form takes a single zero.
    pub(super) fn part<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        self.span(Simplest::OneZero, make)
    }

    pub(super) fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.part(|choices| choices.flag().then(|| make(choices)))
    }

    /// Makes a few items, and returns how many.
    pub(super) fn several(&mut self, item: impl FnMut(&mut Self)) -> usize {
        self.repeat(4, MAX_ITEMS, item)
    }

    /// Makes items until `most`, or until a chance of one in `odds` stops it, and returns how many.
    pub(super) fn repeat(
        &mut self,
        odds: usize,
        most: usize,
        mut item: impl FnMut(&mut Self),
    ) -> usize {
        let mut one_more = |choices: &mut Self| (choices.below(odds) > 0).then(|| item(choices));
        self.part(|choices| {
            (0..most).map_while(|_| choices.span(Simplest::Nothing, &mut one_more)).count()
        })
    }

    /// The bits of a number of `width` bytes. It is often small, or at an end of its range.
    pub(super) fn number(&mut self, width: usize) -> u64 {
        self.span(Simplest::AllZeros, |choices| {
            let kind = choices.below(8);
            let bits = (0..width).fold(0, |bits, _| bits << 8 | u64::from(choices.byte()));
            let highest = u64::MAX >> (64 - 8 * width);
            match kind {
                0 => 0,
                1 | 2 => bits & 7,
                3 => bits & 0xff,
                4 => [highest, highest >> 1, (highest >> 1) + 1, highest - 1][bits as usize & 3],
                _ => bits,
            }
        })
    }

    pub(super) fn name(&mut self) -> &'static str {
        self.pick(&NAMES)
    }

    /// Text of up to `most` bytes, which is sometimes not UTF-8 unless the choices are strict.
    pub(super) fn text(&mut self, most: usize) -> Vec<u8> {
        self.part(|choices| match choices.below(16) {
            0 | 1 => Vec::new(),
            2..6 => choices.name().into(),
            6..12 => {
                choices.run(|byte| if byte.is_ascii_graphic() { byte } else { b'a' + byte % 16 })
            }
            12 => "é€🐇".into(),
            13 | 14 if choices.is_strict => choices.name().into(),
            13 | 14 => choices.run(|byte| byte),
            // One byte can count up to 255, so formats change and limits are met about here.
            _ => (b'a'..=b'z').cycle().take((254 + choices.below(4)).min(most)).collect(),
        })
    }

    /// The body of a message: any bytes, and occasionally more than the smallest frame holds.
    pub(super) fn body(&mut self) -> Vec<u8> {
        self.part(|choices| match choices.below(32) {
            0..4 => Vec::new(),
            4..30 => choices.run(|byte| byte),
            30 if !core::mem::replace(&mut choices.has_made_large_body, true) => {
                (0..=250).cycle().take(8180 + choices.below(16)).collect()
            }
            _ => (0..=250).cycle().take(254 + choices.below(4)).collect(),
        })
    }

    /// Up to 64 bytes that are copied from the choices unchanged, so that a fuzzer can put a word
    /// of its dictionary there. A low byte ends the run, and 255 escapes the byte after it.
    fn run(&mut self, convert: impl Fn(u8) -> u8) -> Vec<u8> {
        let next = |choices: &mut Self| match choices.byte() {
            0..32 => None,
            255 => Some(choices.byte()),
            byte => Some(byte),
        };
        (0..64).map_while(|_| self.span(Simplest::Nothing, next)).map(convert).collect()
    }

    pub(super) fn span<T>(&mut self, simplest: Simplest, make: impl FnOnce(&mut Self) -> T) -> T {
        let Some(spans) = &mut self.spans else { return make(self) };
        let index = spans.len();
        spans.push(Span { range: self.at..self.at, simplest });
        let made = make(self);
        if let Some(spans) = &mut self.spans {
            spans[index].range.end = self.at;
        }
        made
    }
}
