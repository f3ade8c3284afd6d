//! The patterns of a topic exchange, as a tree of their words.
//!
//! A key is followed down every branch that fits it at once, so the patterns that do not fit cost
//! nothing, and many `#` in one pattern do not multiply the work.

use std::collections::BTreeMap;
use std::ptr;

use harewire_codec::BString;

/// A pattern has at most 256 words, which bounds the depth of every recursion here.
#[derive(Default)]
pub(super) struct Topics {
    /// The pattern that ends here.
    pattern: Option<BString>,
    /// Whether the word that leads here is `#`, which can take any number of a key's words.
    repeats: bool,
    branches: BTreeMap<BString, Topics>,
}

impl Topics {
    pub(super) fn insert(&mut self, pattern: &[u8]) {
        let end = words(pattern).fold(self, |node, word| {
            let new = || Self { repeats: word == b"#", ..Self::default() };
            node.branches.entry(word.into()).or_insert_with(new)
        });
        end.pattern = Some(pattern.into());
    }

    pub(super) fn remove(&mut self, pattern: &[u8]) {
        self.prune(&mut words(pattern));
    }

    /// Returns whether nothing is left of this branch.
    fn prune<'w>(&mut self, words: &mut impl Iterator<Item = &'w [u8]>) -> bool {
        match words.next() {
            None => self.pattern = None,
            Some(word) => {
                if self.branches.get_mut(word).is_some_and(|branch| branch.prune(words)) {
                    self.branches.remove(word);
                }
            }
        }
        self.pattern.is_none() && self.branches.is_empty()
    }

    /// The patterns that `key` fits, where `*` stands for one word and `#` for any number.
    pub(super) fn matches(&self, key: &[u8]) -> impl Iterator<Item = &BString> + use<'_> {
        let (mut reached, mut next): (Vec<_>, _) = (self.past_hashes().collect(), Vec::new());
        for word in words(key) {
            for node in reached.drain(..) {
                let branches = [word, b"*"].map(|word| node.branches.get(word));
                let steps = branches.into_iter().flatten().chain(node.repeats.then_some(node));
                next.extend(steps.flat_map(Self::past_hashes));
            }
            next.sort_unstable_by_key(|&node| ptr::from_ref(node));
            next.dedup_by_key(|node| ptr::from_ref(*node));
            std::mem::swap(&mut reached, &mut next);
        }
        reached.into_iter().filter_map(|node| node.pattern.as_ref())
    }

    /// This node, and those that it leads to when `#` takes no word.
    fn past_hashes(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |node| node.branches.get(&b"#"[..]))
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'.').filter(|_| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Topics;

    fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            (["#", rest @ ..], _) => (0..=key.len()).any(|at| by_definition(rest, &key[at..])),
            ([wanted, rest @ ..], [word, after @ ..]) => {
                (*wanted == "*" || wanted == word) && by_definition(rest, after)
            }
            _ => pattern.is_empty() && key.is_empty(),
        }
    }

    fn sentences(words: &[&'static str]) -> Vec<Vec<&'static str>> {
        let sentence = |len, number: usize| {
            (0..len).map(|place| words[number / words.len().pow(place) % words.len()]).collect()
        };
        (0..=5).flat_map(|len| (0..words.len().pow(len)).map(move |n| sentence(len, n))).collect()
    }

    #[test]
    fn topics_match_as_defined_while_patterns_come_and_go() {
        let (mut patterns, mut topics) = (sentences(&["a", "b", "*", "#"]), Topics::default());
        patterns.iter().for_each(|pattern| topics.insert(pattern.join(".").as_bytes()));
        while !patterns.is_empty() {
            for key in sentences(&["a", "b", "#"]) {
                let found = topics.matches(key.join(".").as_bytes()).map(ToString::to_string);
                let fitting = patterns.iter().filter(|pattern| by_definition(pattern, &key));
                let expected: BTreeSet<_> = fitting.map(|pattern| pattern.join(".")).collect();
                assert_eq!(found.collect::<BTreeSet<_>>(), expected, "{key:?}");
            }
            let mut place = 0;
            patterns.retain(|pattern| {
                place += 1;
                if place % 3 != 0 {
                    topics.remove(pattern.join(".").as_bytes());
                }
                place % 3 == 0
            });
        }
        assert!(topics.branches.is_empty());
    }

    #[test]
    fn many_hashes_do_not_multiply_the_work() {
        let (pattern, key) = ("#.a.".repeat(60) + "b", "a.".repeat(120) + "c");
        let mut topics = Topics::default();
        topics.insert(pattern.as_bytes());
        assert_eq!(topics.matches(key.as_bytes()).count(), 0);
    }
}
