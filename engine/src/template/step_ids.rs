//! Lets `steps.fetch-data.output` mean `steps['fetch-data'].output`.

use std::borrow::Cow;

/// What `steps.ID` has.
pub(crate) const STEP_FIELDS: [&str; 4] = ["output", "status", "error", "results"];

/// How far after `steps.` the end of an id is looked for.
const LONGEST_PATH_CHARS: usize = 256;

/// Whether a step id may hold this. Beyond ASCII, the marks that many scripts need count as letters.
pub(crate) fn is_id_char(letter: char) -> bool {
    letter.is_alphanumeric()
        || matches!(letter, '_' | '.' | '-' | '\u{300}'..='\u{36F}' | '\u{900}'..='\u{109F}' | '\u{1780}'..='\u{17FF}')
}

/// Rewrites, inside tags only, each `steps.ID` whose id Jinja would not read as one name.
pub(crate) fn quote_step_ids(source: &str, is_step: impl Fn(&str) -> bool) -> Cow<'_, str> {
    if !source.contains("steps.") {
        return Cow::Borrowed(source);
    }
    let mut quoted = String::new();
    let mut rest = source;
    while let Some(start) = next_tag(rest) {
        quoted.push_str(&rest[..start + 2]);
        rest = copy_tag(&rest[start + 2..], &mut quoted, &is_step);
    }
    Cow::Owned(quoted + rest)
}

/// Where the next tag opens, leaving out comments and `{% raw %}` blocks.
fn next_tag(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let start = from + text[from..].find('{')?;
        let inside = text.get(start + 2..).unwrap_or_default();
        from = match text.as_bytes().get(start + 1)? {
            b'%' if inside.trim_start_matches(['-', '+', ' ']).starts_with("raw") => {
                start + 2 + inside.find("endraw")?
            }
            b'#' => start + 2 + inside.find("#}")?,
            b'{' | b'%' => return Some(start),
            _ => start + 1,
        };
    }
}

/// Copies up to the end of a tag, and returns what follows.
fn copy_tag<'a>(mut rest: &'a str, quoted: &mut String, is_step: &impl Fn(&str) -> bool) -> &'a str {
    let (mut open_quote, mut escaped, mut braces) = (None, false, 0_usize);
    while let Some(letter) = rest.chars().next() {
        match (open_quote, letter) {
            (Some(quote), _) => {
                open_quote = open_quote.filter(|_| escaped || letter != quote);
                escaped = !escaped && letter == '\\';
            }
            (None, '\'' | '"') => open_quote = Some(letter),
            (None, '{') => braces += 1,
            (None, '}') if braces == 0 => break,
            (None, '}') => braces -= 1,
            (None, 's') if !quoted.ends_with(|last: char| last != '-' && is_id_char(last)) => {
                if let Some(path) = rest.strip_prefix("steps.")
                    && let Some(id) = leading_id(path, is_step).filter(|id| !is_plain_name(id))
                {
                    quoted.extend(["steps['", id, "']"]);
                    rest = &path[id.len()..];
                    continue;
                }
            }
            _ => {}
        }
        quoted.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    rest
}

fn is_plain_name(id: &str) -> bool {
    !id.starts_with(|first: char| first.is_ascii_digit())
        && id.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// The longest id that a field follows, else the longest id. Failing both, all up to a field, to be reported whole.
fn leading_id<'a>(text: &'a str, is_step: &impl Fn(&str) -> bool) -> Option<&'a str> {
    let length =
        text.chars().take(LONGEST_PATH_CHARS).take_while(|&c| is_id_char(c)).map(char::len_utf8).sum();
    let path = &text[..length];
    let prefixes = || path.match_indices(['.', '-']).map(|(end, _)| &path[..end]).chain([path]);
    let has_field = |id: &&str| {
        let field = path[id.len()..].strip_prefix('.').and_then(|rest| rest.split(['.', '-']).next());
        field.is_some_and(|field| STEP_FIELDS.contains(&field))
    };
    let known = prefixes().rfind(|id| has_field(id) && is_step(id));
    known.or_else(|| prefixes().find(has_field)).or_else(|| prefixes().rfind(|id| is_step(id)))
}
