//! The start of a long text, for a message.

const CHARACTERS: usize = 300;

/// One line. Mask the text first: a secret that is cut in two is no longer found.
pub(crate) fn of(masked: &str) -> String {
    let mut characters = masked.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars);
    let mut excerpt: String = characters.by_ref().take(CHARACTERS).collect();
    excerpt.extend(characters.next().map(|_| '…'));
    excerpt
}
